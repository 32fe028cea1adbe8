"""Measures tilefold beside its peers and a copy, and checks what each one computes.

It exits with 1 if tilefold gave an error or a wrong result, or if a contender is missing. A missed
target is a result, and no failure.
"""

import argparse
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import liger_calls
import liger_peers
import pytorch
import report
import torch
from cases import Call, Case, all_cases
from libraries import LIBRARIES
from native import Cub, Tilefold
from timing import Gpu, Host

# Gives a contender's variants for a case, or raises if the contender is not to be had.
Entrant = Callable[[], list[Call]]

COMPILING = ("tilefold", "Triton", "Liger", "compiled")


class Bench:
    def __init__(self, library: Path, cub: Path, optional: list[str], *, rehearsal: bool) -> None:
        self.rehearsal, self.optional = rehearsal, optional
        self.machine = Host() if rehearsal else Gpu()
        self.tilefold = Tilefold(library, self.machine.device, self.machine.handle)
        self.cub = Cub(cub, self.machine.device, self.machine.handle) if cub.exists() else None
        self.setup = {"device": self.machine.name, "PyTorch": str(torch.__version__)}
        self.setup |= {name: "absent" for name in LIBRARIES if name not in optional}

    def with_cub(self, case: Case) -> list[Call]:
        if not self.cub:
            raise RuntimeError("nvcc did not build cub.cu")
        self.setup["CUB"] = self.cub.version
        return [partial(self.cub.run, case)]

    def with_triton(self, case: Case) -> list[Call]:
        # Imported here, so that a machine without Triton loses only that column.
        import triton
        import triton_peers

        self.setup["Triton"] = triton.__version__
        return triton_peers.variants(case)

    def with_liger(self, case: Case) -> list[Call]:
        self.setup["Liger"] = liger_peers.version()
        if self.rehearsal and not liger_peers.can_be_interpreted(case):
            raise NotImplementedError("Triton's interpreter cannot run this kernel")
        return [liger_peers.call(case, self.machine.device)]

    def with_library(self, name: str, case: Case) -> list[Call]:
        self.setup[name] = LIBRARIES[name].version()
        return [LIBRARIES[name].call(case)]

    def entrants(self, case: Case) -> dict[str, Entrant]:
        entrants: dict[str, Entrant] = {"tilefold": lambda: [partial(self.tilefold.run, case)]}
        if case.is_reproducible:
            default = replace(case, is_reproducible=False)
            return entrants | {"default": lambda: [partial(self.tilefold.run, default)]}
        entrants["PyTorch"] = lambda: [pytorch.EAGER[case.op]]
        if case.is_example:
            entrants["compiled"] = lambda: [pytorch.compiled(case, rehearsal=self.rehearsal)]
        if case.has_triton:
            entrants["Triton"] = partial(self.with_triton, case)
        if liger_calls.has(case.op, case.cols):
            entrants["Liger"] = partial(self.with_liger, case)
        if Cub.has(case):
            entrants["CUB"] = partial(self.with_cub, case)
        for name in self.optional:
            if LIBRARIES[name].has(case):
                entrants[name] = partial(self.with_library, name, case)
        return entrants

    def prepare(self, case: Case) -> None:
        """Calls each contender that compiles at its first call, which fills its cache on disk."""
        inputs = case.inputs(self.machine.device)
        for name, entrant in self.entrants(case).items():
            for call in entrant() if name in COMPILING else []:
                call(*inputs)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    def measure(self, case: Case, result: report.Result) -> None:
        original = case.inputs(self.machine.device)
        expected = pytorch.reference(case, original)
        result.input_bytes = original[0].nbytes
        rotation = self.machine.rotation(result.input_bytes)
        sets = [case.inputs(self.machine.device) for _ in range(rotation)]

        def checked_seconds(name: str, call: Call) -> float:
            outputs = call(*(x.clone() for x in original))
            if name == "Liger":
                outputs = liger_peers.comparable(case, outputs)
            pytorch.check(case, outputs, expected, lenient=name != "tilefold")
            if name == "tilefold":
                result.moved_bytes = sum(x.nbytes for x in (*original[:3], *outputs))
            # Freed as it is, a right answer could pass for the next contender's.
            for output in outputs:
                output.zero_()
            return self.machine.seconds(call, sets)

        for name, entrant in self.entrants(case).items():
            try:
                result.seconds[name] = min(checked_seconds(name, call) for call in entrant())
            except Exception as error:  # noqa: BLE001
                # Whatever stops one contender, the others are still worth the machine's time.
                traceback.print_exc()
                first_line = str(error).strip().partition("\n")[0]
                result.missing[name] = f"{type(error).__name__}: {first_line}"
                if name in LIBRARIES or (self.rehearsal and type(error) is NotImplementedError):
                    result.declined[name] = result.missing.pop(name)
            else:
                del result.missing[name]
        # In a graph a clone is a memcpy node, which can be slower than a kernel that does the same.
        copies: list[Call] = [lambda x, *_: (x.clone(),), lambda x, *_: (x.neg(),)]
        result.seconds["copy"] = min(self.machine.seconds(copy, sets) for copy in copies)
        del result.missing["copy"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, required=True, help="libkit.so")
    parser.add_argument("--cub", type=Path, required=True, help="cub.cu, built as a library")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--rehearse", action="store_true", help="small sizes, on the simulator")
    parser.add_argument("--only", default="", help="only the shapes whose name has this text")
    parser.add_argument("--peer", action="append", choices=LIBRARIES, help="one more peer")
    parser.add_argument(
        "--part",
        choices=("first", "rest"),
        help="only the most telling shapes, or only the others, which join those in --out",
    )
    parser.add_argument("--resume", type=int, default=0, help="keep this many shapes from --out")
    parser.add_argument(
        "--prepare",
        type=int,
        nargs=2,
        metavar=("SHARE", "SHARES"),
        help="measure nothing, and only compile for one share of the shapes",
    )
    options = parser.parse_args()

    cases = [case for case in all_cases(small=options.rehearse) if options.only in str(case)]
    if not cases:
        parser.error(f"no shape has {options.only!r} in its name")
    if options.rehearse:
        os.environ["TRITON_INTERPRET"] = "1"
    elif not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --rehearse needs none")
    options.out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    bench = Bench(options.library, options.cub, options.peer or [], rehearsal=options.rehearse)
    if options.prepare:
        share, shares = options.prepare
        for case in cases[share::shares]:
            bench.prepare(case)
        return 0

    results = [report.Result(str(case), case.is_example) for case in cases]
    for case, result in zip(cases, results, strict=True):
        result.missing = dict.fromkeys([*bench.entrants(case), "copy"], "the run ended first")
    telling = len(set(cases) & set(all_cases(small=options.rehearse, most_telling=True)))
    start = max(options.resume, telling if options.part == "rest" else 0)
    end = telling if options.part == "first" else len(cases)
    if start and (stored := options.out / "benchmark.json").exists():
        earlier = report.load(stored)
        kept = {result.name: result for result in earlier["results"]}
        results[:start] = [kept.get(result.name, result) for result in results[:start]]
        bench.setup |= earlier["setup"]
    write = partial(report.write, options.out, results, bench.setup, rehearsal=options.rehearse)
    for place in range(start, end):
        print(cases[place], flush=True)
        try:
            bench.measure(cases[place], results[place])
        except RuntimeError:
            # A kernel's fault spoils the context for good, so a new process measures the rest.
            traceback.print_exc()
            write()
            os.execv(sys.executable, [sys.executable, *sys.argv, f"--resume={place + 1}"])
        # After each shape, so that a run that is cut short leaves what it has.
        write()
    print(write())

    excused = {"CUB"} if options.rehearse and bench.cub else set()
    return int(any(result.missing.keys() - excused for result in results[:end]))


if __name__ == "__main__":
    sys.exit(main())
