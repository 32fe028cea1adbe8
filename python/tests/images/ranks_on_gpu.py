"""The path of NCCL and RCCL. test_images.py runs this with the emulated driver.

A copy in that driver's memory stands in for the collective of two ranks that have the same shard.
"""

import ctypes
from types import SimpleNamespace

import torch
from mock_driver import IS_CUDA, allocate, download, new_stream, upload
from tilefold import _native
from tilefold.torch.distributed import _transport


def test_the_collective_gets_the_gpu_s_addresses(monkeypatch):
    sizes = []

    def all_gather(received, sent, group):
        (source, _), (size,), staged = sent["data"], sent["shape"], ctypes.create_string_buffer(256)
        assert (received["shape"], sent["typestr"]) == ((2 * size,), "|u1")
        download(ctypes.addressof(staged), source, size)
        for rank in range(2):
            upload(received["data"][0] + rank * size, ctypes.addressof(staged), size)
        sizes.append(size)

    group = SimpleNamespace(
        get_rank=lambda group: 1,
        get_world_size=lambda group: 2,
        get_backend_config=lambda group: "cuda:nccl",
    )
    monkeypatch.setattr(_transport, "distributed", group)
    monkeypatch.setattr(_transport, "_all_gather", all_gather)
    monkeypatch.setattr(torch, "as_tensor", lambda memory, device: memory.__cuda_array_interface__)
    transport = _transport.Transport(None)
    transport.is_direct = transport.is_on_gpu

    device = _native.Device.gpu("cuda" if IS_CUDA else "hip", 0, new_stream(), None)
    x, y, address = torch.arange(6.0), torch.zeros(2), allocate(256)
    upload(address, x.data_ptr(), 24)
    arrays = (address, "float32", [2, 3], [3, 1]), [1], (address + 128, "float32", [2], [1])
    _native.reduce(device.among(transport), "sum", True, *arrays)
    download(y.data_ptr(), address + 128, 8)
    assert (y.tolist(), sizes, transport.lens) == ([6, 24], [256, 80], [3, 3])
