"""Describes PyTorch's tensors and streams to the native module."""

import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor

from .. import _devices
from .._native import Device

Array = tuple[int, str, Sequence[int], Sequence[int]]


def array(x: Tensor) -> Array:
    if x.numel() and not x.data_ptr():
        raise NotImplementedError(f"tilefold cannot reach the memory of a {type(x).__name__}")
    return x.data_ptr(), str(x.dtype).removeprefix("torch."), x.shape, x.stride()


@functools.cache
def _allocator(device: torch.device) -> Callable[[int], Tensor]:
    return lambda size: torch.empty(size, dtype=torch.uint8, device=device)


def _stream(device: torch.device) -> Device:
    # PyTorch's builds for ROCm call their GPUs "cuda" too.
    vendor = "cuda" if torch.version.hip is None else "hip"
    stream = torch.cuda.current_stream(device).cuda_stream
    return _devices.gpu(vendor, device.index, stream, _allocator(device))


def _tensors(arguments: Iterable[object]) -> Iterator[Tensor]:
    for each in arguments:
        if isinstance(each, Tensor):
            yield each
        elif isinstance(each, tuple):
            yield from _tensors(each)


def _described(argument: object) -> object:
    if isinstance(argument, tuple):
        return tuple(map(_described, argument))
    return array(argument) if isinstance(argument, Tensor) else argument


def common_device(*arguments: object) -> torch.device:
    """The device of the tensors among `arguments`, and in their tuples."""
    first, *others = (each.device for each in _tensors(arguments))
    for other in others:
        if other != first:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but found {first} and {other}"
            )
    return first


def has_values(x: Tensor) -> bool:
    return not (x.is_meta or isinstance(x, FakeTensor))


def as_matrix(x: Tensor) -> Tensor:
    """`x` as rows that are contiguous and one stride apart. It is copied only if they are not."""
    matrix = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return matrix if matrix.stride(1) == 1 else matrix.contiguous()


def launch(function: Callable[..., None], *arguments: Any) -> None:
    """Calls a function of the native module, on the device of the tensors among `arguments`.

    It does nothing for tensors that have only a shape. So an operator that allocates its outputs and
    launches is its own fake.
    """
    device = common_device(*arguments)
    if not has_values(next(_tensors(arguments))):
        return
    described = map(_described, arguments)
    if device.type == "cpu":
        function(_devices.on_cpu(checks=os.environ.get("TILEFOLD_STRICT") == "1"), *described)
    elif device.type == "cuda":
        # A launch leaves its GPU as the thread's current one, which PyTorch would take for its own.
        with torch.cuda.device(device):
            function(_stream(device), *described)
    else:
        raise NotImplementedError(f"tilefold runs on cpu and cuda tensors, not on {device.type}")
