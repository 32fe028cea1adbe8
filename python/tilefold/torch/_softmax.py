"""Softmax, its logarithm, and the logarithm of its denominator."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, check, check_dtype, is_widened, one_dim, reduced_dims
from ._launch import as_matrix, launch
from ._operator import (
    Saved,
    gradient,
    input_and_output,
    is_differentiated_again,
    operator,
    the_output,
)
from ._reduce import reduce, spread
from ._reduce import sum as sum_of


@operator("softmax")
def _softmax(x: Tensor, log: bool, reproducible: bool) -> Tensor:
    y = x.new_empty(x.shape)
    launch(_native.softmax, log, reproducible, x, y)
    return y


@operator("softmax_backward")
def _softmax_backward(grad: Tensor, y: Tensor, log: bool, reproducible: bool) -> Tensor:
    of_x = y.new_empty(y.shape)
    launch(_native.softmax_backward, log, reproducible, tuple(map(as_matrix, (y, grad, of_x))))
    return of_x


@gradient(_softmax, the_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (y,), (log, reproducible) = saved.tensors, saved.options
    if not is_differentiated_again():
        return _softmax_backward(grad, y, log, reproducible)
    if log:
        return grad - y.exp() * sum_of(grad, -1, True)
    return y * (grad - sum_of(grad * y, -1, True))


def _over(x: Tensor, dims: list[int], log: bool, reproducible: bool) -> Tensor:
    """Over any `dims` together. The kernels take only the last."""
    if not dims:
        return _softmax(x.unsqueeze(-1), log, reproducible).squeeze(-1)
    if dims == [x.dim() - 1]:
        return _softmax(x, log, reproducible)
    last = list(range(-len(dims), 0))
    moved = x.movedim(dims, last)
    rows = _softmax(moved.flatten(last[0]), log, reproducible)
    return rows.view(moved.shape).movedim(last, dims).contiguous()


def _along(name: str, x: Tensor, dim: int, dtype: torch.dtype | None, reproducible: bool) -> Tensor:
    check(name, x)
    dtype = dtype or (torch.float32 if is_widened(name, x) else x.dtype)
    check_dtype(name, dtype, FLOATS)
    return _over(x.to(dtype), reduced_dims(x, one_dim(x, dim)), name == "log_softmax", reproducible)


def softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, reproducible: bool = False
) -> Tensor:
    """As `torch.softmax`."""
    return _along("softmax", input, dim, dtype, reproducible)


def log_softmax(
    input: Tensor, dim: int, dtype: torch.dtype | None = None, *, reproducible: bool = False
) -> Tensor:
    """As `torch.log_softmax`."""
    return _along("log_softmax", input, dim, dtype, reproducible)


@operator("logsumexp")
def _logsumexp(x: Tensor, dims: Sequence[int], keepdim: bool, reproducible: bool) -> Tensor:
    return reduce("logsumexp", x, dims, keepdim, x.dtype, reproducible)


@gradient(_logsumexp, input_and_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (x, y), (dims, _, reproducible) = saved.tensors, saved.options
    # PyTorch's `exp` differs between devices.
    shares = _over(x, list(dims), False, True) if reproducible else (x - spread(saved, y)).exp()
    return spread(saved, grad) * shares


def logsumexp(
    input: Tensor, dim: int | Sequence[int], keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.logsumexp`."""
    check("logsumexp", input)
    x = input.float() if is_widened("logsumexp", input) else input
    x = x if x.is_floating_point() else x.to(torch.get_default_dtype())
    return _logsumexp(x, reduced_dims(x, dim), keepdim, reproducible)
