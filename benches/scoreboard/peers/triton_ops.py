# mypy: allow-untyped-decorators
"""The ready-made operations in Triton.

A kernel that holds its rows on chip knows their length when it is compiled, and has no mask that
the shape does not need. A kernel that loops takes the length as an argument, and masks only its
last step.
"""

import triton
import triton.language as tl
from triton.language import tensor as Tensor

EPSILON = tl.constexpr(1e-5)
LOWEST = tl.constexpr(float("-inf"))


@triton.jit
def get(start: Tensor, col: Tensor, cols: tl.constexpr, other: tl.constexpr) -> Tensor:
    if cols == col.numel:
        values = tl.load(start + col)
    else:
        values = tl.load(start + col, col < cols, other)
    return values.to(tl.float32)


@triton.jit
def put(start: Tensor, col: Tensor, cols: tl.constexpr, values: Tensor) -> None:
    if cols == col.numel:
        tl.store(start + col, values)
    else:
        tl.store(start + col, values, col < cols)


@triton.jit
def tile(height: tl.constexpr, width: tl.constexpr) -> tuple[Tensor, Tensor]:
    """This block's rows as a column, and the columns as a row."""
    return tl.program_id(0) * height + tl.arange(0, height)[:, None], tl.arange(0, width)[None, :]


@triton.jit
def sum_on_chip(
    x: Tensor, y: Tensor, cols: tl.constexpr, height: tl.constexpr, width: tl.constexpr
) -> None:
    row, col = tile(height, width)
    tl.store(y + row, tl.sum(get(x + row * cols, col, cols, 0.0), 1)[:, None])


@triton.jit
def softmax_on_chip(
    x: Tensor, y: Tensor, cols: tl.constexpr, height: tl.constexpr, width: tl.constexpr
) -> None:
    row, col = tile(height, width)
    logits = get(x + row * cols, col, cols, LOWEST)
    powers = tl.exp(logits - tl.max(logits, 1)[:, None])
    put(y + row * cols, col, cols, powers * (1.0 / tl.sum(powers, 1))[:, None])


@triton.jit
def rms_norm_on_chip(
    x: Tensor,
    weight: Tensor,
    y: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    row, col = tile(height, width)
    values = get(x + row * cols, col, cols, 0.0)
    scale = tl.rsqrt(tl.sum(values * values, 1) * (1.0 / cols) + EPSILON)[:, None]
    put(y + row * cols, col, cols, values * scale * get(weight, col, cols, 0.0))


@triton.jit
def layer_norm_on_chip(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    y: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    row, col = tile(height, width)
    values = get(x + row * cols, col, cols, 0.0)
    values -= (tl.sum(values, 1) * (1.0 / cols))[:, None]
    if cols != width:
        values = tl.where(col < cols, values, 0.0)
    scale = tl.rsqrt(tl.sum(values * values, 1) * (1.0 / cols) + EPSILON)[:, None]
    scaled = values * scale * get(weight, col, cols, 0.0)
    put(y + row * cols, col, cols, scaled + get(bias, col, cols, 0.0))


@triton.jit
def steps(cols: Tensor, width: tl.constexpr) -> tuple[Tensor, Tensor, Tensor]:
    """Where this block's row starts, the columns of one step, and where the whole steps end."""
    return tl.program_id(0).to(tl.int64) * cols, tl.arange(0, width), cols // width * width


@triton.jit
def sum_looped(x: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, whole = steps(cols, width)
    x += start
    total = tl.zeros([width], tl.float32)
    for first in range(0, whole, width):
        total += tl.load(x + first + col).to(tl.float32)
    if whole < cols:
        total += tl.load(x + whole + col, whole + col < cols, 0.0).to(tl.float32)
    tl.store(y + tl.program_id(0), tl.sum(total))


@triton.jit
def first_of_largest(values: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
    """Two plain reductions are shorter than `tl.argmax`. Like it, they have no rule for NaN."""
    top = tl.max(values)
    return top, tl.min(tl.where(values == top, places, 0x7FFFFFFF))


@triton.jit
def argmax_looped(x: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, whole = steps(cols, width)
    x += start
    best, found = tl.full([width], LOWEST, tl.float32), tl.zeros([width], tl.int32)
    for first in range(0, whole, width):
        values = tl.load(x + first + col).to(tl.float32)
        found, best = tl.where(values > best, first, found), tl.maximum(values, best)
    if whole < cols:
        values = tl.load(x + whole + col, whole + col < cols, LOWEST).to(tl.float32)
        found, best = tl.where(values > best, whole, found), tl.maximum(values, best)
    _, place = first_of_largest(best, found + col)
    tl.store(y + tl.program_id(0), place)


@triton.jit
def softmax_step(top: Tensor, total: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    higher = tl.maximum(top, tl.max(logits))
    return higher, total * tl.exp(top - higher) + tl.exp(logits - higher)


@triton.jit
def softmax_looped(x: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, whole = steps(cols, width)
    x, y = x + start, y + start
    top, total = tl.full([], -3e38, tl.float32), tl.zeros([width], tl.float32)
    for first in range(0, whole, width):
        top, total = softmax_step(top, total, tl.load(x + first + col).to(tl.float32))
    if whole < cols:
        logits = tl.load(x + whole + col, whole + col < cols, LOWEST).to(tl.float32)
        top, total = softmax_step(top, total, logits)
    share = 1.0 / tl.sum(total)
    for first in range(0, whole, width):
        tl.store(y + first + col, tl.exp(tl.load(x + first + col).to(tl.float32) - top) * share)
    if whole < cols:
        logits = tl.load(x + whole + col, whole + col < cols).to(tl.float32)
        tl.store(y + whole + col, tl.exp(logits - top) * share, whole + col < cols)


@triton.jit
def rms_norm_looped(
    x: Tensor, weight: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr
) -> None:
    start, col, whole = steps(cols, width)
    x, y = x + start, y + start
    squares = tl.zeros([width], tl.float32)
    for first in range(0, whole, width):
        values = tl.load(x + first + col).to(tl.float32)
        squares += values * values
    if whole < cols:
        values = tl.load(x + whole + col, whole + col < cols, 0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / cols + EPSILON)
    for first in range(0, whole, width):
        values = tl.load(x + first + col).to(tl.float32)
        tl.store(y + first + col, values * scale * tl.load(weight + first + col).to(tl.float32))
    if whole < cols:
        inside = whole + col < cols
        values = tl.load(x + whole + col, inside).to(tl.float32)
        gain = tl.load(weight + whole + col, inside).to(tl.float32)
        tl.store(y + whole + col, values * scale * gain, inside)


@triton.jit
def part(cols: Tensor, width: tl.constexpr) -> tuple[Tensor, Tensor, Tensor]:
    """On a grid of parts by rows: the row's start, this block's columns, and its partial's slot."""
    col = tl.program_id(0) * width + tl.arange(0, width)
    return tl.program_id(1) * cols, col, tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def partials(
    array: Tensor, row: Tensor, parts: Tensor, most: tl.constexpr, other: tl.constexpr
) -> Tensor:
    return tl.load(array + row * parts + tl.arange(0, most), tl.arange(0, most) < parts, other)


@triton.jit
def sum_parts(x: Tensor, sums: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, slot = part(cols, width)
    tl.store(sums + slot, tl.sum(tl.load(x + start + col, col < cols, 0.0).to(tl.float32)))


@triton.jit(do_not_specialize=["parts"])
def sum_merge(sums: Tensor, y: Tensor, parts: Tensor, most: tl.constexpr) -> None:
    tl.store(y + tl.program_id(0), tl.sum(partials(sums, tl.program_id(0), parts, most, 0.0)))


@triton.jit
def argmax_parts(
    x: Tensor, tops: Tensor, places: Tensor, cols: Tensor, width: tl.constexpr
) -> None:
    start, col, slot = part(cols, width)
    top, place = first_of_largest(tl.load(x + start + col, col < cols, LOWEST).to(tl.float32), col)
    tl.store(tops + slot, top)
    tl.store(places + slot, place)


@triton.jit(do_not_specialize=["parts"])
def argmax_merge(
    tops: Tensor, places: Tensor, y: Tensor, parts: Tensor, most: tl.constexpr
) -> None:
    row = tl.program_id(0)
    values = partials(tops, row, parts, most, LOWEST)
    _, place = first_of_largest(values, partials(places, row, parts, most, 0x7FFFFFFF))
    tl.store(y + row, place)


@triton.jit
def softmax_parts(x: Tensor, tops: Tensor, sums: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, slot = part(cols, width)
    logits = tl.load(x + start + col, col < cols, LOWEST).to(tl.float32)
    top = tl.maximum(tl.max(logits), -3e38)
    tl.store(tops + slot, top)
    tl.store(sums + slot, tl.sum(tl.exp(logits - top)))


@triton.jit
def softmax_merge(
    x: Tensor,
    tops: Tensor,
    sums: Tensor,
    y: Tensor,
    cols: Tensor,
    width: tl.constexpr,
    most: tl.constexpr,
) -> None:
    start, col, _ = part(cols, width)
    row, parts = tl.program_id(1), tl.num_programs(0)
    each = partials(tops, row, parts, most, LOWEST)
    top = tl.max(each)
    share = 1.0 / tl.sum(partials(sums, row, parts, most, 0.0) * tl.exp(each - top))
    logits = tl.load(x + start + col, col < cols).to(tl.float32)
    tl.store(y + start + col, tl.exp(logits - top) * share, col < cols)


@triton.jit
def column_sum(
    x: Tensor,
    y: Tensor,
    share: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Each block sums `share` rows, a multiple of `height`, of `width` columns."""
    col = tl.program_id(0) * width + tl.arange(0, width)
    x += tl.program_id(1) * share * cols
    offsets = tl.arange(0, height)[:, None] * cols + col[None, :]
    total = tl.zeros([height, width], tl.float32)
    for first in range(0, share, height):
        total += tl.load(x + first * cols + offsets).to(tl.float32)
    tl.store(y + tl.program_id(1) * cols + col, tl.sum(total, 0))


@triton.jit
def middle_sum(
    x: Tensor,
    y: Tensor,
    outputs: Tensor,
    length: tl.constexpr,
    inner: tl.constexpr,
    width: tl.constexpr,
    even: tl.constexpr,
) -> None:
    """Each lane sums whole outputs, with the short axis unrolled."""
    place = tl.program_id(0) * width + tl.arange(0, width)
    inside = None if even else place < outputs
    x += place // inner * (length * inner) + place % inner
    total = tl.load(x, inside).to(tl.float32)
    for step in tl.static_range(1, length):
        total += tl.load(x + step * inner, inside).to(tl.float32)
    tl.store(y + place, total, inside)


@triton.jit
def cumsum_on_chip(
    x: Tensor, y: Tensor, cols: tl.constexpr, height: tl.constexpr, width: tl.constexpr
) -> None:
    row, col = tile(height, width)
    put(y + row * cols, col, cols, tl.cumsum(get(x + row * cols, col, cols, 0.0), 1))


@triton.jit
def cumsum_looped(x: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr) -> None:
    start, col, whole = steps(cols, width)
    x, y, carry = x + start, y + start, 0.0
    for first in range(0, whole, width):
        values = tl.load(x + first + col).to(tl.float32)
        tl.store(y + first + col, carry + tl.cumsum(values))
        carry += tl.sum(values)
    if whole < cols:
        values = tl.load(x + whole + col, whole + col < cols, 0.0).to(tl.float32)
        tl.store(y + whole + col, carry + tl.cumsum(values), whole + col < cols)


@triton.jit
def cumsum_merge(
    x: Tensor, sums: Tensor, y: Tensor, cols: Tensor, width: tl.constexpr, most: tl.constexpr
) -> None:
    start, col, _ = part(cols, width)
    before = tl.arange(0, most)
    sums += tl.program_id(1) * tl.num_programs(0)
    carry = tl.sum(tl.load(sums + before, before < tl.program_id(0), 0.0))
    values = tl.load(x + start + col, col < cols, 0.0).to(tl.float32)
    tl.store(y + start + col, carry + tl.cumsum(values), col < cols)


@triton.jit
def sort_on_chip(
    x: Tensor,
    y: Tensor,
    indices: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """`tl.sort` takes no values, so each index goes below its key, which also makes it stable."""
    row, col = tile(height, width)
    bits = get(x + row * cols, col, cols, -LOWEST).to(tl.int32, bitcast=True)
    keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    if x.dtype.element_ty == tl.bfloat16:
        pairs = tl.sort((keys & -0x10000) | col, 1)
        keys, places = pairs & -0x10000, pairs & 0xFFFF
        bits = keys ^ ((keys >> 31) & 0x7FFF0000)
    else:
        pairs = tl.sort((keys.to(tl.int64) << 32) | col, 1)
        keys, places = (pairs >> 32).to(tl.int32), pairs.to(tl.int32)
        bits = keys ^ ((keys >> 31) & 0x7FFFFFFF)
    put(y + row * cols, col, cols, bits.to(tl.float32, bitcast=True))
    put(indices + row * cols, col, cols, places)
