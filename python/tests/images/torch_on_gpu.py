"""The path of GPU tensors. test_images.py runs these with the emulated driver.

PyTorch's build for the CPU has no such tensors. So each storage gets a twin in the driver's memory,
and the few functions through which tilefold learns of PyTorch's GPUs answer with that.
"""

import contextlib
import os
from types import SimpleNamespace

import pytest
import tilefold
import torch
from mock_driver import IS_CUDA, allocate, captured, download, driver, new_stream, upload
from steps import STEPS, assert_same_bits, inputs
from tilefold.torch import _launch

GPU = torch.device("cuda", 0)
POOL_BYTES = 4 << 20


class Twins:
    """A pool of the driver's memory, as PyTorch's allocator has."""

    def __init__(self):
        self.stream, self.pool, self.used = new_stream(), allocate(POOL_BYTES), 0
        self.storages, self.workspaces, self.is_eager, self.uploads = {}, 0, False, 0

    def take(self, size):
        address, self.used = self.pool + self.used, self.used + (size + 511) // 512 * 512
        assert self.used <= POOL_BYTES
        return address

    def data_ptr(self, tensor):
        storage = tensor.untyped_storage()
        if not storage.nbytes():
            return 0
        if storage.data_ptr() not in self.storages:
            address = self.take(storage.nbytes())
            self.storages[storage.data_ptr()] = storage, address
            if self.is_eager:
                upload(address, storage.data_ptr(), storage.nbytes())
                self.uploads += 1
        return self.storages[storage.data_ptr()][1] + tensor.storage_offset() * tensor.itemsize

    def empty(self, size, dtype, device):
        assert (dtype, device) == (torch.uint8, GPU)
        address, self.workspaces = self.take(size), self.workspaces + 1
        return SimpleNamespace(data_ptr=lambda: address)

    def to_gpu(self):
        for storage, address in self.storages.values():
            upload(address, storage.data_ptr(), storage.nbytes())

    def to_host(self):
        for storage, address in self.storages.values():
            download(storage.data_ptr(), address, storage.nbytes())

    @contextlib.contextmanager
    def as_gpu_tensors(self):
        streams = {GPU: SimpleNamespace(cuda_stream=self.stream)}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_launch, "common_device", lambda *arguments: GPU)
            patch.setattr(torch.Tensor, "data_ptr", lambda tensor: self.data_ptr(tensor))
            patch.setattr(torch, "empty", self.empty)
            patch.setattr(torch.cuda, "device", contextlib.nullcontext)
            patch.setattr(torch.cuda, "current_stream", streams.get)
            patch.setattr(torch.version, "hip", None if IS_CUDA else "7.0")
            yield


def counts():
    kinds = ("launches", "copies", "waits", "allocations")
    return torch.tensor([getattr(driver, f"mock_{kind}")() for kind in kinds])


def on_the_emulator(step, given):
    with tilefold.cpu(f"emu:{os.environ['MOCK_GPU']}"):
        return step(*given)


@pytest.mark.parametrize("step", STEPS)
def test_a_call_only_launches(step):
    twins, given = Twins(), inputs()
    twins.is_eager, before = True, counts()
    with twins.as_gpu_tensors():
        found = step(*given)
    launches, *others = (counts() - before).tolist()
    assert launches > 0 and others == [twins.uploads, twins.uploads, 0]
    assert twins.workspaces > 0
    twins.to_host()
    assert_same_bits(found, on_the_emulator(step, given))


@pytest.mark.parametrize("step", STEPS)
def test_a_graph_of_the_current_stream_replays_on_new_values(step):
    twins, given = Twins(), inputs()
    before = counts()
    with captured(twins.stream, launched=False) as replay, twins.as_gpu_tensors():
        found = step(*given)
    assert torch.equal(counts(), before)
    for _ in range(2):
        for each in given:
            each.detach().normal_()
        twins.to_gpu()
        replay()
        twins.to_host()
        assert_same_bits(found, on_the_emulator(step, given))
