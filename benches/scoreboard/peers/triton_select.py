# mypy: allow-untyped-decorators
"""Top-k and sampling in Triton.

They do less than tilefold's. They know k and the filters when they are compiled, have no rule for
NaN, break ties at the k-th place in any way, and sum probabilities as floats.
"""

import triton
import triton.language as tl
from triton.language import tensor as Tensor
from triton_ops import LOWEST, get, partials, tile


@triton.jit
def packed(values: Tensor, places: Tensor, narrow: tl.constexpr) -> Tensor:
    """`tl.topk` takes no values, so each place goes below its key. `narrow` leaves it 16 bits."""
    bits = values.to(tl.int32, bitcast=True)
    keys = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    if narrow:
        return (keys & -0x10000) | places
    else:
        return (keys.to(tl.int64) << 32) | places


@triton.jit
def best_of(values: Tensor, places: Tensor, k: tl.constexpr, x: Tensor) -> tuple[Tensor, Tensor]:
    """The k greatest along the last axis, and their places, which are below 65,536."""
    narrow: tl.constexpr = x.dtype.element_ty == tl.bfloat16
    pairs = tl.topk(packed(values, places, narrow), k)
    if narrow:
        keys, places = pairs & -0x10000, pairs & 0xFFFF
        bits = keys ^ ((keys >> 31) & 0x7FFF0000)
    else:
        keys, places = (pairs >> 32).to(tl.int32), pairs.to(tl.int32)
        bits = keys ^ ((keys >> 31) & 0x7FFFFFFF)
    return bits.to(tl.float32, bitcast=True), places


@triton.jit
def top_k_on_chip(
    x: Tensor,
    y: Tensor,
    indices: Tensor,
    cols: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    k: tl.constexpr,
) -> None:
    row, col = tile(height, width)
    values, places = best_of(get(x + row * cols, col, cols, LOWEST), col, k, x)
    to = row * k + tl.arange(0, k)[None, :]
    tl.store(y + to, values)
    tl.store(indices + to, places)


@triton.jit
def column(
    group: Tensor, step: Tensor, at: Tensor, width: tl.constexpr, run: tl.constexpr
) -> Tensor:
    """A group is eight runs of 16 bytes, one from each eighth of the part of `width` groups."""
    return ((group // width * 8 + step) * width + group % width) * run + at


@triton.jit
def leaders_of(
    x: Tensor, leaders: Tensor, cols: Tensor, width: tl.constexpr, run: tl.constexpr
) -> None:
    own, row = tl.arange(0, width), tl.program_id(1)
    step, at = tl.arange(0, 8)[:, None, None], tl.arange(0, run)[None, None, :]
    col = ((tl.program_id(0) * 8 + step) * width + own[None, :, None]) * run + at
    values = tl.load(x + row * cols + col, col < cols, LOWEST)
    slot = row * tl.num_programs(0) + tl.program_id(0)
    tl.store(leaders + slot * width + own, tl.max(tl.max(values, 2), 0))


@triton.jit
def winners(
    x: Tensor, leaders: Tensor, cols: Tensor, groups: Tensor, sizes: tl.constexpr
) -> tuple[Tensor, Tensor]:
    """The best of the groups with the best leaders, and their columns."""
    width: tl.constexpr = sizes[0]
    run: tl.constexpr = sizes[1]
    most: tl.constexpr = sizes[2]
    k: tl.constexpr = sizes[3]
    row = tl.program_id(0)
    keys = partials(leaders, row, groups, most, LOWEST).to(tl.float32)
    _, chosen = best_of(keys, tl.arange(0, most), k, x)
    step, at = tl.arange(0, 8)[None, :, None], tl.arange(0, run)[None, None, :]
    col = column(chosen[:, None, None], step, at, width, run)
    values = tl.load(x + row * cols + col, col < cols, LOWEST).to(tl.float32)
    values, places = best_of(tl.ravel(values), tl.arange(0, k * 8 * run), k, x)
    group = tl.gather(chosen, places // (8 * run), 0)
    return values, column(group, places // run % 8, places % run, width, run)


@triton.jit
def top_k_merge(
    x: Tensor,
    leaders: Tensor,
    y: Tensor,
    indices: Tensor,
    cols: Tensor,
    groups: Tensor,
    width: tl.constexpr,
    run: tl.constexpr,
    most: tl.constexpr,
    k: tl.constexpr,
) -> None:
    values, places = winners(x, leaders, cols, groups, (width, run, most, k))
    to = tl.program_id(0) * k + tl.arange(0, k)
    tl.store(y + to, values)
    tl.store(indices + to, places)


@triton.jit
def uniform(attempt: Tensor) -> Tensor:
    """tilefold's draw, at seed 0."""
    zero = tl.zeros((), tl.uint32)
    _, high, _, _ = tl.philox(0, zero + attempt, zero, zero + tl.program_id(0), zero)
    return (high.to(tl.uint32) >> 8).to(tl.float32) * (1.0 / (1 << 24))


@triton.jit
def covering(weights: Tensor, point: Tensor) -> tuple[Tensor, Tensor]:
    """The place whose weight covers `point`, and the weight before it."""
    is_before = tl.cumsum(weights) <= point
    place = tl.minimum(tl.sum(is_before.to(tl.int32)), weights.numel - 1)
    return place, tl.sum(tl.where(is_before, weights, 0.0))


@triton.jit
def sample_merge(
    x: Tensor,
    leaders: Tensor,
    y: Tensor,
    cols: Tensor,
    groups: Tensor,
    width: tl.constexpr,
    run: tl.constexpr,
    most: tl.constexpr,
    k: tl.constexpr,
    scale: tl.constexpr,
    top_p: tl.constexpr,
) -> None:
    values, places = winners(x, leaders, cols, groups, (width, run, most, k))
    weights = tl.exp2((values - tl.max(values)) * scale)
    weights = tl.where(tl.cumsum(weights) - weights < top_p * tl.sum(weights), weights, 0.0)
    place, _ = covering(weights, uniform(0) * tl.sum(weights))
    tl.store(y + tl.program_id(0), tl.sum(tl.where(tl.arange(0, k) == place, places, 0)))


@triton.jit
def weigh_parts(
    x: Tensor, tops: Tensor, sums: Tensor, cols: Tensor, width: tl.constexpr, scale: tl.constexpr
) -> None:
    row, col = tl.program_id(1), tl.program_id(0) * width + tl.arange(0, width)
    logits = tl.load(x + row * cols + col, col < cols, LOWEST).to(tl.float32)
    top, slot = tl.max(logits) * scale, row * tl.num_programs(0) + tl.program_id(0)
    tl.store(tops + slot, top)
    tl.store(sums + slot, tl.sum(tl.exp2(logits * scale - top)))


@triton.jit(do_not_specialize=["parts"])
def sample_parts(
    x: Tensor,
    tops: Tensor,
    sums: Tensor,
    y: Tensor,
    cols: Tensor,
    parts: Tensor,
    width: tl.constexpr,
    most: tl.constexpr,
    scale: tl.constexpr,
    top_p: tl.constexpr,
) -> None:
    """Top-p is by rejection: it draws until the greater logits have less than that share."""
    row, col = tl.program_id(0), tl.arange(0, width)
    x += row * cols
    own = partials(tops, row, parts, most, LOWEST)
    top = tl.max(own)
    shares = partials(sums, row, parts, most, 0.0) * tl.exp2(own - top)
    total, attempt, token, goes_on = tl.sum(shares), 0, 0, True
    while goes_on:
        point = uniform(attempt) * total
        number, before = covering(shares, point)
        start = tl.minimum(number, parts - 1) * width
        logits = tl.load(x + start + col, start + col < cols, LOWEST).to(tl.float32)
        place, _ = covering(tl.exp2(logits * scale - top), point - before)
        token, attempt, goes_on = tl.minimum(start + place, cols - 1), attempt + 1, False
        if top_p < 1:
            drawn, above = tl.load(x + token).to(tl.float32), tl.zeros([width], tl.float32)
            for first in range(0, cols, width):
                logits = tl.load(x + first + col, first + col < cols, LOWEST).to(tl.float32)
                above += tl.where(logits > drawn, tl.exp2(logits * scale - top), 0.0)
            goes_on = tl.sum(above) >= top_p * total
    tl.store(y + row, token)
