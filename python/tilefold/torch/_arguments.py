"""Checks arguments as PyTorch does, and applies its rules for dtypes."""

import operator
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

Dims = int | Sequence[int] | None

MOST_DIMS = 16
HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32, torch.float64)
# These have no kernels of their own.
NARROW = (torch.uint8, torch.int8, torch.int16)
NUMBERS = (*FLOATS, *NARROW, torch.int32, torch.int64)
ANY = (*NUMBERS, torch.bool)

# What autocast runs in float32 on each kind of device.
_IN_FLOAT32 = {
    "cpu": ("cross_entropy", "prod"),
    "cuda": (
        *("cross_entropy", "cumprod", "cumsum", "layer_norm", "log_softmax", "logsumexp"),
        *("prod", "rms_norm", "softmax", "sum"),
    ),
}


def check_dtype(name: str, dtype: torch.dtype, supported: Sequence[torch.dtype]) -> None:
    if dtype not in supported:
        raise NotImplementedError(f"tilefold's {name}() is not implemented for {dtype}")


def check(name: str, x: Tensor, supported: Sequence[torch.dtype] = ANY) -> None:
    """Refuses a tensor that the operation `name` cannot take."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}() takes a Tensor, not {type(x).__name__}")
    check_dtype(name, x.dtype, supported)
    if x.layout != torch.strided or x.is_nested:
        raise NotImplementedError(f"tilefold's {name}() takes no sparse or nested tensor")
    if x.dim() > MOST_DIMS:
        raise RuntimeError(f"{name}(): only tensors with up to {MOST_DIMS} dims are supported")
    # A custom operator would silently drop the tangent.
    if forward_ad.unpack_dual(x).tangent is not None:
        raise NotImplementedError(f"tilefold's {name}() has no forward-mode derivative")


def one_dim(x: Tensor, dim: int) -> int:
    """`dim`, counted from the front. A tensor of no dims counts as having one."""
    dim, rank = operator.index(dim), max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-rank}, {rank - 1}], but got {dim})"
        )
    return dim % rank


def listed(dim: Dims) -> list[int]:
    if dim is None:
        return []
    return list(dim) if isinstance(dim, Sequence) else [dim]


def reduced_dims(x: Tensor, dim: Dims) -> list[int]:
    """The dims that `dim` names, in order. None or an empty list names all."""
    dims = [one_dim(x, each) for each in listed(dim)]
    for place, each in enumerate(dims):
        if each in dims[:place]:
            raise RuntimeError(f"dim {each} appears multiple times in the list of dims")
    return [each for each in range(x.dim()) if not dims or each in dims]


def is_widened(name: str, x: Tensor) -> bool:
    """Whether autocast has the operation `name` on `x` give float32."""
    kind = x.device.type
    return (
        x.dtype in HALVES and name in _IN_FLOAT32.get(kind, ()) and torch.is_autocast_enabled(kind)
    )


def result_dtype(name: str, x: Tensor, dtype: torch.dtype | None) -> torch.dtype:
    """That of a sum or a product."""
    if dtype is not None:
        check_dtype(name, dtype, ANY)
        return dtype
    if is_widened(name, x):
        return torch.float32
    return x.dtype if x.is_floating_point() else torch.int64


def summands(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` in a type that a kernel adds up to `dtype`, or to an int64 that wraps round to it."""
    if x.is_floating_point() or dtype != torch.int64:
        x = x.to(dtype)
    return x.int() if x.dtype in NARROW else x


def factors(x: Tensor, dtype: torch.dtype) -> Tensor:
    """The same for a product."""
    x = x.to(dtype)
    return x if x.is_floating_point() else x.long()


def comparable(x: Tensor) -> Tensor:
    """`x` in a type that a kernel compares."""
    return x.int() if x.dtype in (*NARROW, torch.bool) else x


def compute_dtype(x: Tensor) -> torch.dtype:
    """The type that kernels compute in, for floats."""
    return torch.float64 if x.dtype == torch.float64 else torch.float32
