"""Calls of Liger-Kernel's own launchers, which choose its kernels, grids, block sizes and warps.

The GPU kit makes them on PyTorch's tensors, and the scoreboard on stand-ins.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any
from unittest import mock

EPSILON = 1e-5
SMOOTHING = {"cross_entropy": 0.0, "smoothed_cross_entropy": 0.1}
IGNORED = -100
# Its softmax refuses a longer row.
LONGEST_SOFTMAX = 65536

Tensors = tuple[Any, ...]


def module(name: str) -> ModuleType:
    return importlib.import_module(f"liger_kernel.ops.{name}")


def settings(x: Any) -> tuple[int, int]:
    """The block size and the warps that the forward pass hands on to the backward one."""
    block_size, warps = module("utils").calculate_settings(x.shape[1])
    return block_size, warps


def softmax_backward(y: Any, dy: Any) -> Tensors:
    return (module("softmax")._softmax_backward(dy, y, *settings(y), False),)


def rms_norm_backward(x: Any, dy: Any, weight: Any, rstd: Any) -> Tensors:
    """In place, which is its default. Otherwise it would first clear the gradient."""
    norm = module("rms_norm")
    # Gemma's casting mode rounds only the results, as tilefold does.
    mode = norm._str_to_casting_mode["gemma"]
    return tuple(norm.rms_norm_backward(dy, x, weight, rstd, 0.0, mode, *settings(x), True, None))


def layer_norm_backward(x: Any, dy: Any, weight: Any, rstd: Any, mean: Any) -> Tensors:
    # Of the bias it needs only the type.
    return tuple(module("layer_norm").layer_norm_backward(dy, x, weight, weight, mean, rstd))


def add_rms_norm(x: Any, residual: Any, weight: Any) -> Tensors:
    forward = module("fused_add_rms_norm").fused_add_rms_norm_forward
    return tuple(forward(x, residual, weight, EPSILON, 0.0, "gemma")[:3])


def cross_entropy(smoothing: float, x: Any, labels: Any) -> None:
    """Replaces `x`, which must require a gradient, by that of the mean loss."""
    forward = module("cross_entropy").cross_entropy_forward
    forward(x, labels, None, IGNORED, 0.0, smoothing, "mean", None, False)


CALLS: dict[str, Callable[..., Tensors]] = {
    "softmax_backward": softmax_backward,
    "rms_norm_backward": rms_norm_backward,
    "layer_norm_backward": layer_norm_backward,
    "add_rms_norm": add_rms_norm,
}


def has(op: str, cols: int) -> bool:
    return cols <= LONGEST_SOFTMAX if op == "softmax_backward" else op in CALLS | SMOOTHING


@dataclass(frozen=True)
class Asked:
    """A launch that a launcher asked for."""

    kernel: Any
    blocks: int
    warps: int
    arguments: dict[str, Any]


def intercepted(kernel_type: type, call: Callable[[], Any]) -> tuple[Asked, Any]:
    """The one launch that `call` makes, which does not take place, and what it returns."""
    launches = []

    def run(kernel: Any, *given: Any, grid: tuple[int], num_warps: int, **named: Any) -> None:
        arguments = dict(zip(kernel.arg_names, given, strict=False))
        arguments |= {name: value for name, value in named.items() if name in kernel.arg_names}
        launches.append(Asked(kernel, grid[0], num_warps, arguments))

    with mock.patch.object(kernel_type, "run", run):
        result = call()
    (launch,) = launches
    return launch, result
