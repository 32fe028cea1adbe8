# mypy: allow-untyped-decorators
"""The training operations that Liger-Kernel lacks, or lacks for some lengths, in Triton."""

import triton
import triton.language as tl
from triton.language import tensor as Tensor
from triton_ops import EPSILON, get, put, steps, tile


@triton.jit
def term(saved: Tensor, gradient: Tensor, log: tl.constexpr) -> Tensor:
    """What the backward pass of softmax or log-softmax sums over a row."""
    return gradient if log else saved * gradient


@triton.jit
def slope(saved: Tensor, gradient: Tensor, total: Tensor, log: tl.constexpr) -> Tensor:
    return gradient - tl.exp(saved) * total if log else saved * (gradient - total)


@triton.jit
def softmax_backward_on_chip(
    x: Tensor,
    dy: Tensor,
    y: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    log: tl.constexpr,
) -> None:
    row, col = tile(height, width)
    saved, gradient = get(x + row * cols, col, cols, 0.0), get(dy + row * cols, col, cols, 0.0)
    total = tl.sum(term(saved, gradient, log), 1)[:, None]
    put(y + row * cols, col, cols, slope(saved, gradient, total, log))


@triton.jit
def both(x: Tensor, dy: Tensor, col: Tensor, inside: Tensor | None) -> tuple[Tensor, Tensor]:
    other: tl.constexpr = None if inside is None else 0.0
    saved, gradient = tl.load(x + col, inside, other), tl.load(dy + col, inside, other)
    return saved.to(tl.float32), gradient.to(tl.float32)


@triton.jit
def softmax_backward_looped(
    x: Tensor, dy: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr, log: tl.constexpr
) -> None:
    start, col, whole = steps(cols, width)
    x, dy, y = x + start, dy + start, y + start
    terms, inside = tl.zeros([width], tl.float32), whole + col < cols
    for first in range(0, whole, width):
        saved, gradient = both(x + first, dy + first, col, None)
        terms += term(saved, gradient, log)
    if whole < cols:
        saved, gradient = both(x + whole, dy + whole, col, inside)
        terms += term(saved, gradient, log)
    total = tl.sum(terms)
    for first in range(0, whole, width):
        saved, gradient = both(x + first, dy + first, col, None)
        tl.store(y + first + col, slope(saved, gradient, total, log))
    if whole < cols:
        saved, gradient = both(x + whole, dy + whole, col, inside)
        tl.store(y + whole + col, slope(saved, gradient, total, log), inside)


@triton.jit
def add_layer_norm_on_chip(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    bias: Tensor,
    y: Tensor,
    sums: Tensor,
    saved_rstd: Tensor,
    saved_mean: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    row, col = tile(height, width)
    values = get(x + row * cols, col, cols, 0.0) + get(residual + row * cols, col, cols, 0.0)
    values = values.to(sums.dtype.element_ty)
    put(sums + row * cols, col, cols, values)
    values = values.to(tl.float32)
    mean = (tl.sum(values, 1) * (1.0 / cols))[:, None]
    values -= mean
    if cols != width:
        values = tl.where(col < cols, values, 0.0)
    scale = tl.rsqrt(tl.sum(values * values, 1) * (1.0 / cols) + EPSILON)[:, None]
    tl.store(saved_mean + row, mean)
    tl.store(saved_rstd + row, scale)
    scaled = values * scale * get(weight, col, cols, 0.0)
    put(y + row * cols, col, cols, scaled + get(bias, col, cols, 0.0))
