"""The configurations of the Triton kernels that are tried on a shape, compiled ahead of time.

| strategy | for                          | warps           | elements a thread               |
|----------|------------------------------|-----------------|---------------------------------|
| on chip  | rows of up to 32,768         | 1 or more       | 32, 64                          |
| looped   | rows of 8192 to 262,144      | 4               | 32, 64 a step; argmax 16, 32    |
| split    | up to 64 such rows           | parts of 4096   | 32, 64                          |
| 2 passes | a longer row; the outer axis | 4               | 32, 64 a step                   |
| unrolled | a short middle axis          | 4               | 4, 8, 16 outputs                |

A scan takes the first three with 8, 16 and 32 elements a thread, and a sort the first with 8 and 16.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import triton
import triton_ops as ops
from plans import Argument, Array, Candidate, Case, Launch, keep
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

PER_THREAD = (32, 64)
WARPS = 4
MOST_THREADS = 1024
MOST_ON_CHIP = 32768
# No block gets more elements than the longest of the ordinary rows.
MOST_LOOPED = 262144
PART, MOST_PARTS, MOST_SPLIT_ROWS = 4096, 64, 64
# The first of two passes has four blocks or so for each SM of an H100.
FIRST_PASS_BLOCKS = 512
# The newest that the pinned `ptxas` takes.
PTX_VERSION = 90

Strategy = Callable[[Case], list[Launch]]


def without_ptxas(_backend: Any = None, stages: Any = None, *_: Any) -> tuple[str, str] | None:
    """Leaves out the cubin: one `ptxas` assembles every contender. Called bare, it gives a key."""
    if stages is None:
        return "without_ptxas", "without_ptxas"
    if "cubin" in stages:
        stages["cubin"] = lambda _ptx, _metadata: b""
    return None


def configure(folder: Path) -> None:
    triton.knobs.cache.dir = str(folder / "triton")
    triton.knobs.compilation.disable_line_info = True
    triton.knobs.runtime.add_stages_inspection_hook = without_ptxas


def kind_of(value: Array | float) -> str:
    if isinstance(value, Array):
        return "*" + value.dtype.replace("f32", "fp32")
    return "i32" if isinstance(value, int) else "fp32"


def hints(case: Case, parameter: Any, value: Array | float) -> tuple[tuple[str, int], ...]:
    """What Triton's JIT would tell the compiler about this argument."""
    aligned = (("tt.divisibility", 16),)
    if isinstance(value, float):
        return ()
    if isinstance(value, int):
        return aligned if value % 16 == 0 and not parameter.do_not_specialize else ()
    is_small = case.target.startswith("gfx") and value.size < 2**31
    return (*aligned, ("tt.pointer_range", 32)) if is_small else aligned


def variable(kernel: Any, constants: dict[str, Any]) -> list[Any]:
    return [parameter for parameter in kernel.params if parameter.name not in constants]


@cache
def build(
    kernel: Any,
    target: GPUTarget,
    warps: int,
    arguments: tuple[tuple[str, tuple[tuple[str, int], ...]], ...],
    constants: tuple[tuple[str, Any], ...],
) -> tuple[str, Any]:
    signature, attributes = dict.fromkeys(kernel.arg_names, "constexpr"), {}
    for parameter, (kind, known) in zip(variable(kernel, dict(constants)), arguments, strict=True):
        signature[parameter.name] = kind
        attributes[parameter.num,] = [list(hint) for hint in known]
    source = ASTSource(kernel, signature, constexprs=dict(constants), attrs=attributes)
    options = {"num_warps": warps, "enable_fp_fusion": True}
    options |= {"ptx_version": PTX_VERSION} if target.backend == "cuda" else {}
    compiled = triton.compile(source, target=target, options=options)
    code = compiled.asm["ptx"].encode() if target.backend == "cuda" else compiled.asm["hsaco"]
    return keep(Path(triton.knobs.cache.dir).parent, code), compiled.metadata


def launch(
    case: Case, kernel: Any, grid: tuple[int, int], warps: int, *given: Array | float, **sizes: Any
) -> Launch:
    if case.target.startswith("sm_"):
        target = GPUTarget("cuda", int(case.target.removeprefix("sm_")), case.lanes)
    else:
        target = GPUTarget("hip", case.target, case.lanes)
    arguments = tuple(
        (kind_of(value), hints(case, parameter, value))
        for parameter, value in zip(variable(kernel, sizes), given, strict=True)
    )
    image, metadata = build(kernel, target, warps, arguments, tuple(sizes.items()))
    # Triton appends two pointers to scratch memory, which these kernels do not use.
    passed = [*map(Argument.of, given), Argument(), Argument()]
    return Launch(image, metadata.name, grid, warps * case.lanes, metadata.shared, passed)


def arrays(case: Case) -> list[Array]:
    """The inputs, then the output."""
    x = Array("x", case.dtype, case.elements)
    if case.op in ("sum", "argmax"):
        kind = "i64" if case.op == "argmax" else case.dtype
        return [x, Array("y", kind, case.outer * case.inner)]
    if case.op == "sort":
        return [x, replace(x, name="y"), Array("indices", "i64", case.elements)]
    affine = {"rms_norm": ["weight"], "layer_norm": ["weight", "bias"]}.get(case.op, [])
    return [x, *(Array(name, case.dtype, case.length) for name in affine), replace(x, name="y")]


def on_chip(warps: int, height: int, width: int, case: Case) -> list[Launch]:
    kernel, grid = getattr(ops, f"{case.op}_on_chip"), (case.outer // height, 1)
    sizes = {"cols": case.length, "height": height, "width": width}
    return [launch(case, kernel, grid, warps, *arrays(case), **sizes)]


def looped(width: int, case: Case) -> list[Launch]:
    kernel = getattr(ops, f"{case.op}_looped")
    return [launch(case, kernel, (case.outer, 1), WARPS, *arrays(case), case.length, width=width)]


def split(warps: int, case: Case) -> list[Launch]:
    (x, y), parts = arrays(case), triton.cdiv(case.length, PART)
    kinds = {"sum": ["f32"], "argmax": ["f32", "i32"], "softmax": ["f32", "f32"]}[case.op]
    scratch = [Array(f"partials{i}", kind, case.outer * parts) for i, kind in enumerate(kinds)]
    grid, merge = (parts, case.outer), getattr(ops, f"{case.op}_merge")
    on_parts = partial(launch, case, getattr(ops, f"{case.op}_parts"), grid, warps)
    first = on_parts(x, *scratch, case.length, width=PART)
    if case.op == "softmax":
        sizes = {"width": PART, "most": MOST_PARTS}
        return [first, launch(case, merge, grid, warps, x, *scratch, y, case.length, **sizes)]
    return [first, launch(case, merge, (case.outer, 1), 1, *scratch, y, parts, most=MOST_PARTS)]


def split_scan(warps: int, case: Case) -> list[Launch]:
    (x, y), parts = arrays(case), triton.cdiv(case.length, PART)
    sums = Array("partials", "f32", case.outer * parts)
    grid, most = (parts, case.outer), triton.next_power_of_2(parts)
    return [
        launch(case, ops.sum_parts, grid, warps, x, sums, case.length, width=PART),
        launch(case, ops.cumsum_merge, grid, warps, x, sums, y, case.length, width=PART, most=most),
    ]


def long_sum(width: int, case: Case) -> list[Launch]:
    (x, y), parts = arrays(case), case.length // MOST_LOOPED
    sums = Array("partials", "f32", parts)
    return [
        launch(case, ops.sum_looped, (parts, 1), WARPS, x, sums, MOST_LOOPED, width=width),
        launch(case, ops.sum_looped, (1, 1), WARPS, sums, y, parts, width=width),
    ]


def columns(height: int, width: int, share: int, case: Case) -> list[Launch]:
    (x, y), parts, across = arrays(case), case.length // share, case.inner // width
    sums = Array("partials", "f32", parts * case.inner)
    run = partial(launch, case, ops.column_sum, cols=case.inner, width=width)
    return [
        run((across, parts), WARPS, x, sums, share, height=height),
        run((across, 1), WARPS, sums, y, parts, height=WARPS),
    ]


def unrolled(width: int, even: bool, case: Case) -> list[Launch]:
    outputs = case.outer * case.inner
    sizes = {"length": case.length, "inner": case.inner, "width": width, "even": even}
    grid = (triton.cdiv(outputs, width), 1)
    return [launch(case, ops.middle_sum, grid, WARPS, *arrays(case), outputs, **sizes)]


def along_rows(case: Case) -> Iterator[tuple[str, Strategy, Case]]:
    two_rows, width = replace(case, outer=min(case.outer, 2)), triton.next_power_of_2(case.length)
    for each in PER_THREAD:
        warps, height = max(1, width // (each * case.lanes)), max(1, each * case.lanes // width)
        fits = width <= MOST_ON_CHIP and warps * case.lanes <= MOST_THREADS
        if fits and case.op != "argmax" and case.outer % height == 0:
            trial = replace(case, outer=min(case.outer, 2 * height))
            yield f"{height}x{width} w{warps}", partial(on_chip, warps, height, width), trial
        step = WARPS * case.lanes * (each // 2 if case.op == "argmax" else each)
        if case.length > MOST_LOOPED:
            trial = replace(case, length=2 * MOST_LOOPED)
            yield f"2 passes {step} w{WARPS}", partial(long_sum, step), trial
        elif case.length >= 8192 and case.op != "layer_norm":
            yield f"loop {step} w{WARPS}", partial(looped, step), two_rows
            if case.outer <= MOST_SPLIT_ROWS and case.op != "rms_norm":
                warps = PART // (each * case.lanes)
                yield f"split {PART} w{warps}", partial(split, warps), two_rows


def scans_and_sorts(case: Case) -> Iterator[tuple[str, Strategy, Case]]:
    width = triton.next_power_of_2(case.length)
    for each in (8, 16) if case.op == "sort" else (8, 16, 32):
        warps, height = max(1, width // (each * case.lanes)), max(1, each * case.lanes // width)
        if width <= PART:
            trial = replace(case, outer=2 * height)
            yield f"{height}x{width} w{warps}", partial(on_chip, warps, height, width), trial
        elif case.op == "cumsum":
            trial = replace(case, outer=min(case.outer, 2), length=min(case.length, MOST_LOOPED))
            step, warps = WARPS * case.lanes * each, PART // (each * case.lanes)
            if case.length <= MOST_LOOPED:
                yield f"loop {step} w{WARPS}", partial(looped, step), trial
            yield f"split {PART} w{warps}", partial(split_scan, warps), trial


def across_rows(case: Case) -> Iterator[tuple[str, Strategy, Case]]:
    if case.outer == 1:
        width = 256
        share = case.length * (case.inner // width) // FIRST_PASS_BLOCKS
        for each in PER_THREAD:
            height = WARPS * case.lanes * each // width
            # The trial's blocks take two steps each.
            trial = replace(case, length=2 * height * WARPS)

            def strategy(shape: Case, height: int = height) -> list[Launch]:
                return columns(height, width, share if shape == case else 2 * height, shape)

            yield f"2 passes {height}x{width} w{WARPS}", strategy, trial
        return
    for each in (4, 8, 16):
        width = WARPS * case.lanes * each
        even = case.outer * case.inner % width == 0
        trial = replace(case, outer=max(16, 2 * width // case.inner // 16 * 16))
        yield f"unrolled {width} w{WARPS}", partial(unrolled, width, even), trial


def candidates(case: Case) -> list[Candidate]:
    strategies = along_rows if case.inner == 1 else across_rows
    if case.op in ("cumsum", "sort"):
        strategies = scans_and_sorts
    return [
        Candidate("Triton", name, run(case), (trial.outer, trial.length, trial.inner), run(trial))
        for name, run, trial in strategies(case)
    ]
