"""The devices that are open, and the choice of one for arrays on the CPU."""

import contextlib
import functools
import os
from collections.abc import Iterator

from ._errors import UnavailableError
from ._native import Device

# Not a context variable: autograd and compiled code may run a call's parts on other threads.
_chosen: dict[object, str] = {}

# The process that first ran arrays on the CPU, and so has the threads for that.
_owner = functools.cache(os.getpid)

_model = functools.cache(Device.model)

gpu = functools.cache(Device.gpu)
"""`gpu(vendor, ordinal, stream, allocate)` is a stream of a GPU, opened once."""


@contextlib.contextmanager
def cpu(device: str) -> Iterator[None]:
    """Runs CPU arrays on `device` within the block, in all threads.

    That is `sim:TARGET` for the simulator, or `emu:TARGET` for the emulator, which executes the image
    that such a GPU would load. Outside any block it is `TILEFOLD_CPU`, or else `sim:sm_90`.
    """
    _model(device, False)
    block = object()
    _chosen[block] = device
    try:
        yield
    finally:
        del _chosen[block]


def on_cpu(*, checks: bool) -> Device:
    """The device for arrays on the CPU. With `checks` it searches for races, and is slower."""
    if _owner() != os.getpid():
        raise UnavailableError(
            "this process was forked after tilefold had started its threads, which a fork does not "
            "copy; use the start method `spawn` or `forkserver`"
        )
    *_, name = os.environ.get("TILEFOLD_CPU") or "sim:sm_90", *_chosen.values()
    return _model(name, checks)
