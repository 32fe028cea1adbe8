"""The greatest and the least, and where they are. No order of combining changes their bits."""

from collections.abc import Callable, Sequence
from typing import overload

import torch
from torch import Tensor

from ._arguments import NUMBERS, Dims, check, comparable, listed, one_dim, reduced_dims
from ._operator import Saved, gradient, input_and_output, operator
from ._reduce import reduce, spread
from ._reduce import sum as sum_of


def _define(
    name: str, dtype: torch.dtype | None = None
) -> Callable[[Tensor, Sequence[int], bool], Tensor]:
    @operator(name)
    def reduction(x: Tensor, dims: Sequence[int], keepdim: bool) -> Tensor:
        return reduce(name, x, dims, keepdim, dtype or x.dtype, False)

    return reduction


_amax, _amin = _define("amax"), _define("amin")
_argmax, _argmin = _define("argmax", torch.int64), _define("argmin", torch.int64)
_any, _all = _define("any"), _define("all")


@gradient(_amax, input_and_output)
@gradient(_amin, input_and_output)
def _(saved: Saved, grad: Tensor) -> Tensor:
    x, y = saved.tensors
    is_extreme = (x == spread(saved, y)) | x.isnan()
    return spread(saved, grad / sum_of(is_extreme, *saved.options)) * is_extreme


def _occupied_dims(name: str, x: Tensor, dim: Dims) -> list[int]:
    """The dims to reduce, none of which may be empty."""
    dims = reduced_dims(x, dim)
    if not listed(dim) and x.numel() == 0:
        kind = IndexError if name.startswith("arg") else RuntimeError
        raise kind(f"{name}(): Expected reduction dim to be specified for input.numel() == 0")
    for each in dims:
        if x.shape[each] == 0:
            raise IndexError(f"{name}(): Expected reduction dim {each} to have non-zero size")
    return dims


def _extreme(name: str, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    check(name, x)
    dims, is_greatest = _occupied_dims(name, x, dim), name.endswith("max")
    if x.dtype == torch.bool:
        return (_any if is_greatest else _all)(x, dims, keepdim)
    return (_amax if is_greatest else _amin)(comparable(x), dims, keepdim).to(x.dtype)


def _index(name: str, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    dims = _occupied_dims(name, x, None if dim is None else one_dim(x, dim))
    return (_argmax if name.endswith("max") else _argmin)(comparable(x.detach()), dims, keepdim)


def _extreme_and_index(name: str, x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    check(name, x)
    if isinstance(dim, Tensor):
        raise NotImplementedError(f"tilefold has no {name}() of two tensors; use torch.{name}imum")
    indices = _index(name, x, dim, True)
    values = x.gather(dim, indices)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def _truth(name: str, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    check(name, x)
    # Here alone, an empty list names no dim.
    dims = reduced_dims(x, dim) if dim is None or listed(dim) else []
    found = (_any if name == "any" else _all)(x.bool(), dims, keepdim)
    return found.byte() if x.dtype == torch.uint8 else found


def amax(
    input: Tensor, dim: Dims = (), keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.amax`. It is always reproducible."""
    return _extreme("amax", input, dim, keepdim)


def argmax(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.argmax`. It is always reproducible."""
    check("argmax", input, NUMBERS)
    return _index("argmax", input, dim, keepdim)


@overload
def max(input: Tensor, *, reproducible: bool = False) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: int, keepdim: bool = False, *, reproducible: bool = False
) -> torch.return_types.max: ...
def max(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor | torch.return_types.max:
    """As `torch.max` of one tensor. It is always reproducible."""
    if dim is None:
        return _extreme("max", input, None, keepdim)
    return torch.return_types.max(_extreme_and_index("max", input, dim, keepdim))


def amin(
    input: Tensor, dim: Dims = (), keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.amin`. It is always reproducible."""
    return _extreme("amin", input, dim, keepdim)


def argmin(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.argmin`. It is always reproducible."""
    check("argmin", input, NUMBERS)
    return _index("argmin", input, dim, keepdim)


@overload
def min(input: Tensor, *, reproducible: bool = False) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: int, keepdim: bool = False, *, reproducible: bool = False
) -> torch.return_types.min: ...
def min(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor | torch.return_types.min:
    """As `torch.min` of one tensor. It is always reproducible."""
    if dim is None:
        return _extreme("min", input, None, keepdim)
    return torch.return_types.min(_extreme_and_index("min", input, dim, keepdim))


def any(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.any`. It is always reproducible."""
    return _truth("any", input, dim, keepdim)


def all(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, reproducible: bool = False
) -> Tensor:
    """As `torch.all`. It is always reproducible."""
    return _truth("all", input, dim, keepdim)
