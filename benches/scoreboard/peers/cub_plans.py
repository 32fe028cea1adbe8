"""The launches that CUB's `DeviceReduce` and `DeviceSegmentedReduce` make on an H100.

The kernels are CUB's own, with its tuning. Only their dispatch is repeated here.
"""

import hashlib
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from plans import Argument, Array, Candidate, Case, Launch, keep

SOURCE = Path(__file__).with_name("cub.cu")
ELEMENTS = {"f32": "float", "bf16": "__nv_bfloat16"}
THREADS = 256
# A thread takes 16 elements a step if its accumulator has 4 bytes, and 8 if that is a pair.
TILES = {"sum": 16 * THREADS, "argmax": 8 * THREADS}
SMS, REGISTERS_PER_SM, THREADS_PER_SM = 132, 65536, 2048
# `DeviceReduce` launches at most this many times the blocks that fit on the chip.
SUBSCRIPTION = 5
NOTHING = Argument()


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def compiled(tools: Path, folder: Path, source: Path, dtype: str) -> Path:
    """The PTX of `source` for one element type."""
    nvcc = tools / "cuda/bin/nvcc"
    key = hashlib.sha256(source.read_bytes() + run(nvcc, "--version").encode()).hexdigest()
    built = folder / f"cub-{dtype}-{key[:20]}.ptx"
    if not built.exists():
        flags = ["-ptx", "-std=c++17", "-arch=sm_90", f"-DELEMENT={ELEMENTS[dtype]}"]
        run(nvcc, *flags, source, "-o", built.with_suffix(".part"))
        built.with_suffix(".part").replace(built)
    return built


class Cub:
    """The kernels for one element type."""

    def __init__(self, tools: Path, folder: Path, dtype: str) -> None:
        self.programs, self.folder = tools / "cuda/bin", folder
        built = compiled(tools, folder, SOURCE, dtype)
        self.image = keep(folder, built.read_bytes())
        entries = re.findall(r"\.entry (\w+)\([^)]*\)\s*\.maxntid (\d+)", built.read_text())
        if any(int(threads) != THREADS for _, threads in entries):
            raise RuntimeError("this CUB has another tuning for sm_90")
        self.kernels: list[str] = [name for name, _ in entries]

    def find(self, case: Case, kind: str) -> str:
        """nvcc emits a single-tile kernel for the input first, then the one for the partials."""
        is_argmax = case.op == "argmax"
        return [k for k in self.kernels if kind in k and ("ArgMax" in k) == is_argmax][-1]

    def launch(self, kernel: str, blocks: int, *arguments: Argument) -> Launch:
        return Launch(self.image, kernel, (blocks, 1), THREADS, 0, list(arguments))

    def segmented(self, case: Case) -> list[Launch]:
        starts, ends = (Argument(words=(first, case.length)) for first in (0, 1))
        kernel = self.find(case, "DeviceSegmentedReduceKernel")
        return [self.launch(kernel, case.outer, *ends_of(case), starts, ends, NOTHING, NOTHING)]

    def whole(self, case: Case) -> list[Launch]:
        first = self.find(case, "DeviceReduceKernel")
        second = self.find(case, "DeviceReduceSingleTileKernel")
        (x, y), count, tile = ends_of(case), case.length, TILES[case.op]
        tiles = -(-count // tile)
        fit = blocks_per_sm(self.programs / "ptxas", self.folder / self.image, first)
        blocks = min(tiles, SMS * fit * SUBSCRIPTION)
        each, larger = divmod(tiles, blocks)
        # The fields of `GridEvenShare`.
        shares = (tiles, larger, (each + 1) * tile, each * tile, larger * tile)
        share = Argument(words=(*shares, count, blocks, count, count))
        partials = Argument.of(Array("partials", "i64", blocks))
        return [
            self.launch(first, blocks, x, partials, Argument.of(count), share, NOTHING, NOTHING),
            self.launch(second, 1, partials, y, Argument.of(blocks), NOTHING, NOTHING, NOTHING),
        ]


def ends_of(case: Case) -> tuple[Argument, Argument]:
    """The input and the output. An argmax gives pairs of 8 bytes, with the index first."""
    y = Array("y", "i64" if case.op == "argmax" else case.dtype, case.outer)
    return Argument.of(Array("x", case.dtype, case.elements)), Argument.of(y)


@cache
def blocks_per_sm(ptxas: Path, ptx: Path, kernel: str) -> int:
    with tempfile.TemporaryDirectory() as work:
        said = run(ptxas, "-arch=sm_90", "-v", "-e", kernel, ptx, "-o", Path(work, "cubin"))
    registers = int(re.findall(r"Used (\d+) registers", said)[0])
    # A warp gets its registers 8 a thread at a time.
    return min(THREADS_PER_SM, REGISTERS_PER_SM // (-(-registers // 8) * 8)) // THREADS


@cache
def library(tools: Path, folder: Path, dtype: str) -> Cub:
    return Cub(tools, folder, dtype)


def candidates(tools: Path, folder: Path, case: Case) -> list[Candidate]:
    """None for what CUB lacks: softmax, the norms, an axis other than the last, and AMD."""
    if case.target != "sm_90" or case.op not in TILES or case.inner != 1:
        return []
    cub = library(tools, folder, case.dtype)
    trial = replace(case, outer=min(case.outer, 2), length=min(case.length, 262144))
    calls: dict[str, Callable[[Case], list[Launch]]] = {}
    if case.length <= trial.length:
        calls["DeviceSegmentedReduce"] = cub.segmented
    if case.outer == 1:
        calls["DeviceReduce"] = cub.whole
    shape = (trial.outer, trial.length, 1)
    return [Candidate("CUB", name, call(case), shape, call(trial)) for name, call in calls.items()]
