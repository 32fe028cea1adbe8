import os
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, final

# The address, the dtype's name, the shape, and the strides in elements.
_Array: TypeAlias = tuple[int, str, Sequence[int], Sequence[int]]

# A number for all rows, unless there is an array with one for each.
_Whole: TypeAlias = tuple[int, _Array | None]
_Real: TypeAlias = tuple[float, _Array | None]
_Settings: TypeAlias = tuple[_Whole, _Whole, _Real, _Whole, _Real, _Real]

# A norm's mean and reciprocal deviation; then its weight, bias and epsilon, with those.
_Saved: TypeAlias = tuple[_Array | None, _Array]
_Norm: TypeAlias = tuple[_Array | None, _Array | None, float, _Saved]

class _Owner(Protocol):
    def data_ptr(self) -> int: ...

VERSION: str

@final
class Device:
    @staticmethod
    def model(name: str, checks: bool) -> Device: ...
    @staticmethod
    def gpu(
        vendor: str, ordinal: int, stream: int, allocate: Callable[[int], _Owner] | None
    ) -> Device: ...
    def among(self, group: object) -> Device: ...
    def synchronize(self) -> None: ...

@final
class ExportedKernel:
    name: str
    threads: int
    cluster: int
    targets: list[str]
    # The name and the Rust type of each, and for a view whether it is written.
    parameters: list[tuple[str, str, bool | None]]
    def launch(self, device: Device, grid: Sequence[int], arguments: Sequence[object]) -> None: ...

def load(directory: str | os.PathLike[str]) -> list[ExportedKernel]: ...
def reduce(
    device: Device, name: str, reproducible: bool, x: _Array, axes: Sequence[int], y: _Array
) -> None: ...
def cumulative(device: Device, name: str, x: _Array, axis: int, y: _Array) -> None: ...
def sort(
    device: Device,
    x: _Array,
    axis: int,
    descending: bool,
    first: int | None,
    outputs: tuple[_Array, _Array],
) -> None: ...
def softmax(device: Device, log: bool, reproducible: bool, x: _Array, y: _Array) -> None: ...
def softmax_backward(
    device: Device, log: bool, reproducible: bool, arrays: Sequence[_Array]
) -> None: ...
def normalize(device: Device, reproducible: bool, norm: _Norm, x: _Array, y: _Array) -> None: ...
def add_and_normalize(device: Device, norm: _Norm, arrays: Sequence[_Array]) -> None: ...
def normalize_backward(
    device: Device,
    forward: tuple[_Array, _Array | None, _Saved],
    dy: _Array,
    gradients: tuple[_Array, _Array | None, _Array | None],
) -> None: ...
def cross_entropy(
    device: Device,
    logits: _Array,
    target: tuple[_Array, int, float, str, bool],
    loss: _Array | None,
    backward: tuple[_Array, _Array] | None,
) -> None: ...
def sample(
    device: Device,
    reproducible: bool,
    logits: _Array,
    settings: _Settings,
    outputs: tuple[_Array, _Array | None, _Array | None],
) -> None: ...
def refuse(device: Device, why: str) -> None: ...
def sharded_top_k(
    device: Device, x: _Array, axis: int, largest: bool, k: int, outputs: tuple[_Array, _Array]
) -> None: ...
def sum_across(device: Device, x: _Array, y: _Array) -> None: ...
