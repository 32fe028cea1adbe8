"""PyTorch's own descriptions of the operations, with their samples."""

import functools
import inspect
import os

import pytest
import tilefold.torch as tf
import torch
from torch.testing._internal.common_methods_invocations import op_db

THOROUGH = os.environ.get("TILEFOLD_THOROUGH") == "1"


def short_name(op):
    return op.name.removeprefix("nn.functional.")


def ours(op):
    return getattr(tf, short_name(op))


def modes(op):
    """Our function, and its reproducible form if it has one."""
    function = ours(op)
    if "reproducible" not in inspect.signature(function).parameters:
        return [function]
    return [function, functools.partial(function, reproducible=True)]


# The binary `max` and `min` are no reductions.
OPS = [op for op in op_db if short_name(op) in tf.__all__ and op.variant_test_name != "binary"]
each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)


def has_negative_epsilon(sample):
    return sample.kwargs.get("eps", 0) < 0


def few(items, most):
    """About `most` of the small ones, spread evenly."""
    small = [each for each in items if each.input.numel() <= 250 and not has_negative_epsilon(each)]
    assert small
    return small[:: -(-len(small) // most)]


def some(items, most):
    """The same, but all in a thorough run."""
    if THOROUGH:
        return [each for each in items if not has_negative_epsilon(each)]
    return few(items, most)


def samples(op, dtype, most, requires_grad=False):
    torch.manual_seed(0)
    given = op.reference_inputs("cpu", dtype, requires_grad=requires_grad)
    return some((each for each in given if each.input.requires_grad == requires_grad), most)


def call(function, sample):
    return function(sample.input, *sample.args, **sample.kwargs)


def as_function(function, sample):
    """The sample's tensors that have a gradient, and `function` of those alone."""
    arguments = (sample.input, *sample.args)
    places = [
        place for place, each in enumerate(arguments) if getattr(each, "requires_grad", False)
    ]

    def of_tensors(*tensors):
        given = dict(zip(places, tensors, strict=True))
        result = function(
            *(given.get(place, each) for place, each in enumerate(arguments)), **sample.kwargs
        )
        results = result if isinstance(result, tuple) else (result,)
        return tuple(each for each in results if each.is_floating_point())

    return of_tensors, [arguments[place] for place in places]
