"""GPU kernels built around reductions. `tilefold.torch` has the operations for PyTorch."""

from . import _native
from ._devices import cpu
from ._errors import Error, FaultError, InvalidError, UnavailableError
from ._load import Kernel, Module, load

__all__ = [
    "Error",
    "FaultError",
    "InvalidError",
    "Kernel",
    "Module",
    "UnavailableError",
    "cpu",
    "load",
]
__version__: str = _native.VERSION
