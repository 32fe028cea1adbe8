"""The greatest elements, and sampling."""

import operator
from typing import Any, Literal, overload

import torch
from torch import Tensor

from ... import _native
from .._arguments import HALVES
from .._sample import Real, Whole, native_settings, split_settings
from ._call import Call, calling, eager, whole, with_gradient
from ._reduce import reduce
from ._transport import Group


def _top(
    call: Call, x: Tensor, k: int, dim: int, largest: bool, **terms: object
) -> tuple[Tensor, Tensor]:
    shape = [k if each == dim else size for each, size in enumerate(x.shape)]
    values, indices = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    call.launch(_native.sharded_top_k, x, dim, largest, k, (values, indices), **terms)
    start, size = call.start, x.shape[dim]

    def formula(grad: Tensor, indices: Tensor) -> list[Tensor]:
        # What belongs to other ranks goes to one more place, which is then cut off.
        is_own = (indices >= start) & (indices < start + size)
        spread = grad.new_zeros([*shape[:dim], size + 1, *shape[dim + 1 :]])
        return [
            spread.scatter_(dim, (indices - start).where(is_own, size), grad).narrow(dim, 0, size)
        ]

    return with_gradient(values, [x], formula, indices), indices


@eager
def topk(
    shard: Tensor, k: int, dim: int = -1, group: Group = None, *, largest: bool = True
) -> torch.return_types.topk:
    """As `torch.topk` of floats, sorted, for a `k` of up to 2048. Every rank gets the result."""
    with calling("topk", shard, group) as call:
        x, dim = call.shard(dim)
        if operator.index(k) < 0:
            raise RuntimeError(f"selected index k out of range: {k}")
        values, indices = _top(call, x, k, dim, largest)
    return torch.return_types.topk((call.replicated(values), call.replicated(indices)))


@eager
def max(
    shard: Tensor, dim: int, group: Group = None, *, keepdim: bool = False
) -> torch.return_types.max:
    """As `torch.max` of floats along a dim. Every rank gets the values and the indices."""
    with calling("max", shard, group) as call:
        x, dim = call.shard(dim)
        found = _top(call, x, 1, dim, True, keepdim=keepdim)
    values, indices = (call.replicated(each if keepdim else each.squeeze(dim)) for each in found)
    return torch.return_types.max((values, indices))


@eager
def argmax(shard: Tensor, dim: int, group: Group = None, *, keepdim: bool = False) -> Tensor:
    """As `torch.argmax` of floats. Every rank gets the indices, which count over all shards."""
    with calling("argmax", shard, group) as call:
        return call.replicated(reduce(call, "argmax", *call.shard(dim), keepdim))


@overload
def sample(
    shard: Tensor,
    seed: Whole,
    group: Group = None,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: None = None,
) -> Tensor: ...
@overload
def sample(
    shard: Tensor,
    seed: Whole,
    group: Group = None,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: Literal["filtered", "raw"],
) -> tuple[Tensor, Tensor]: ...
@eager
def sample(
    shard: Tensor,
    seed: Whole,
    group: Group = None,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: Literal["filtered", "raw"] | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """As `tilefold.torch.sample`, from logits whose last dim is cut. Every rank gets the result."""
    with calling("sample", shard, group) as call:
        logits, _ = call.shard(-1, (*HALVES, torch.float32))
        if log_probs not in (None, "filtered", "raw"):
            raise ValueError(f'`log_probs` is "filtered", "raw" or None, not {log_probs!r}')
        rows = logits.shape[:-1]
        given: list[Any] = [
            whole(each) for each in (seed, offset, temperature, top_k, top_p, min_p)
        ]
        settings = native_settings(*split_settings(rows, *given))
        tokens = logits.new_empty(rows, dtype=torch.int64)
        found = logits.new_empty(rows, dtype=torch.float32)
        outputs = (tokens, *(found if log_probs == kind else None for kind in ("filtered", "raw")))
        call.launch(_native.sample, True, logits, settings, outputs, log_probs=log_probs)
    tokens = call.replicated(tokens)
    return tokens if log_probs is None else (tokens, call.replicated(found))
