"""A DLPack library of a few lines, whose arrays lie in the emulated driver's memory."""

import ctypes
from ctypes import (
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
from mock_driver import IS_CUDA, allocate, download, upload

DEVICE_TYPE = 2 if IS_CUDA else 10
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
        self.address = allocate(host.nbytes)
        upload(self.address, host.ctypes.data, host.nbytes)

    def tolist(self):
        copy = np.empty_like(self.host)
        download(copy.ctypes.data, self.address, copy.nbytes)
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
