"""One rank's part in a sharded call: its shard, its launch, and the results that it hands back."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from ... import _native
from .._arguments import FLOATS, check, one_dim
from .._launch import has_values, launch
from .._operator import aligned
from ._transport import Group, Transport

Function = TypeVar("Function", bound=Callable[..., Any])
Setting = TypeVar("Setting")
Formula = Callable[..., Sequence[Tensor | None]]


def eager(function: Function) -> Function:
    """Keeps it out of `torch.compile`'s graphs, since the host takes part in each call."""
    return cast(Function, torch.compiler.disable(function))


def whole(argument: Setting) -> Setting:
    """An argument that every rank has all of."""
    return cast(Setting, argument.full_tensor()) if isinstance(argument, DTensor) else argument


def _in_memory(argument: object) -> object:
    """The dispatcher does this for an operator, and a sharded call goes past the dispatcher."""
    if isinstance(argument, tuple):
        return tuple(map(_in_memory, argument))
    if isinstance(argument, AsyncCollectiveTensor):
        argument = argument.wait()
    return aligned(argument.resolve_neg()) if isinstance(argument, Tensor) else argument


def _group_of(name: str, x: DTensor, given: Group) -> Group:
    cut = [axis for axis, each in enumerate(x.placements) if not each.is_replicate()]
    if len(cut) != 1 and x.device_mesh.ndim > 1:
        raise NotImplementedError(
            f"{name}() takes a DTensor that is replicated on all dims of its mesh but one, not "
            f"{x.placements}: pass its `to_local()` and a `group`"
        )
    return x.device_mesh.get_group(cut[0] if cut else 0) if given is None else given


class Call:
    """What `calling` gives. It launches once."""

    def __init__(self, name: str, given: Tensor, group: Group) -> None:
        self.name, self.given = name, given
        self.group = _group_of(name, given, group) if isinstance(given, DTensor) else group
        self.transport = Transport(self.group)

    def local(self, placement: Placement, dtypes: Sequence[torch.dtype] = FLOATS) -> Tensor:
        """This rank's tensor. A DTensor has to have that `placement`."""
        x = self.given
        if isinstance(x, DTensor):
            cut = [each for each in x.placements if not each.is_replicate()]
            if cut != [placement] or type(cut[0]) is not type(placement):
                raise ValueError(f"{self.name}() needs {placement!r}, not {x.placements}")
            axis, place = x.placements.index(placement), x.device_mesh.get_coordinate()
            if self.group is not x.device_mesh.get_group(axis):
                raise ValueError(f"{self.name}() of a DTensor takes no other `group` than its own")
            if place is None or place[axis] != self.transport.rank:
                raise ValueError(f"{self.name}() needs a mesh in the order of its group's ranks")
            is_partial = isinstance(placement, Partial)
            x = x.to_local(grad_placements=self._placed(Replicate()) if is_partial else None)
        check(self.name, x, dtypes)
        if not has_values(x):
            raise NotImplementedError(f"{self.name}() takes no meta or fake tensor")
        return x

    def shard(self, dim: int, dtypes: Sequence[torch.dtype] = FLOATS) -> tuple[Tensor, int]:
        """This rank's shard of `dim`, and that dim counted from the front."""
        if not isinstance(self.given, Tensor):
            raise TypeError(f"{self.name}() takes a Tensor, not {type(self.given).__name__}")
        if self.given.dim() == 0:
            raise IndexError(f"{self.name}() needs a dim that is cut, but the tensor has none")
        dim = one_dim(self.given, dim)
        return self.local(Shard(dim), dtypes), dim

    def _placed(self, placement: Placement) -> list[Placement]:
        """The input's placements, with this one where that is cut."""
        assert isinstance(self.given, DTensor)
        return [each if each.is_replicate() else placement for each in self.given.placements]

    def columns(self, vector: Tensor | None) -> Tensor | None:
        """This rank's part of a weight or a bias."""
        if not isinstance(vector, DTensor):
            return vector
        if not isinstance(self.given, DTensor):
            raise TypeError(f"{self.name}() takes a DTensor parameter only beside a DTensor input")
        return vector.redistribute(self.given.device_mesh, self._placed(Shard(0))).to_local()

    def launch(self, function: Callable[..., None], *arguments: Any, **terms: object) -> None:
        """The ranks compare the `terms`, beside what the native module's `function` knows."""
        transport, dtype = self.transport, str(self.given.dtype).removeprefix("torch.")
        listed = "".join(f", {name}={value}" for name, value in terms.items())
        transport.terms = f"{self.name}({dtype}{listed}): "
        transport.is_direct = transport.is_on_gpu and self.given.is_cuda
        arguments = tuple(map(_in_memory, arguments))
        launch(lambda device, *rest: function(device.among(transport), *rest), *arguments)

    @property
    def start(self) -> int:
        """After the launch, where this rank's shard starts."""
        return sum(self.transport.lens[: self.transport.rank])

    @property
    def length(self) -> int:
        """After the launch, the length of the whole dim."""
        return sum(self.transport.lens)

    def replicated(self, y: Tensor) -> Tensor:
        """A result that every rank has, as a DTensor if the input is one."""
        x = self.given
        if not isinstance(x, DTensor):
            return y
        return DTensor.from_local(y, x.device_mesh, self._placed(Replicate()))

    def sharded(self, y: Tensor) -> Tensor:
        """The same for a contiguous one that is cut as the input is."""
        x = self.given
        if not isinstance(x, DTensor):
            return y
        stride = torch.empty(x.shape, device="meta").stride()
        return DTensor.from_local(y, x.device_mesh, x.placements, shape=x.shape, stride=stride)


@contextlib.contextmanager
def calling(name: str, x: Tensor, group: Group) -> Iterator[Call]:
    """If the block raises before the ranks have met, the others get its words and are not left waiting."""
    is_on_gpu = isinstance(x, Tensor) and x.is_cuda
    if is_on_gpu and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(f"a sharded {name}() waits for the ranks, so it cannot be captured")
    call = Call(name, x, group)
    try:
        yield call
    except Exception as error:
        if not call.transport.has_started:
            call.transport.is_direct = False
            host = _native.Device.model("sim:sm_90", False)
            # NCCL has a communicator for each GPU, and the others wait on that of the launch.
            with torch.cuda.device(x.device) if is_on_gpu else contextlib.nullcontext():
                _native.refuse(host.among(call.transport), f"{type(error).__name__}: {error}")
        raise


def is_tracked(x: Tensor) -> bool:
    """Ranks compare this where the backward is a sharded call too."""
    return torch.is_grad_enabled() and x.requires_grad


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, found: tuple[Tensor, Formula, Sequence[Any]], *inputs: Any) -> Tensor:
        result, ctx.formula, kept = found
        ctx.save_for_backward(*kept)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.formula(grad, *ctx.saved_tensors)


def with_gradient(
    result: Tensor, of: Sequence[Tensor | None], formula: Formula, *kept: Tensor | None
) -> Tensor:
    """A new `result`, for which `formula(grad, *kept)` gives the gradient `of` each input."""
    return cast(Any, _Computed).apply((result, formula, kept), *of)
