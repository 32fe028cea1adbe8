"""Registers functions as PyTorch's custom operators, with their fakes and gradients."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def aligned(argument: object) -> object:
    """Weights that are mapped from a file may start at any byte. Those of distilgpt2 do."""
    if isinstance(argument, Tensor) and argument.data_ptr() % argument.element_size():
        return argument.clone()
    return argument


def operator(name: str, writes: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Makes `torch.ops.tilefold.NAME` of a function that allocates its outputs and launches."""

    def register(function: Function) -> Function:
        written = [each in writes for each in inspect.signature(function).parameters]

        @functools.wraps(function)
        def run(*arguments: object) -> object:
            return function(*(x if written[at] else aligned(x) for at, x in enumerate(arguments)))

        registered = torch.library.custom_op(f"tilefold::{name}", run, mutates_args=writes)
        registered.register_fake(function)
        return cast(Function, registered)

    return register


class Saved(NamedTuple):
    """What a gradient knows of its operator's call."""

    tensors: tuple[Any, ...]
    """Those that it has asked to keep."""
    shape: torch.Size
    """That of the first argument."""
    options: tuple[Any, ...]
    """The other arguments, with None for a tensor."""
    wanted: tuple[bool, ...]
    """Whether each argument needs a gradient."""


def gradient(
    of: Callable[..., Any], keeps: Callable[[Any, Any], tuple[Tensor | None, ...]]
) -> Callable[[Function], Function]:
    """Registers `formula(saved, *grads)`, which gives the gradients of the first arguments.

    `keeps(arguments, output)` picks the tensors that it needs. Of several outputs, one that has not
    been used has None for its gradient.
    """

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*keeps(inputs, output))
        ctx.set_materialize_grads(False)
        ctx.shape = inputs[0].shape
        ctx.options = tuple(None if isinstance(each, Tensor) else each for each in inputs[1:])

    def register(formula: Function) -> Function:
        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            wanted = ctx.needs_input_grad
            saved = Saved(ctx.saved_tensors, ctx.shape, ctx.options, wanted)
            found = None if all(grad is None for grad in grads) else formula(saved, *grads)
            leading = found if isinstance(found, tuple) else (found,)
            return leading + (None,) * (len(wanted) - len(leading))

        cast(Any, of).register_autograd(backward, setup_context=setup_context)
        return formula

    return register


def nothing(arguments: tuple[Any, ...], output: Any) -> tuple[()]:
    return ()


def the_input(arguments: tuple[Any, ...], output: Any) -> tuple[Tensor]:
    return (arguments[0],)


def the_output(arguments: tuple[Any, ...], output: Tensor) -> tuple[Tensor]:
    return (output,)


def input_and_output(arguments: tuple[Any, ...], output: Tensor) -> tuple[Tensor, Tensor]:
    return arguments[0], output


def is_differentiated_again() -> bool:
    """Whether the gradient being computed needs one of its own, which a backward kernel lacks."""
    return torch.is_grad_enabled()
