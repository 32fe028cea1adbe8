"""Running totals."""

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, check, compute_dtype, factors, one_dim, result_dtype, summands
from ._launch import launch
from ._operator import Saved, gradient, input_and_output, is_differentiated_again, nothing, operator


def _running(name: str, x: Tensor, dim: int) -> Tensor:
    y = x.new_empty(x.shape, dtype=x.dtype if x.is_floating_point() else torch.int64)
    launch(_native.cumulative, name, torch.atleast_1d(x), dim, y.view(-1))
    return y


@operator("cumsum")
def _cumsum(x: Tensor, dim: int) -> Tensor:
    return _running("cumsum", x, dim)


@operator("cumprod")
def _cumprod(x: Tensor, dim: int) -> Tensor:
    return _running("cumprod", x, dim)


@operator("logcumsumexp")
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    return _running("logcumsumexp", x, dim)


def _sums_from_the_end(x: Tensor, dim: int) -> Tensor:
    return _cumsum(x.flip(dim), dim).flip(dim)


@gradient(_cumsum, nothing)
def _(saved: Saved, grad: Tensor) -> Tensor:
    return _sums_from_the_end(grad, *saved.options)


@gradient(_cumprod, input_and_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (x, y), (dim,) = saved.tensors, saved.options
    grad, is_zero = grad.to(compute_dtype(x)), x == 0
    found = _sums_from_the_end(grad * y, dim) / x.masked_fill(is_zero, 1)
    # A zero cannot be divided out, so its products are taken without it. Only a line's first zero
    # has a gradient, and only its first two have second derivatives.
    zeros = _cumsum(is_zero, dim)
    for place in (1, 2) if is_differentiated_again() else (1,):
        is_this = is_zero & (zeros == place)
        without = _cumprod(x.masked_fill(is_this, 1), dim)
        found = torch.where(is_this, _sums_from_the_end(grad * without, dim), found)
    return found


@gradient(_logcumsumexp, input_and_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (x, y), (dim,) = saved.tensors, saved.options

    # The sum of `grad[j] * exp(x[i] - y[j])` over `j >= i`, in logarithms so that nothing overflows.
    def of_positive(grad: Tensor) -> Tensor:
        is_other = grad <= 0
        terms = grad.masked_fill(is_other, 1).log() - y
        terms = terms.masked_fill(is_other, torch.finfo(terms.dtype).min)
        return (_logcumsumexp(terms.flip(dim), dim).flip(dim) + x).exp()

    grad = grad.to(compute_dtype(x))
    return of_positive(grad) - of_positive(-grad)


def cumsum(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.cumsum`."""
    check("cumsum", input)
    dtype = result_dtype("cumsum", input, dtype)
    return _cumsum(summands(input, dtype), one_dim(input, dim)).to(dtype)


def cumprod(input: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.cumprod`."""
    check("cumprod", input)
    dtype = result_dtype("cumprod", input, dtype)
    return _cumprod(factors(input, dtype), one_dim(input, dim)).to(dtype)


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """As `torch.logcumsumexp`."""
    check("logcumsumexp", input, FLOATS)
    return _logcumsumexp(input, one_dim(input, dim))
