"""The emulated driver, for a process that `on_mock` has started."""

import contextlib
import ctypes
import os
from ctypes import byref, c_uint64

IS_CUDA = os.environ["MOCK_GPU"].startswith("sm_")
driver = ctypes.CDLL("libcuda.so.1" if IS_CUDA else "libamdhip64.so")


def call(cuda, hip, *arguments):
    words = (c_uint64(each) if isinstance(each, int) else each for each in arguments)
    assert getattr(driver, cuda if IS_CUDA else hip)(*words) == 0


def made_by(cuda, hip, *arguments):
    """The handle that a function puts at its first argument."""
    call(cuda, hip, byref(handle := c_uint64()), *arguments)
    return handle.value


if IS_CUDA:
    call("cuCtxSetCurrent", None, made_by("cuDevicePrimaryCtxRetain", None, 0))


def new_stream():
    return made_by("cuStreamCreate", "hipStreamCreateWithFlags", 1)


@contextlib.contextmanager
def captured(stream, launched=True):
    """Holds back what `stream` is given until the block ends. Waiting for it is an error meanwhile.

    It gives a function, which launches that work after the block, again if it was `launched` then.
    """

    def replay():
        call("cuGraphLaunch", "hipGraphLaunch", ready, stream)

    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0)
    try:
        yield replay
    finally:
        call("cuStreamEndCapture", "hipStreamEndCapture", stream, byref(graph := c_uint64()))
    ready = made_by("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", graph, 0)
    if launched:
        replay()


def allocate(size):
    return made_by("cuMemAllocAsync", "hipMalloc", size, 0)


def upload(address, host, size):
    call("cuMemcpyHtoDAsync_v2", "hipMemcpyAsync", address, host, size, *() if IS_CUDA else [1], 0)


def download(host, address, size):
    call("cuMemcpyDtoHAsync_v2", "hipMemcpyAsync", host, address, size, *() if IS_CUDA else [2], 0)
