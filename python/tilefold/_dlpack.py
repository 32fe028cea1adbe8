"""Borrows arrays of any library by DLPack's protocol, on the right device and stream."""

import contextlib
import operator
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._errors import InvalidError

# By DLPack's device type. Pinned memory is the host's, and managed memory is the GPU's.
_VENDORS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
_VERSION = (1, 1)
_NO_WAIT = -1
_CUDA_DEFAULT_STREAM = 1


class Place(NamedTuple):
    vendor: str
    ordinal: int

    def __str__(self) -> str:
        return "cpu" if self.vendor == "cpu" else f"{self.vendor}:{self.ordinal}"


CPU = Place("cpu", 0)


def handle(stream: Any) -> int:
    """The driver's number for a stream of PyTorch, CuPy or `cuda.core`."""
    for attribute in ("cuda_stream", "ptr"):
        stream = getattr(stream, attribute, stream)
    if hasattr(stream, "__cuda_stream__"):
        _, stream = stream.__cuda_stream__()
    if isinstance(stream, bool) or not hasattr(stream, "__index__"):
        raise TypeError(f"`stream` must be a stream or its handle, not {type(stream).__name__}")
    if not 0 <= (number := operator.index(stream)) < 1 << 64:
        raise InvalidError(f"`stream` is {number}, which is the handle of no stream")
    return number


def _library(array: object, name: str, kind: str) -> Any:
    """The module `name`, if `array` is of its class `kind`. It imports nothing."""
    module = sys.modules.get(name)
    return module if isinstance(array, getattr(module, kind, ())) else None


class Borrowed:
    """An array that a launch is given. `label` names it in errors."""

    def __init__(self, label: str, array: Any, *, is_written: bool) -> None:
        if not (hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__")):
            raise TypeError(f"{label} must be an array with DLPack, not {type(array).__name__}")
        # JAX does not mark them as read-only, and may share one buffer among many.
        if is_written and _library(array, "jax", "Array"):
            raise InvalidError(f"{label} is written by the kernel, but JAX's arrays are immutable")
        self._label, self._array, self._is_written = label, array, is_written
        self._torch = _library(array, "torch", "Tensor")
        self._cupy = _library(array, "cupy", "ndarray")
        if self._torch:
            self._admit_tensor()
        with self._refusals():
            kind, ordinal = array.__dlpack_device__()
        if kind not in _VENDORS:
            raise InvalidError(
                f"{label} is on DLPack's device type {kind}, not a CPU, CUDA or ROCm"
            )
        self.place = CPU if _VENDORS[kind] == "cpu" else Place(_VENDORS[kind], ordinal)

    def _admit_tensor(self) -> None:
        if self._array.is_neg():
            raise InvalidError(f"{self._label} is negated lazily: call `resolve_neg()`")
        if self._array.requires_grad:
            if self._torch.is_grad_enabled():
                raise InvalidError(
                    f"{self._label} requires a gradient, which the kernel does not give: use "
                    "`detach()`, `torch.no_grad()` or a `torch.autograd.Function`"
                )
            self._array = self._array.detach()

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (BufferError, ValueError) as error:
            raise InvalidError(f"{self._label} cannot be shared: {error}") from error

    def guard(self) -> contextlib.AbstractContextManager[object]:
        """Makes the array's GPU its library's current one, and then puts the earlier one back."""
        guard: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if self._torch:
            guard = self._torch.cuda.device(self.place.ordinal)
        elif self._cupy:
            guard = self._cupy.cuda.Device(self.place.ordinal)
        return guard

    def own_stream(self) -> int | None:
        """Within `guard`, the stream that its library will use it on next, if that is known."""
        if self._torch:
            return handle(self._torch.cuda.current_stream())
        return handle(self._cupy.cuda.get_current_stream()) if self._cupy else None

    def capsule(self, stream: int | None) -> object:
        """Has the library make `stream` wait for the array. A CPU has none."""
        if stream is not None and stream == self.own_stream():
            stream = _NO_WAIT
        elif stream == 0 and self.place.vendor == "cuda":
            stream = _CUDA_DEFAULT_STREAM
        with self._refusals():
            try:
                return self._array.__dlpack__(stream=stream, max_version=_VERSION, copy=False)
            except TypeError:
                # A library from before DLPack 1.0 knows neither keyword.
                return self._array.__dlpack__(stream=stream)

    def note_launch(self) -> None:
        """Lets autograd notice that a tensor which it has saved was overwritten."""
        if self._torch and self._is_written and not self._array.is_inference():
            self._torch.autograd.graph.increment_version(self._array)
