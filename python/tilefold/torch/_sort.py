"""Sorts and top-k. Of equal elements the one with the lower index comes first, on every device."""

import torch
from torch import Tensor

from .. import _native
from ._arguments import NUMBERS, check, comparable, one_dim
from ._launch import launch
from ._operator import Saved, gradient, operator


def _ordered(x: Tensor, dim: int, descending: bool, first: int | None) -> tuple[Tensor, Tensor]:
    shape = [size if each != dim or first is None else first for each, size in enumerate(x.shape)]
    values, indices = x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)
    outputs = (values.view(-1), indices.view(-1))
    launch(_native.sort, torch.atleast_1d(x), dim, descending, first, outputs)
    return values, indices


@operator("sort")
def _sort(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    return _ordered(x, dim, descending, None)


@operator("topk")
def _topk(x: Tensor, dim: int, largest: bool, k: int) -> tuple[Tensor, Tensor]:
    return _ordered(x, dim, largest, k if x.dim() else 1)


@gradient(_sort, lambda arguments, outputs: (outputs[1],))
@gradient(_topk, lambda arguments, outputs: (outputs[1],))
def _(saved: Saved, grad: Tensor, grad_of_indices: None) -> Tensor:
    return grad.new_zeros(saved.shape).scatter(saved.options[0], saved.tensors[0], grad)


def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = False,
    *,
    reproducible: bool = False,
) -> torch.return_types.sort:
    """As `torch.sort`. It is always stable and reproducible."""
    check("sort", input)
    values, indices = _sort(comparable(input), one_dim(input, dim), descending)
    return torch.return_types.sort((values.to(input.dtype), indices))


def argsort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool = False,
    *,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.argsort`. It is always stable and reproducible."""
    check("argsort", input)
    return _sort(comparable(input.detach()), one_dim(input, dim), descending)[1]


def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    reproducible: bool = False,
) -> torch.return_types.topk:
    """As `torch.topk`. It is always sorted and reproducible."""
    check("topk", input, NUMBERS)
    dim = one_dim(input, dim)
    size = input.shape[dim] if input.dim() else 1
    if not 0 <= k <= size:
        raise RuntimeError(f"selected index k out of range: {k} of {size} elements")
    values, indices = _topk(comparable(input), dim, largest, k)
    return torch.return_types.topk((values.to(input.dtype), indices))
