"""Sums, products and statistics over dims."""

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
    is_widened,
    one_dim,
    reduced_dims,
    result_dtype,
    summands,
)
from ._launch import launch
from ._operator import Saved, gradient, input_and_output, nothing, operator, the_input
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


def reduce(name: str, x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype) -> Tensor:
    y = x.new_empty(reduced_shape(x.shape, dims, keepdim), dtype=dtype)
    launch(_native.reduce, name, x, dims, y.view(-1))
    return y


def spread(saved: Saved, y: Tensor) -> Tensor:
    """Repeats a result over the input's shape. The call's first option is its dims."""
    return y.reshape(reduced_shape(saved.shape, saved.options[0], True)).expand(saved.shape)


def _count(shape: Sequence[int], dims: Sequence[int]) -> int:
    return math.prod(shape[dim] for dim in dims)


def _ratio(above: float, below: float) -> float:
    """A factor to multiply by. PyTorch's GPUs and CPUs round a division by a number differently."""
    return above / below if below > 0 else math.inf


@operator("sum")
def _sum(x: Tensor, dims: Sequence[int], keepdim: bool, dtype: torch.dtype) -> Tensor:
    return reduce("sum", x, dims, keepdim, dtype)


@gradient(_sum, nothing)
def _(saved: Saved, grad: Tensor) -> Tensor:
    return spread(saved, grad)


def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.sum`."""
    check("sum", input)
    dims, dtype = reduced_dims(input, dim), result_dtype("sum", input, dtype)
    is_widening = input.dtype in HALVES and dtype == torch.float32
    x = input if is_widening else summands(input, dtype)
    return _sum(x, dims, keepdim, dtype if dtype.is_floating_point else torch.int64).to(dtype)


@operator("prod")
def _prod(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return reduce("prod", x, dims, keepdim, x.dtype)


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
def _mean(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return reduce("mean", x, dims, keepdim, x.dtype)


@gradient(_mean, nothing)
def _(saved: Saved, grad: Tensor) -> Tensor:
    return spread(saved, grad * _ratio(1, _count(saved.shape, saved.options[0])))


def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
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
    return _mean(input.to(dtype), reduced_dims(input, dim), keepdim)


@operator("logsumexp")
def _logsumexp(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    return reduce("logsumexp", x, dims, keepdim, x.dtype)


@gradient(_logsumexp, input_and_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    x, y = saved.tensors
    return spread(saved, grad) * (x - spread(saved, y)).exp()


def logsumexp(input: Tensor, dim: int | Sequence[int], keepdim: bool = False) -> Tensor:
    """As `torch.logsumexp`."""
    check("logsumexp", input)
    x = input.float() if is_widened("logsumexp", input) else input
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    return _logsumexp(x, reduced_dims(x, dim), keepdim)


@operator("var_mean")
def _var_mean(
    x: Tensor, dims: Sequence[int], keepdim: bool, correction: float, root: bool
) -> tuple[Tensor, Tensor]:
    """With `root`, the first result is the standard deviation."""
    pairs = x.new_empty([*reduced_shape(x.shape, dims, keepdim), 2], dtype=compute_dtype(x))
    launch(_native.reduce, "var_mean", x, dims, pairs.view(-1))
    count = _count(x.shape, dims)
    variance = pairs[..., 1] * _ratio(count, count - correction)
    average = pairs[..., 0].to(x.dtype, memory_format=torch.contiguous_format, copy=True)
    return (variance.sqrt() if root else variance).to(x.dtype), average


@gradient(_var_mean, lambda arguments, outputs: (arguments[0], *outputs))
def _(saved: Saved, grad: Tensor, grad_of_mean: Tensor) -> Tensor:
    (x, result, average), (dims, _, correction, root) = saved.tensors, saved.options
    count, grad = _count(x.shape, dims), grad.to(compute_dtype(x))
    if root:
        is_flat = result == 0
        grad = (grad / (2 * result.masked_fill(is_flat, 1))).masked_fill(is_flat, 0)
    slope = spread(saved, grad * _ratio(2, count - correction))
    return slope * (x - spread(saved, average)) + spread(saved, grad_of_mean * _ratio(1, count))


def _statistics(
    name: str,
    x: Tensor,
    dim: Dims,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> tuple[Tensor, Tensor]:
    check(name, x, FLOATS)
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name}() takes `unbiased` or `correction`, not both")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    return _var_mean(x, reduced_dims(x, dim), keepdim, correction, name.startswith("std"))


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.var`."""
    return _statistics("var", input, dim, unbiased, keepdim, correction)[0]


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.std`."""
    return _statistics("std", input, dim, unbiased, keepdim, correction)[0]


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """As `torch.var_mean`."""
    return _statistics("var_mean", input, dim, unbiased, keepdim, correction)


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """As `torch.std_mean`."""
    return _statistics("std_mean", input, dim, unbiased, keepdim, correction)
