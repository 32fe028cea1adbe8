# mypy: allow-untyped-decorators
"""The ready-made operations in Triton. Run as a script, it compiles them for sm_90 with no GPU.

The kernels in `triton_ops` and `triton_training` are the scoreboard's, which `scripts/gpu-kit` copies here.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
import triton_ops
import triton_training
from cases import DTYPES, EPSILON, Call, Case, Tensors, all_cases
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

# The longest row that stays in registers, and the step along a longer one.
ON_CHIP = 32768
STEP = 8192
# A block takes as many short rows as make up this many elements.
TILE = 4096
# Blocks that share one outer axis.
SPLITS = 64
# Up to this many long rows are also tried in parts of one tile.
MOST_SPLIT_ROWS = 64

Launch = Callable[..., None]


@triton.jit
def block_rows(
    count: tl.tensor, height: tl.constexpr, cols: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """This block's rows as a column: their numbers, their offsets, and which of them exist."""
    row = tl.program_id(0) * height + tl.arange(0, height)[:, None]
    return row, row.to(tl.int64) * cols, row < count


@triton.jit
def row_sum(
    x: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    row, start, live = block_rows(rows, height, cols)
    total = tl.zeros([height, width], tl.float32)
    for first in range(0, cols, width):
        col = first + tl.arange(0, width)[None, :]
        total += tl.load(x + start + col, live & (col < cols), 0.0).to(tl.float32)
    tl.store(y + row, tl.sum(total, 1)[:, None], live)


@triton.jit
def column_sum(
    x: tl.tensor, y: tl.tensor, rows: tl.constexpr, cols: tl.constexpr, share: tl.constexpr
) -> None:
    col = tl.program_id(0) * 128 + tl.arange(0, 128)
    total = tl.zeros([32, 128], tl.float32)
    for first in range(0, share, 32):
        row = tl.program_id(1) * share + first + tl.arange(0, 32)[:, None]
        live = (row < rows) & (col[None, :] < cols)
        total += tl.load(x + row.to(tl.int64) * cols + col[None, :], live, 0.0).to(tl.float32)
    tl.store(y + tl.program_id(1) * cols + col, tl.sum(total, 0), col < cols)


@triton.jit
def softmax(
    x: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    _, start, live = block_rows(rows, height, cols)
    lane = tl.arange(0, width)[None, :]
    if cols <= width:
        inside = live & (lane < cols)
        logits = tl.load(x + start + lane, inside, -3e38).to(tl.float32)
        powers = tl.exp(logits - tl.max(logits, 1)[:, None])
        tl.store(y + start + lane, powers * (1.0 / tl.sum(powers, 1))[:, None], inside)
    else:
        top = tl.full([height, 1], -3e38, tl.float32)
        total = tl.zeros([height, 1], tl.float32)
        for first in range(0, cols, width):
            inside = live & (first + lane < cols)
            logits = tl.load(x + start + first + lane, inside, -3e38).to(tl.float32)
            higher = tl.maximum(top, tl.max(logits, 1)[:, None])
            total = total * tl.exp(top - higher) + tl.sum(tl.exp(logits - higher), 1)[:, None]
            top = higher
        for first in range(0, cols, width):
            inside = live & (first + lane < cols)
            logits = tl.load(x + start + first + lane, inside, -3e38).to(tl.float32)
            tl.store(y + start + first + lane, tl.exp(logits - top) * (1.0 / total), inside)


@triton.jit
def rms_norm(
    x: tl.tensor,
    weight: tl.tensor,
    y: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.constexpr,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    _, start, live = block_rows(rows, height, cols)
    lane = tl.arange(0, width)[None, :]
    if cols <= width:
        values = tl.load(x + start + lane, live & (lane < cols), 0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values, 1) / cols + epsilon)[:, None]
        gain = tl.load(weight + lane, lane < cols).to(tl.float32)
        tl.store(y + start + lane, values * scale * gain, live & (lane < cols))
    else:
        squares = tl.zeros([height, width], tl.float32)
        for first in range(0, cols, width):
            col = first + lane
            values = tl.load(x + start + col, live & (col < cols), 0.0).to(tl.float32)
            squares += values * values
        scale = tl.rsqrt(tl.sum(squares, 1) / cols + epsilon)[:, None]
        for first in range(0, cols, width):
            col = first + lane
            values = tl.load(x + start + col, live & (col < cols), 0.0).to(tl.float32)
            gain = tl.load(weight + col, col < cols).to(tl.float32)
            tl.store(y + start + col, values * scale * gain, live & (col < cols))


def along_rows(
    launch: Launch, kernel: Any, most: int, x: torch.Tensor, *others: torch.Tensor, **extra: float
) -> None:
    """Launches a kernel that takes rows of up to `most` elements in one step."""
    rows, cols = x.shape
    width = triton.next_power_of_2(cols) if cols <= most else STEP
    height = max(1, TILE // width)
    sizes = {"cols": cols, "height": height, "width": width}
    launch(kernel, (triton.cdiv(rows, height),), height * width, x, *others, rows, **sizes, **extra)


def run_sum(launch: Launch, x: torch.Tensor) -> Tensors:
    y = x.new_empty(len(x))
    while len(x) == 1 and x.shape[1] > 2 * STEP and x.shape[1] % (2 * STEP) == 0:
        parts = x.view(-1, 2 * STEP)
        x = x.new_empty((1, len(parts)), dtype=torch.float32)
        along_rows(launch, row_sum, STEP, parts, x)
    along_rows(launch, row_sum, STEP, x, y)
    return (y,)


def run_outer_sum(launch: Launch, x: torch.Tensor) -> Tensors:
    rows, cols = x.shape
    splits = SPLITS * max(1, 2048 // cols)
    share = 32 * triton.cdiv(rows, 32 * splits)
    parts, y = x.new_empty((triton.cdiv(rows, share), cols), dtype=torch.float32), x.new_empty(cols)
    for source, target, each in ((x, parts, share), (parts, y, len(parts))):
        grid = (triton.cdiv(cols, 128), triton.cdiv(len(source), each))
        launch(column_sum, grid, 32 * 128, source, target, rows=len(source), cols=cols, share=each)
    return (y,)


def run_middle_sum(launch: Launch, x: torch.Tensor) -> Tensors:
    rows, length, inner = x.shape
    y, width = x.new_empty((rows, inner)), 1024
    sizes = {"length": length, "inner": inner, "width": width, "even": y.numel() % width == 0}
    grid = (triton.cdiv(y.numel(), width),)
    launch(
        triton_ops.middle_sum,
        grid,
        width * triton.next_power_of_2(length),
        x,
        y,
        y.numel(),
        **sizes,
    )
    return (y,)


def run_in_parts(op: str, launch: Launch, x: torch.Tensor) -> Tensors:
    """One launch reduces each part of each row, and a second merges them."""
    rows, cols = x.shape
    parts = triton.cdiv(cols, TILE)
    grid, most = (parts, rows), triton.next_power_of_2(parts)
    second = {"sum": [], "argmax": [torch.int32], "softmax": [torch.float32]}[op]
    partials = [x.new_empty(rows * parts, dtype=kind) for kind in (torch.float32, *second)]
    launch(getattr(triton_ops, f"{op}_parts"), grid, TILE, x, *partials, cols, width=TILE)
    merge = getattr(triton_ops, f"{op}_merge")
    if op == "softmax":
        y = torch.empty_like(x)
        launch(merge, grid, TILE, x, *partials, y, cols, width=TILE, most=most)
    else:
        y = x.new_empty(rows, dtype=torch.int64 if op == "argmax" else x.dtype)
        launch(merge, (rows,), most, *partials, y, parts, most=most)
    return (y,)


def run_softmax(launch: Launch, x: torch.Tensor) -> Tensors:
    y = torch.empty_like(x)
    along_rows(launch, softmax, ON_CHIP, x, y)
    return (y,)


def run_rms_norm(launch: Launch, x: torch.Tensor, weight: torch.Tensor) -> Tensors:
    y = torch.empty_like(x)
    along_rows(launch, rms_norm, ON_CHIP, x, weight, y, epsilon=EPSILON)
    return (y,)


def run_layer_norm(launch: Launch, x: torch.Tensor, *affine: torch.Tensor) -> Tensors:
    y, (rows, cols) = torch.empty_like(x), x.shape
    width = triton.next_power_of_2(cols)
    sizes = {"cols": cols, "height": 1, "width": width}
    launch(triton_ops.layer_norm_on_chip, (rows,), width, x, *affine[:2], y, **sizes)
    return (y,)


def on_chip(
    launch: Launch, kernel: Any, x: torch.Tensor, *outputs: torch.Tensor, **extra: bool
) -> Tensors:
    (rows, cols), width = x.shape, triton.next_power_of_2(x.shape[1])
    height = math.gcd(rows, max(1, TILE // 4 // width))
    sizes = {"cols": cols, "height": height, "width": width}
    launch(kernel, (rows // height,), height * width, x, *outputs, **sizes, **extra)
    return outputs


def run_cumsum(launch: Launch, x: torch.Tensor) -> Tensors:
    y, (rows, cols) = torch.empty_like(x), x.shape
    if cols <= TILE:
        return on_chip(launch, triton_ops.cumsum_on_chip, x, y)
    parts = triton.cdiv(cols, TILE)
    sums, most = x.new_empty(rows * parts, dtype=torch.float32), triton.next_power_of_2(parts)
    launch(triton_ops.sum_parts, (parts, rows), TILE, x, sums, cols, width=TILE)
    launch(triton_ops.cumsum_merge, (parts, rows), TILE, x, sums, y, cols, width=TILE, most=most)
    return (y,)


def run_sort(launch: Launch, x: torch.Tensor) -> Tensors:
    indices = torch.empty_like(x, dtype=torch.int64)
    return on_chip(launch, triton_ops.sort_on_chip, x, torch.empty_like(x), indices)


def run_softmax_backward(
    launch: Launch, x: torch.Tensor, dy: torch.Tensor, *, log: bool
) -> Tensors:
    y, (rows, cols) = torch.empty_like(x), x.shape
    if cols <= ON_CHIP // 2:
        on_chip(launch, triton_training.softmax_backward_on_chip, x, dy, y, log=log)
    else:
        kernel = triton_training.softmax_backward_looped
        launch(kernel, (rows,), STEP, x, dy, y, cols, width=STEP, log=log)
    return (y,)


def run_add_layer_norm(launch: Launch, x: torch.Tensor, *others: torch.Tensor) -> Tensors:
    saved = x.new_empty((2, len(x)), dtype=torch.float32)
    outputs = torch.empty_like(x), torch.empty_like(x), *saved
    on_chip(launch, triton_training.add_layer_norm_on_chip, x, *others, *outputs)
    return outputs


RUNNERS: dict[str, Call] = {
    "sum": run_sum,
    "outer_sum": run_outer_sum,
    "middle_sum": run_middle_sum,
    "argmax": partial(run_in_parts, "argmax"),
    "softmax": run_softmax,
    "rms_norm": run_rms_norm,
    "layer_norm": run_layer_norm,
    "cumsum": run_cumsum,
    "sort": run_sort,
    "softmax_backward": partial(run_softmax_backward, log=False),
    "log_softmax_backward": partial(run_softmax_backward, log=True),
    "add_layer_norm": run_add_layer_norm,
}


def strategies(case: Case) -> list[Call]:
    is_split = case.op in ("sum", "softmax") and case.rows <= MOST_SPLIT_ROWS
    is_split &= 2 * TILE <= case.cols <= 64 * TILE
    return [RUNNERS[case.op], *([partial(run_in_parts, case.op)] if is_split else [])]


def warps(tile: int, per_thread: int) -> int:
    return max(1, min(32, tile // (32 * per_thread)))


def variants(case: Case) -> list[Call]:
    """Each strategy for the operation, at two block sizes. The fastest counts."""

    def launch(
        per_thread: int, kernel: Any, grid: tuple[int, ...], tile: int, *args: Any, **sizes: Any
    ) -> None:
        kernel[grid](*args, **sizes, num_warps=warps(tile, per_thread))

    return [partial(run, partial(launch, each)) for run in strategies(case) for each in (16, 64)]


def compile_ahead() -> None:
    """Compiles each kernel for each type, with and without its loop, at a full run's sizes."""
    names = {dtype: name.replace("f32", "fp32") for name, dtype in DTYPES.items()}
    names |= {torch.int32: "i32", torch.int64: "i64"}
    done = set()

    def launch(kernel: Any, _grid: object, tile: int, *args: Any, **sizes: Any) -> None:
        types = ["i32" if isinstance(arg, int) else f"*{names[arg.dtype]}" for arg in args]
        key = (kernel.__name__, *types, sizes.get("cols", 0) > sizes.get("width", 0))
        if key not in done:
            done.add(key)
            kinds = types + ["constexpr"] * len(sizes)
            source = ASTSource(kernel, dict(zip(kernel.arg_names, kinds, strict=True)), sizes)
            options = {"num_warps": warps(tile, 16)}
            triton.compile(source, target=GPUTarget("cuda", 90, 32), options=options)

    for case in all_cases(small=False):
        for run in strategies(case) if case.has_triton else []:
            run(launch, *case.inputs("meta"))
    print(f"Triton {triton.__version__}: compiled {len(done)} kernels for sm_90")


if __name__ == "__main__":
    compile_ahead()
