"""Makes a model's norms call ours.

A patched module is the same object with another class: a subclass of its own, of the same name, that
overrides `forward`. So its parameters, hooks and `state_dict` stay, and so do `isinstance` checks.
"""

import contextlib
import dataclasses
import functools
import warnings
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from ._norm import layer_norm, rms_norm
from ._recognise import Differs, Rms, recognise


@dataclasses.dataclass(frozen=True)
class PatchReport:
    """What `patch` did, by the names of `named_modules`."""

    patched: list[str]
    """The norms that now call ours, with those that did before."""
    left: dict[str, str]
    """The norms that it left alone, each with the reason."""


class _Recipe(NamedTuple):
    original: type[nn.Module]
    formula: Rms | Literal["layer_norm", "rms_norm"]
    reproducible: bool


def _own_rms(module: Any, x: Tensor, formula: Rms, reproducible: bool) -> Tensor:
    eps = getattr(module, formula.eps) if isinstance(formula.eps, str) else formula.eps
    weight = None if formula.weight is None else getattr(module, formula.weight)
    dtype = formula.result(x.dtype, torch.float32 if weight is None else weight.dtype)
    if weight is not None and formula.adds_one:
        # In 16 bits the sum would lose most of a small weight.
        weight = 1 + weight.to(torch.promote_types(weight.dtype, torch.float32))
    x = x.to(torch.promote_types(x.dtype, dtype))
    # The formula has fixed the result's dtype, so autocast would only add copies in float32.
    with torch.autocast("cuda", enabled=False) if x.is_cuda else contextlib.nullcontext():
        return rms_norm(x, x.shape[-1:], weight, eps, reproducible=reproducible).to(dtype)


@functools.cache
def _subclass(recipe: _Recipe) -> type[nn.Module]:
    original, formula, reproducible = recipe

    def forward(self: Any, *args: Tensor, **kwargs: Tensor) -> Tensor:
        # Each class has its own name for the argument.
        (x,) = (*args, *kwargs.values())
        if isinstance(formula, Rms):
            return _own_rms(self, x, formula, reproducible)
        shape, weight = self.normalized_shape, self.weight
        if formula == "rms_norm":
            return rms_norm(x, shape, weight, self.eps, reproducible=reproducible)
        return layer_norm(x, shape, weight, self.bias, self.eps, reproducible=reproducible)

    def extra_repr(self: nn.Module) -> str:
        mark = "tilefold, reproducible" if reproducible else "tilefold"
        return ", ".join(filter(None, [original.extra_repr(self), mark]))

    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        # pickle finds a class by its name, and this one is in no module.
        return _revive, (_VERSION, original, _stored(formula), reproducible), self.__getstate__()

    members = {"forward": forward, "extra_repr": extra_repr, "__reduce_ex__": reduce}
    return type(original.__name__, (original,), {**members, "_tilefold": recipe})


# Of the arguments of `_revive`. Pickled models name that function, so it keeps its name and module.
_VERSION = 1


def _stored(formula: Rms | str) -> object:
    return tuple(formula) if isinstance(formula, Rms) else formula


def _revive(version: int, *stored: Any) -> nn.Module:
    if version > _VERSION:
        raise ValueError(f"this model was pickled by a later tilefold, in version {version}")
    original, formula, reproducible = stored
    formula = Rms(*formula) if isinstance(formula, tuple) else formula
    return object.__new__(_subclass(_Recipe(original, formula, reproducible)))


def _is_norm(module: nn.Module) -> bool:
    """Whether a user would expect it to be patched. PyTorch's batch and group norms are not."""
    if isinstance(module, nn.LayerNorm | nn.RMSNorm):
        return True
    kind = type(module)
    return "norm" in kind.__name__.lower() and not kind.__module__.startswith("torch.")


def _class_for(module: nn.Module, reproducible: bool) -> type[nn.Module]:
    kind = type(module)
    earlier: _Recipe | None = getattr(kind, "_tilefold", None)
    if "forward" in vars(module):
        raise Differs(
            "something has wrapped its `forward`, as a `device_map` does: patch it before"
        )
    if earlier is not None and earlier.reproducible == reproducible:
        return kind
    # Each library that swaps a class expects to find its own there later.
    if parametrize.is_parametrized(module) or (earlier and kind is not _subclass(earlier)):
        raise Differs(
            "something has replaced its class, as a parametrization does: patch it before"
        )
    if earlier is not None:
        return _subclass(earlier._replace(reproducible=reproducible))
    if kind.forward is nn.LayerNorm.forward:
        return _subclass(_Recipe(kind, "layer_norm", reproducible))
    if kind.forward is nn.RMSNorm.forward:
        return _subclass(_Recipe(kind, "rms_norm", reproducible))
    return _subclass(_Recipe(kind, recognise(module, kind), reproducible))


def patch(model: nn.Module, *, reproducible: bool = False) -> PatchReport:
    """Makes the LayerNorms and RMSNorms of `model` call tilefold's, in place.

    It takes `nn.LayerNorm`, `nn.RMSNorm`, and any class with "norm" in its name whose `forward` it
    can show to be an RMSNorm, as those of `transformers` are. It warns of the others, and leaves them
    alone. Calling it again changes nothing but `reproducible`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch() takes a torch.nn.Module, not {type(model).__name__}")
    report, reasons = PatchReport([], {}), []
    for name, module in model.named_modules():
        if not _is_norm(module):
            continue
        try:
            module.__class__ = _class_for(module, reproducible)
            report.patched.append(name)
        except Differs as why:
            report.left[name] = str(why)
            reasons.append(f"{type(module).__name__}, since {why}")
    if reasons:
        listed = "; ".join(dict.fromkeys(reasons))
        warnings.warn(f"tilefold left {len(reasons)} norms alone: {listed}", stacklevel=2)
    elif not report.patched:
        warnings.warn(f"tilefold found no norm in this {type(model).__name__}", stacklevel=2)
    return report
