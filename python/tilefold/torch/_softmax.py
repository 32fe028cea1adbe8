"""Softmax and its logarithm."""

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, check, check_dtype, is_widened, one_dim
from ._launch import launch
from ._operator import Saved, gradient, operator, the_output
from ._reduce import sum as sum_of


def _rows(name: str, x: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    launch(_native.normalize, name, x, (None, None, 0.0), y)
    return y


@operator("softmax")
def _softmax(x: Tensor) -> Tensor:
    return _rows("softmax", x)


@operator("log_softmax")
def _log_softmax(x: Tensor) -> Tensor:
    return _rows("log_softmax", x)


@gradient(_softmax, the_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (y,) = saved.tensors
    return y * (grad - sum_of(grad * y, -1, True))


@gradient(_log_softmax, the_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    (y,) = saved.tensors
    return grad - y.exp() * sum_of(grad, -1, True)


def _along(name: str, x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    check(name, x)
    dtype = dtype or (torch.float32 if is_widened(name, x) else x.dtype)
    check_dtype(name, dtype, FLOATS)
    x, dim, rows = x.to(dtype), one_dim(x, dim), _softmax if name == "softmax" else _log_softmax
    if x.dim() == 0:
        return rows(x.unsqueeze(0)).squeeze(0)
    if dim == x.dim() - 1:
        return rows(x)
    return rows(x.movedim(dim, -1)).movedim(-1, dim).contiguous()


def softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.softmax`."""
    return _along("softmax", input, dim, dtype)


def log_softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.log_softmax`."""
    return _along("log_softmax", input, dim, dtype)
