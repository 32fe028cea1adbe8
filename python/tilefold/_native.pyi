import os
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias, final

# The address, the dtype's name, the shape, and the strides in elements.
_Array: TypeAlias = tuple[int, str, Sequence[int], Sequence[int]]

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
def reduce(device: Device, name: str, x: _Array, axes: Sequence[int], y: _Array) -> None: ...
