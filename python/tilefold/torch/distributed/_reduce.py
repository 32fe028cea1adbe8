"""Sums and variances."""

import torch
from torch import Tensor
from torch.distributed.tensor import Partial

from ... import _native
from .._arguments import FLOATS, check_dtype, compute_dtype, result_dtype
from .._reduce import ratio, reduced_shape
from .._variance import corrected
from ._call import Call, calling, eager, is_tracked, with_gradient
from ._transport import Group


def reduce(call: Call, name: str, x: Tensor, dim: int, keepdim: bool, **terms: object) -> Tensor:
    dtype = torch.int64 if name == "argmax" else x.dtype
    y = x.new_empty(reduced_shape(x.shape, [dim], keepdim), dtype=dtype)
    call.launch(_native.reduce, name, True, x, [dim], y.view(-1), keepdim=keepdim, **terms)
    return y


def mean_for_backward(name: str, x: Tensor, dim: int, group: Group) -> Tensor:
    """It keeps the dim."""
    with calling(f"{name}_backward", x, group) as call:
        return reduce(call, "mean", x, dim, True)


@eager
def sum(
    shard: Tensor,
    dim: int,
    group: Group = None,
    *,
    keepdim: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.sum` of floats. Every rank gets the result."""
    with calling("sum", shard, group) as call:
        x, dim = call.shard(dim)
        dtype = result_dtype("sum", x, dtype)
        check_dtype("sum", dtype, FLOATS)
        x = x.to(dtype)
        y = reduce(call, "sum", x, dim, keepdim)
    shape, kept = x.shape, reduced_shape(x.shape, [dim], True)
    return call.replicated(with_gradient(y, [x], lambda grad: [grad.reshape(kept).expand(shape)]))


@eager
def var(
    shard: Tensor, dim: int, group: Group = None, *, keepdim: bool = False, correction: float = 1
) -> Tensor:
    """As `torch.var`. Every rank gets the result."""
    with calling("var", shard, group) as call:
        x, dim = call.shard(dim)
        terms = {"correction": float(correction), "grad": is_tracked(x)}
        variance = reduce(call, "var", x.to(compute_dtype(x)), dim, keepdim, **terms)
    group, count = call.group, call.length

    def formula(grad: Tensor, x: Tensor) -> list[Tensor]:
        x = x.to(compute_dtype(x))
        mean = mean_for_backward("var", x, dim, group)
        return [grad.to(x.dtype).reshape(mean.shape) * ratio(2, count - correction) * (x - mean)]

    y = corrected(variance, count, correction, False).to(x.dtype)
    return call.replicated(with_gradient(y, [x], formula, x))


@eager
def sum_across(tensor: Tensor, group: Group = None) -> Tensor:
    """The sum of one `tensor` from each rank, element by element, or of a `Partial` DTensor.

    Every rank gets the bits of the reproducible sum of those tensors, stacked. Unlike `all_reduce`, it
    gives a new tensor.
    """
    with calling("sum_across", tensor, group) as call:
        x = call.local(Partial())
        y = x.new_empty(x.shape)
        call.launch(_native.sum_across, x, y)
    return call.replicated(with_gradient(y, [x], lambda grad: [grad]))
