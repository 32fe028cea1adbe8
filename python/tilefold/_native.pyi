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

def reduce(device: Device, name: str, x: _Array, axes: Sequence[int], y: _Array) -> None: ...
