"""Sums, products and means over dims."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from ._arguments import (
    FLOATS,
    HALVES,
    Dims,
    check,
    check_dtype,
    compute_dtype,
    factors,
    one_dim,
    reduced_dims,
    result_dtype,
    summands,
)
from ._launch import launch
from ._operator import Saved, gradient, nothing, operator, the_input
from ._scan import cumprod

# As PyTorch's messages call them.
_SCALAR_TYPES = {
    torch.bool: "Bool",
    torch.uint8: "Byte",
    torch.int8: "Char",
    torch.int16: "Short",
    torch.int32: "Int",
    torch.int64: "Long",
}


def reduced_shape(shape: Sequence[int], dims: Sequence[int], keepdim: bool) -> list[int]:
    kept = [1 if dim in dims else size for dim, size in enumerate(shape)]
    return [size for dim, size in enumerate(kept) if keepdim or dim not in dims]


def reduce(
    name: str, x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype, reproducible: bool
) -> Tensor:
    y = x.new_empty(reduced_shape(x.shape, dims, keepdim), dtype=dtype)
    launch(_native.reduce, name, reproducible, x, dims, y.view(-1))
    return y


def spread(saved: Saved, y: Tensor) -> Tensor:
    """Repeats a result over the input's shape. The call's first option is its dims."""
    return y.reshape(reduced_shape(saved.shape, saved.options[0], True)).expand(saved.shape)


def count_of(shape: Sequence[int], dims: Sequence[int]) -> int:
    return math.prod(shape[dim] for dim in dims)


def ratio(above: float, below: float) -> float:
    """A factor to multiply by. PyTorch's GPUs and CPUs round a division by a number differently."""
    return above / below if below > 0 else math.inf


@operator("sum")
def _sum(
    x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype, reproducible: bool
) -> Tensor:
    return reduce("sum", x, dims, keepdim, dtype, reproducible)


@gradient(_sum, nothing)
def _(saved: Saved, grad: Tensor) -> Tensor:
    return spread(saved, grad)


def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.sum`."""
    check("sum", input)
    dims, dtype = reduced_dims(input, dim), result_dtype("sum", input, dtype)
    if not dtype.is_floating_point:
        return _sum(summands(input, dtype), dims, keepdim, torch.int64, False).to(dtype)
    kernel_widens = input.dtype in HALVES and dtype == torch.float32 and not reproducible
    return _sum(input if kernel_widens else input.to(dtype), dims, keepdim, dtype, reproducible)


@operator("prod")
def _prod(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return reduce("prod", x, dims, keepdim, x.dtype, False)


@gradient(_prod, the_input)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (x,), (dims, _) = saved.tensors, saved.options
    lines, dim = (x, dims[0]) if len(dims) == 1 else (x.flatten(), 0)

    # The product of the others is that of those before times that of those after, also with zeros.
    def before(lines: Tensor) -> Tensor:
        ones = lines.new_ones(reduced_shape(lines.shape, [dim], True))
        return cumprod(torch.cat([ones, lines], dim), dim).narrow(dim, 0, lines.shape[dim])

    lines = lines.to(compute_dtype(x))
    others = before(lines) * before(lines.flip(dim)).flip(dim)
    return spread(saved, grad) * others.reshape(x.shape)


def prod(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.prod`."""
    check("prod", input)
    dims = reduced_dims(input, None if dim is None else one_dim(input, dim))
    dtype = result_dtype("prod", input, dtype)
    return _prod(factors(input, dtype), dims, keepdim).to(dtype)


@operator("mean")
def _mean(x: Tensor, dims: Sequence[int], keepdim: bool, reproducible: bool) -> Tensor:
    return reduce("mean", x, dims, keepdim, x.dtype, reproducible)


@gradient(_mean, nothing)
def _(saved: Saved, grad: Tensor) -> Tensor:
    return spread(saved, grad * ratio(1, count_of(saved.shape, saved.options[0])))


def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.mean`."""
    check("mean", input)
    source, dtype = ("Input", input.dtype) if dtype is None else ("Optional", dtype)
    if dtype in _SCALAR_TYPES:
        raise RuntimeError(
            f"mean(): could not infer output dtype. {source} dtype must be either a floating point "
            f"or complex dtype. Got: {_SCALAR_TYPES[dtype]}"
        )
    check_dtype("mean", dtype, FLOATS)
    return _mean(input.to(dtype), reduced_dims(input, dim), keepdim, reproducible)
