"""The peers of the training operations.

| peer   | for                                  | configurations                               |
|--------|--------------------------------------|----------------------------------------------|
| Liger  | all that it has                      | its own                                      |
| Triton | softmaxes backward, add + LayerNorm  | on chip, looped; 32 and 64 elements a thread |
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import liger_calls
import liger_plans
import triton
import triton_training as ops
from plans import Array, Candidate, Case, Launch
from triton_plans import MOST_ON_CHIP, PER_THREAD, WARPS, Strategy, launch

# The inputs and the outputs of each, as in training.rs. A softmax's saved output is `x`.
OPS = {
    "softmax_backward": ("x dy", "y"),
    "log_softmax_backward": ("x dy", "y"),
    "rms_norm_backward": ("x dy weight rstd", "y dweight"),
    "layer_norm_backward": ("x dy weight rstd mean", "y dweight dbias"),
    "add_rms_norm": ("x residual weight", "y sums saved_rstd"),
    "add_layer_norm": ("x residual weight bias", "y sums saved_rstd saved_mean"),
    "cross_entropy": ("x labels", "scaled_losses"),
    "smoothed_cross_entropy": ("x labels", "scaled_losses"),
}
# Liger takes many short rows with another kernel, so their trial needs this many.
SHORT_ROW, MANY_ROWS = 256, 32768
# With more rows than blocks, some blocks take two.
MORE_THAN_BLOCKS = 320


def arrays(case: Case) -> list[list[Array]]:
    """The inputs, and the outputs."""

    def array(name: str) -> Array:
        if name in ("x", "dy", "residual", "y", "sums"):
            return Array(name, case.dtype, case.elements)
        if name.endswith(("weight", "bias")):
            return Array(name, case.dtype, case.length)
        return Array(name, "i64" if name == "labels" else "f32", case.outer)

    return [[array(name) for name in names.split()] for names in OPS[case.op]]


def with_liger(tools: Path, case: Case) -> list[Launch]:
    inputs, outputs = arrays(case)
    return liger_plans.launches(tools, inputs, outputs, case)


def on_chip(warps: int, height: int, width: int, case: Case) -> list[Launch]:
    sizes, (inputs, outputs) = {"cols": case.length, "height": height, "width": width}, arrays(case)
    kernel, grid = ops.add_layer_norm_on_chip, (case.outer // height, 1)
    if case.op != "add_layer_norm":
        kernel, sizes["log"] = ops.softmax_backward_on_chip, case.op.startswith("log")
    return [launch(case, kernel, grid, warps, *inputs, *outputs, **sizes)]


def looped(width: int, case: Case) -> list[Launch]:
    (inputs, outputs), log = arrays(case), case.op.startswith("log")
    run = partial(launch, case, ops.softmax_backward_looped, (case.outer, 1), WARPS)
    return [run(*inputs, *outputs, case.length, width=width, log=log)]


def strategies(tools: Path, case: Case) -> Iterator[tuple[str, str, Strategy, int]]:
    """Each with its library and its name before it, and the rows of its trial after it."""
    if liger_calls.has(case.op, case.length):
        rows = 2
        if case.op.endswith("norm_backward"):
            rows = MANY_ROWS if case.length <= SHORT_ROW else MORE_THAN_BLOCKS
        yield "Liger", "as it chooses", partial(with_liger, tools), rows
    if case.op.endswith(("softmax_backward", "add_layer_norm")):
        width = triton.next_power_of_2(case.length)
        for each in PER_THREAD:
            threads = each * case.lanes
            warps, height = max(1, width // threads), max(1, threads // width)
            if width <= MOST_ON_CHIP // 2:
                name = f"{height}x{width} w{warps}"
                yield "Triton", name, partial(on_chip, warps, height, width), 2 * height
            else:
                step = WARPS * threads
                yield "Triton", f"loop {step} w{WARPS}", partial(looped, step), 2


def candidates(tools: Path, case: Case) -> list[Candidate]:
    found = []
    for library, name, run, rows in strategies(tools, case):
        trial = replace(case, outer=min(case.outer, rows))
        found.append(Candidate(library, name, run(case), (trial.outer, case.length, 1), run(trial)))
    return found
