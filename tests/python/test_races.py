"""A second opinion on races: sentryward, a static verifier, reads the PTX that tilefold emits.

TILEFOLD_EXPORTS names a directory with an export of each of three modules:

    six/       benches/codegen/six.rs
    barriers/  tests/kernels/barriers.rs
    checker/   tests/kernels/checker.rs
"""

import json
import os
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest
import sentryward

SIX = ["sum_f32", "max_f32", "argmax_f32", "sum_i32", "sum_f16", "center_f32"]

# sentryward cannot follow a branch or a loop that depends on loaded data, which rules out
# two_loops, reduce_in_a_loop, rotate_in_a_loop, helpers and read_in_a_condition.
WITH_BARRIERS = [
    "exchange",
    "broadcast_twice",
    "own_slot_then_overlay",
    "tile_then_elements",
    "one_reduce",
    "max_then_sum",
    "large_scratch_twice",
    "explicit",
    "halves_share_a_slot",
    "other_tile",
    "halving",
    "after_an_early_return",
    "a_reduce_s_barrier_serves",
    "a_closure_after_a_barrier",
    "aliased",
    "many_rounds",
]

# These have no barrier, but for guarded, which has one that orders nothing.
WITHOUT_BARRIERS = ["own_slot", "same_tile", "own_elements_in_loops", "guarded"]

SYNCHRONISED = [("six", name) for name in SIX] + [("barriers", name) for name in WITH_BARRIERS]
RACE_FREE = SYNCHRONISED + [("barriers", name) for name in WITHOUT_BARRIERS]

# The slots that are not pointers, in order: a view's rows, columns and two strides, and a shared
# slice's offset and length.
SCALARS = {"aliased": [1, 64, 64, 1, 0, 64], "many_rounds": [3, 128, 128, 1]}

# A shared slice is sized at launch, so the manifest's `shared_bytes` leaves it out.
SLICE_BYTES = {"aliased": 64 * 4}


@dataclass(frozen=True)
class Kernel:
    """One entry of a module's PTX, and how to launch it."""

    ptx: str
    manifest: dict[str, Any]
    blocks: int

    @staticmethod
    def load(module: str, name: str) -> "Kernel":
        export = Path(os.environ["TILEFOLD_EXPORTS"]) / module
        kernels = json.loads((export / "manifest.json").read_text())["kernels"]
        (manifest,) = (kernel for kernel in kernels if kernel["name"] == name)
        # The six give each block its own row. The others are written for a single block.
        return Kernel((export / "sm_90.ptx").read_text(), manifest, 2 if module == "six" else 1)

    def without_each_barrier(self) -> list["Kernel"]:
        """One copy for each `bar.sync` in this kernel, with that line deleted."""
        start = self.ptx.index(f".entry {self.manifest['name']}(")
        end = self.ptx.index("\n}", start)
        lines = re.compile(r"^\tbar\.sync\b.*\n", re.MULTILINE).finditer(self.ptx, start, end)
        return [replace(self, ptx=self.ptx[: at.start()] + self.ptx[at.end() :]) for at in lines]

    def launch(self) -> dict[str, Any]:
        """sentryward's input. It takes each pointer for an allocation of its own."""
        name = self.manifest["name"]
        # A type has to be spelt as the PTX declares it. Pointers have more words before the name.
        scalars = re.findall(rf"\.param \.(\w+) ({name}_param_\d+)", self.ptx)
        return {
            "schema": "spverify.kernel-input/v1",
            "entry": name,
            "launch": {
                "grid_dim": [self.blocks, 1, 1],
                "block_dim": self.manifest["block"],
                "dynamic_shared_bytes": self.manifest["shared_bytes"] + SLICE_BYTES.get(name, 0),
            },
            "arguments": [
                {"parameter": parameter, "type": of_type, "value": value}
                for (of_type, parameter), value in zip(scalars, SCALARS.get(name, []), strict=True)
            ],
        }

    def verify(self) -> Any:
        with tempfile.TemporaryDirectory() as work:
            ptx, launch = Path(work) / "kernel.ptx", Path(work) / "input.json"
            ptx.write_text(self.ptx)
            launch.write_text(json.dumps(self.launch()))
            return sentryward.verify(ptx, input=launch, timeout_seconds=60)


def assert_verdict(kernel: Kernel, expected: str) -> None:
    report = kernel.verify()
    assert report["result"] == expected, json.dumps(report["diagnostics"], indent=2)


@pytest.mark.parametrize(("module", "name"), RACE_FREE)
def test_emitted_code_is_race_free(module: str, name: str) -> None:
    assert_verdict(Kernel.load(module, name), "race_free")


@pytest.mark.parametrize("name", ["racy", "two_writers"])
def test_a_wrong_kernel_is_caught(name: str) -> None:
    assert_verdict(Kernel.load("checker", name), "potential_race")


@pytest.mark.parametrize(("module", "name"), SYNCHRONISED)
def test_deleting_any_barrier_makes_a_race(module: str, name: str) -> None:
    mutants = Kernel.load(module, name).without_each_barrier()
    assert mutants
    for mutant in mutants:
        assert_verdict(mutant, "potential_race")
