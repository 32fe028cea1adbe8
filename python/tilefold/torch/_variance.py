"""Variances and standard deviations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, Dims, check, compute_dtype, reduced_dims
from ._launch import launch
from ._operator import Saved, gradient, operator
from ._reduce import count_of, mean, ratio, reduce, reduced_shape, spread


def corrected(variance: Tensor, count: int, correction: float, root: bool) -> Tensor:
    """The variance or its `root`, from the population variance of `count` elements."""
    variance = variance * ratio(count, count - correction)
    # From float64 it rounds correctly, even where PyTorch's square root does not.
    return variance.double().sqrt().to(variance.dtype) if root else variance


def _moments(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
    """Along a last dim, each mean and population variance."""
    pairs = x.new_empty([*reduced_shape(x.shape, dims, keepdim), 2], dtype=compute_dtype(x))
    launch(_native.reduce, "var_mean", False, x, dims, pairs.view(-1))
    return pairs


@operator("var")
def _var(
    x: Tensor, dims: Sequence[int], keepdim: bool, correction: float, root: bool, reproducible: bool
) -> Tensor:
    if reproducible:
        variance = reduce("var", x.to(compute_dtype(x)), dims, keepdim, compute_dtype(x), True)
    else:
        variance = _moments(x, dims, keepdim).select(-1, 1)
    return corrected(variance, count_of(x.shape, dims), correction, root).to(x.dtype)


@operator("var_mean")
def _var_mean(
    x: Tensor, dims: Sequence[int], keepdim: bool, correction: float, root: bool
) -> tuple[Tensor, Tensor]:
    average, variance = _moments(x, dims, keepdim).unbind(-1)
    return (
        corrected(variance, count_of(x.shape, dims), correction, root).to(x.dtype),
        average.to(x.dtype, memory_format=torch.contiguous_format, copy=True),
    )


def _through_the_variance(saved: Saved, grad: Tensor, reproducible: bool) -> Tensor:
    (x, result), (dims, _, correction, root, *_) = saved.tensors, saved.options
    x, grad = x.to(compute_dtype(x)), grad.to(compute_dtype(x))
    if root:
        is_flat = result == 0
        grad = (grad * 0.5 / result.masked_fill(is_flat, 1)).masked_fill(is_flat, 0)
    slope = spread(saved, grad * ratio(2, count_of(x.shape, dims) - correction))
    return slope * (x - mean(x, dims, True, reproducible=reproducible))


@gradient(_var, lambda arguments, output: (arguments[0], output if arguments[4] else None))
def _(saved: Saved, grad: Tensor) -> Tensor:
    return _through_the_variance(saved, grad, saved.options[-1])


@gradient(
    _var_mean, lambda arguments, outputs: (arguments[0], outputs[0] if arguments[4] else None)
)
def _(saved: Saved, grad: Tensor | None, grad_of_mean: Tensor | None) -> Tensor | None:
    found = None if grad is None else _through_the_variance(saved, grad, False)
    if grad_of_mean is None:
        return found
    even = spread(saved, grad_of_mean * ratio(1, count_of(saved.shape, saved.options[0])))
    return even if found is None else found + even


def _options(
    name: str, x: Tensor, dim: Dims, unbiased: bool | None, keepdim: bool, correction: float | None
) -> tuple[list[int], bool, float, bool]:
    """The dims, `keepdim`, the correction, and whether to take the root."""
    check(name, x, FLOATS)
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError(f"{name}() takes `unbiased` or `correction`, not both")
    if correction is None:
        correction = 1 if unbiased is None or unbiased else 0
    return reduced_dims(x, dim), keepdim, correction, name.startswith("std")


def _with_mean(
    x: Tensor, options: tuple[list[int], bool, float, bool], reproducible: bool
) -> tuple[Tensor, Tensor]:
    if reproducible:
        return _var(x, *options, True), mean(x, *options[:2], reproducible=True)
    return _var_mean(x, *options)


def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.var`."""
    options = _options("var", input, dim, unbiased, keepdim, correction)
    return _var(input, *options, reproducible)


def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.std`."""
    options = _options("std", input, dim, unbiased, keepdim, correction)
    return _var(input, *options, reproducible)


def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    reproducible: bool = False,
) -> tuple[Tensor, Tensor]:
    """As `torch.var_mean`."""
    options = _options("var_mean", input, dim, unbiased, keepdim, correction)
    return _with_mean(input, options, reproducible)


def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    reproducible: bool = False,
) -> tuple[Tensor, Tensor]:
    """As `torch.std_mean`."""
    options = _options("std_mean", input, dim, unbiased, keepdim, correction)
    return _with_mean(input, options, reproducible)
