"""The launches that Liger-Kernel makes on an H100 or an MI300X, from its installed package.

Its launchers run on a stand-in for PyTorch, whose tensors have no memory. A method that they lack
raises, so no work on a tensor goes unnoticed.
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import liger_calls
import triton
import triton_ops
from plans import BYTES, Array, Case, Launch
from triton_plans import launch

PROCESSORS = {"sm_90": 132, "gfx942": 304}
# It divides both of those.
SUMMED_AT_ONCE = 4


@dataclass(eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: str
    # Until it is known which output it is, or if it is none.
    name: str = ""
    sum_of: "Tensor | None" = None
    device = SimpleNamespace(type="cuda")
    requires_grad = True

    def view(self, *_shape: int) -> "Tensor":
        """Liger only flattens the leading axes, and these have one."""
        return self

    contiguous = view

    def stride(self, axis: int) -> int:
        return math.prod(self.shape[axis % len(self.shape) + 1 :])

    def element_size(self) -> int:
        return BYTES[self.dtype]

    def sum(self, dim: int) -> "Tensor":
        return Tensor(self.shape[1:], self.dtype, sum_of=self)

    def to(self, dtype: str) -> "Tensor":
        return replace(self, dtype=dtype)

    def array(self, scratch_name: str) -> Array:
        return Array(self.name or scratch_name, self.dtype, math.prod(self.shape))


class Labels(Tensor):
    """All are in range. Liger checks and counts them in PyTorch, which is not held against it."""

    def __ne__(self, _ignored: object) -> Any:
        return mock.Mock(**{"sum.return_value.item.return_value": self.shape[0]})

    def __mul__(self, _mask: object) -> Any:
        return mock.Mock(max=int, min=int)


def empty(shape: int | tuple[int, ...], dtype: str, device: object) -> Tensor:
    return Tensor((shape,) if isinstance(shape, int) else shape, dtype)


@cache
def stand_in(tools: Path) -> Any:
    """Makes Liger importable, and gives what it takes for PyTorch."""
    torch = mock.MagicMock(__version__="2.13", float32="f32", bfloat16="bf16")
    torch.empty = torch.zeros = empty
    torch.empty_like = lambda other: Tensor(other.shape, other.dtype)
    torch.device = lambda device: device
    torch.autograd.Function = object
    torch.cuda.get_device_capability.return_value = (9, 0)
    sys.modules["torch"] = torch
    # Their `__init__.py` would import every operation, and with them much more of PyTorch.
    for name in ("liger_kernel", "liger_kernel.ops"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(tools.joinpath("liger", *name.split(".")))]
    return torch


def as_jit_would(case: Case, asked: liger_calls.Asked) -> Launch:
    """Triton's JIT also takes a `None` and a 1 as constants."""
    given, constants = [], {}
    for parameter in asked.kernel.params:
        value = asked.arguments[parameter.name]
        if parameter.is_constexpr or value is None or (isinstance(value, int) and value == 1):
            constants[parameter.name] = value
        else:
            given.append(value.array(parameter.name) if isinstance(value, Tensor) else value)
    return launch(case, asked.kernel, (asked.blocks, 1), asked.warps, *given, **constants)


def column_sums(case: Case, partials: Tensor, output: Tensor) -> Launch:
    """In place of PyTorch's sum and its conversion, which are not to be had without a GPU."""
    (height, cols), width = partials.shape, min(case.length, 4 * case.lanes)
    arrays = partials.array(""), output.array("")
    sizes = {"cols": cols, "height": SUMMED_AT_ONCE, "width": width}
    return launch(case, triton_ops.column_sum, (cols // width, 1), 1, *arrays, height, **sizes)


def launches(tools: Path, inputs: list[Array], outputs: list[Array], case: Case) -> list[Launch]:
    torch = stand_in(tools)
    torch.version.hip = "7" if case.target.startswith("gfx") else None
    torch.cuda.get_device_properties().multi_processor_count = PROCESSORS[case.target]

    def tensor(of: Array) -> Tensor:
        is_matrix = of.name in ("x", "dy", "residual")
        kind = Labels if of.name == "labels" else Tensor
        return kind((case.outer, case.length) if is_matrix else (of.elements,), of.dtype, of.name)

    smoothing = liger_calls.SMOOTHING.get(case.op)
    call = liger_calls.CALLS.get(case.op) or partial(liger_calls.cross_entropy, smoothing or 0.0)
    tensors = [tensor(array) for array in inputs]
    asked, results = liger_calls.intercepted(triton.JITFunction, partial(call, *tensors))
    if smoothing is not None:
        asked.arguments["loss_ptr"].name = "scaled_losses"
        return [as_jit_would(case, asked)]
    sums = []
    for result, output in zip(results, outputs, strict=True):
        # A result in place keeps the input's name.
        result.name = result.name or output.name
        if result.sum_of:
            result.sum_of.name = f"partial_{output.name}"
            sums.append(column_sums(case, result.sum_of, result))
    return [as_jit_would(case, asked), *sums]
