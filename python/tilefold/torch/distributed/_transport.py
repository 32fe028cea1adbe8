"""A group's collectives, as the native module uses them."""

from types import SimpleNamespace

import torch
from torch import Tensor, distributed
from torch.distributed import ProcessGroup

Group = ProcessGroup | None
Memory = tuple[int, int]

# PyTorch 2.13 has renamed it.
_all_gather = getattr(distributed, "all_gather_single", distributed.all_gather_into_tensor)


def _as_tensor(memory: Memory) -> Tensor:
    """The bytes at an address of the current GPU, without a copy."""
    address, size = memory
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


class Transport:
    """Carries one call. `python/src/ranks.rs` reads its attributes.

    The group alone decides which of its backends that takes, so ranks whose tensors are on different
    kinds of device still meet.
    """

    def __init__(self, group: Group) -> None:
        self.group, self.rank = group, distributed.get_rank(group)
        if self.rank < 0:
            raise ValueError(f"rank {distributed.get_rank()} is not in this group")
        self.size = distributed.get_world_size(group)
        # RCCL goes by this name too.
        self.is_on_gpu = "nccl" in distributed.get_backend_config(group)
        self.terms, self.is_direct, self.has_started = "", False, False
        self.lens: list[int] = []

    def agreed(self, lens: list[int]) -> None:
        self.lens = lens

    def _exchange(self, in_parts: bool, sent: Tensor, received: Tensor) -> None:
        self.has_started = True
        collective = distributed.all_to_all_single if in_parts else _all_gather
        collective(received, sent, group=self.group)

    def exchange_memory(self, in_parts: bool, sent: Memory, received: Memory) -> None:
        """PyTorch orders the collective with the current stream, on which both are later freed."""
        self._exchange(in_parts, _as_tensor(sent), _as_tensor(received))

    def exchange_bytes(self, in_parts: bool, sent: bytearray, size: int) -> bytearray:
        received = bytearray(size)
        source, target = (torch.frombuffer(each, dtype=torch.uint8) for each in (sent, received))
        if self.is_on_gpu:
            self._exchange(in_parts, source.cuda(), staged := target.cuda())
            target.copy_(staged)
        else:
            self._exchange(in_parts, source, target)
        return received
