"""The launches of CUB's scans and sorts on an H100.

A short row has a block, with `BlockScan` or `BlockRadixSort`. A longer one has the kernels of
`DeviceScan` or `DeviceSegmentedRadixSort`, with CUB's own tuning, whose dispatch is repeated here.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from cub_plans import NOTHING, compiled
from plans import BYTES, Argument, Array, Candidate, Case, Launch, keep

SOURCE = Path(__file__).with_name("cub_along.cu")
# A thread's elements in `DeviceScan`, and the states that come before the first tile's.
SCAN_ITEMS, PADDING = 15, 32
RADIX_BITS = 6


class Along:
    """The kernels for one element type."""

    def __init__(self, tools: Path, folder: Path, dtype: str) -> None:
        built = compiled(tools, folder, SOURCE, dtype)
        self.image = keep(folder, built.read_bytes())
        entries = re.findall(r"\.entry (\w+)\([^)]*\)\s*(?:\.maxntid (\d+))?", built.read_text())
        self.threads = {name: int(threads or 128) for name, threads in entries}

    def find(self, *parts: str) -> str:
        (name,) = [name for name in self.threads if all(part in name for part in parts)]
        return str(name)

    def launch(self, kernel: str, blocks: int, *given: Argument | Array | int) -> Launch:
        arguments = [of if isinstance(of, Argument) else Argument.of(of) for of in given]
        return Launch(self.image, kernel, (blocks, 1), self.threads[kernel], 0, arguments)

    def in_a_block(self, case: Case) -> list[Launch]:
        arrays = arrays_of(case)[: 3 if case.op == "sort" else 2]
        return [self.launch(f"{case.op}_{case.length}", case.outer, *arrays)]

    def scan(self, case: Case) -> list[Launch]:
        (x, y, _), kernel = arrays_of(case), self.find("DeviceScanKernel")
        tiles = -(-case.length // (self.threads[kernel] * SCAN_ITEMS))
        states = Array("states", "i64", PADDING + tiles)
        return [
            self.launch(self.find("DeviceScanInitKernel"), -(-tiles // 128), states, tiles),
            self.launch(kernel, tiles, x, y, states, 0, NOTHING, NOTHING, case.length),
        ]

    def sort(self, case: Case) -> list[Launch]:
        x, y, indices = arrays_of(case)
        bits = 8 * BYTES[case.dtype]
        passes = -(-bits // RADIX_BITS)
        buffers = [(y, indices), (replace(y, name="keys"), replace(indices, name="values"))]
        starts, ends = (Argument(words=(first, case.length)) for first in (0, 1))
        launches, source, done = [], (x, replace(indices, name="numbers")), 0
        for number in range(passes):
            # The first passes take a bit less, with another kernel, so that none is partial.
            is_shorter = number < passes * RADIX_BITS - bits
            kernel = self.find("DeviceSegmentedRadixSortKernel", f"ELb{int(is_shorter)}E")
            target, width = buffers[(passes - 1 - number) % 2], RADIX_BITS - is_shorter
            moved = (source[0], target[0], source[1], target[1])
            rest = (starts, ends, case.outer, done, width, NOTHING)
            launches.append(self.launch(kernel, case.outer, *moved, *rest))
            source, done = target, done + width
        return launches


def arrays_of(case: Case) -> tuple[Array, Array, Array]:
    x = Array("x", case.dtype, case.elements)
    return x, replace(x, name="y"), Array("indices", "i64", case.elements)


@cache
def library(tools: Path, folder: Path, dtype: str) -> Along:
    return Along(tools, folder, dtype)


def candidates(tools: Path, folder: Path, case: Case) -> list[Candidate]:
    """None for AMD, or for a scan of several long rows, which CUB lacks."""
    if case.target != "sm_90" or case.op not in ("cumsum", "sort"):
        return []
    cub = library(tools, folder, case.dtype)
    calls: dict[str, Callable[[Case], list[Launch]]] = {}
    if f"{case.op}_{case.length}" in cub.threads:
        calls["BlockRadixSort" if case.op == "sort" else "BlockScan"] = cub.in_a_block
    elif case.op == "sort":
        calls["DeviceSegmentedRadixSort"] = cub.sort
    elif case.outer == 1:
        calls["DeviceScan"] = cub.scan
    trial = replace(case, outer=min(case.outer, 2), length=min(case.length, 262144))
    shape = (trial.outer, trial.length, 1)
    return [Candidate("CUB", name, call(case), shape, call(trial)) for name, call in calls.items()]
