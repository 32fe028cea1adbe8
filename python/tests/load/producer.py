"""A DLPack library of a few lines, whose arrays lie in the emulated driver's memory."""

import contextlib
import ctypes
import os
from ctypes import (
    byref,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

import numpy as np

IS_CUDA = os.environ["MOCK_GPU"].startswith("sm_")
DEVICE_TYPE = 2 if IS_CUDA else 10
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
def captured(stream):
    """Holds back what `stream` is given until the block ends. Waiting for it is an error meanwhile."""
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0)
    try:
        yield
    finally:
        call("cuStreamEndCapture", "hipStreamEndCapture", stream, byref(graph := c_uint64()))
    ready = made_by("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", "hipGraphLaunch", ready, stream)


Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Managed(ctypes.Structure):
    """`DLManagedTensorVersioned`, with its inner structs spread out."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint8 * 2),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
NAME = b"dltensor_versioned"


class Array:
    """A copy of `host` on the GPU, seen as `view` sees `host`."""

    def __init__(self, host, view=lambda host: host, *, flags=0, device=(DEVICE_TYPE, 0)):
        self.host, self.view, self.flags, self.device = host, view(host), flags, device
        self.streams, self.lent, self.returned = [], [], 0
        self.address = made_by("cuMemAllocAsync", "hipMalloc", host.nbytes, 0)
        kind = () if IS_CUDA else (1,)
        call(
            "cuMemcpyHtoDAsync_v2",
            "hipMemcpyAsync",
            self.address,
            host.ctypes.data,
            host.nbytes,
            *kind,
            0,
        )

    def tolist(self):
        copy, kind = np.empty_like(self.host), () if IS_CUDA else (2,)
        call(
            "cuMemcpyDtoHAsync_v2",
            "hipMemcpyAsync",
            copy.ctypes.data,
            self.address,
            copy.nbytes,
            *kind,
            0,
        )
        return copy.tolist()

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream, max_version, copy):
        assert max_version >= (1, 0) and copy is False
        view, numbers = self.view, c_int64 * self.view.ndim

        def give_back(_):
            self.returned += 1

        managed = Managed(
            version=(1, 0),
            deleter=Deleter(give_back),
            flags=self.flags,
            data=self.address,
            device=self.device,
            ndim=view.ndim,
            dtype=("iuf".index(view.dtype.kind), 8 * view.itemsize),
            lanes=1,
            shape=numbers(*view.shape),
            strides=numbers(*(stride // view.itemsize for stride in view.strides)),
            byte_offset=view.ctypes.data - self.host.ctypes.data,
        )
        self.streams.append(stream)
        self.lent.append(managed)
        return new_capsule(ctypes.addressof(managed), NAME, None)
