"""The calls that the ranks make, and their counterparts on whole tensors."""

import functools
import os
import random
from collections.abc import Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NamedTuple

import tilefold
import tilefold.torch as tf
import torch
from torch.nn import functional

IS_THOROUGH = bool(os.environ.get("TILEFOLD_THOROUGH"))
HAS_IMAGES = hasattr(tilefold._native, "load")
# The ranks of the group of each size.
GROUPS = {1: [0], 2: [0, 1], 3: [1, 2, 3], 4: [3, 5, 6, 7], 8: list(range(8))}
LABELS = torch.tensor([140, -100, 0])


class Case(NamedTuple):
    """`name(x, *arguments, **options)`, where `x` has that shape and `dim` is cut."""

    name: str
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = MappingProxyType({})
    shape: tuple[int, ...] = (3, 141)
    dim: int = 1
    dtype: torch.dtype = torch.float32
    # How many of a weight and a bias it takes.
    vectors: int = 0
    # Whether the first row has ties, and the others a NaN or infinities.
    is_odd: bool = False

    @property
    def is_cut(self):
        """Whether the result is."""
        return self.name in ("log_softmax", "rms_norm", "layer_norm")

    def inputs(self):
        generator = torch.Generator().manual_seed(len(self.name))
        x = 3 * torch.randn(self.shape, generator=generator) + 1
        if self.is_odd:
            x[0] = torch.tensor([-0.0, 0.0, -1.0]).repeat(47)
            x[1, 7], x[1, 100], x[2, 50:] = torch.inf, torch.nan, -torch.inf
        vectors = [torch.randn(self.shape[-1], generator=generator) for _ in range(self.vectors)]
        return [each.to(self.dtype) for each in (x, *vectors)]

    def unsplit(self, x, *vectors):
        shape = [x.shape[-1:]] if "norm" in self.name else []
        function = getattr(tf, self.name)
        return function(x, *shape, *vectors, *self.arguments, **self.options, reproducible=True)

    def by_pytorch(self, x, *vectors):
        shape = [x.shape[-1:]] if "norm" in self.name else []
        has_own = "norm" in self.name or self.name == "cross_entropy"
        options = {k: v for k, v in self.options.items() if k not in ("dtype", "inplace_backward")}
        function = getattr(functional if has_own else torch, self.name)
        return function(x, *shape, *vectors, *self.arguments, **options)


CASES = {
    "sum": Case("sum", (-1,)),
    "sum of columns": Case("sum", (1,), {"keepdim": True}, (2, 37, 3)),
    "sum of halves": Case("sum", (0,), {"dtype": torch.float32}, (5,), 0, torch.bfloat16),
    "sum of no rows": Case("sum", (1,), shape=(0, 9)),
    "sum of nothing": Case("sum", (1,), shape=(2, 0)),
    "max": Case("max", (1,), is_odd=True),
    "max of columns": Case("max", (0,), {"keepdim": True}, (9, 2), 0),
    "argmax": Case("argmax", (1,), is_odd=True),
    "var": Case("var", (1,)),
    "var of columns": Case("var", (0,), {"correction": 0, "keepdim": True}, (33, 2), 0),
    "rms_norm": Case("rms_norm", options={"eps": 1e-6}, vectors=1),
    "layer_norm": Case("layer_norm", shape=(2, 2, 65), dim=2, vectors=2),
    "log_softmax": Case("log_softmax", (1,)),
    "log_softmax of odd rows": Case("log_softmax", (1,), is_odd=True),
    "log_softmax of columns": Case("log_softmax", (0,), shape=(33, 2), dim=0),
    "cross_entropy": Case("cross_entropy", (LABELS,), {"label_smoothing": 0.1}),
    "cross_entropy in place": Case(
        "cross_entropy", (LABELS,), {"reduction": "none", "inplace_backward": True}
    ),
    "topk": Case("topk", (40,)),
    "topk of columns": Case("topk", (3, 0), {"largest": False}, (9, 2), 0),
    "sample": Case(
        "sample",
        (torch.tensor([5, 6, 7]),),
        {"temperature": torch.tensor([2.0, 0.0, 5.0]), "top_k": 20, "log_probs": "filtered"},
    ),
    "sample of odd rows": Case("sample", (3,), {"top_p": 0.7, "log_probs": "raw"}, is_odd=True),
}
# A build with images has only float32, since those take long to compile.
if IS_THOROUGH and not HAS_IMAGES:
    CASES |= {
        f"{title} in {dtype}": case._replace(dtype=dtype)
        for title, case in CASES.items()
        for dtype in (torch.bfloat16, torch.float16, torch.float64)
        if (case.name, dtype) != ("sample", torch.float64)
    }


def on_model(logits, labels):
    """The cases for a real model's logits."""
    case = functools.partial(Case, shape=logits.shape)
    return {
        "loss": case("cross_entropy", (labels,)),
        "nucleus": case("sample", (1234,), {"temperature": 1.2, "top_p": 0.9, "log_probs": "raw"}),
    }


def cut(length, size, seed):
    """The start and the length of each shard. They are uneven, and among three or more one is empty."""
    chance = random.Random(f"{seed} {size}")
    ends = [0, length][:size] + [chance.randint(0, length) for _ in range(size - 3)]
    ends = sorted([*ends, chance.randint(0, length) if size > 1 else length])
    if size > 2:
        ends = sorted([*ends, chance.choice(ends)])
    return [(start, end - start) for start, end in pairwise(ends)]


def weights(shape):
    """The gradient that a result of this shape is given."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def differentiate(function, inputs, weigh=lambda y: weights(y.shape)):
    """The results, and then the gradient of each input."""
    leaves = [each.detach().requires_grad_() for each in inputs]
    # Copies, since a backward may write over them.
    results = function(*(each.clone() for each in leaves))
    results = list(results) if isinstance(results, tuple) else [results]
    if not results[0].requires_grad:
        return results, []
    grads = torch.autograd.grad(results[0], leaves, weigh(results[0]).to(results[0].dtype))
    return [each.detach() for each in results], list(grads)


def summand(rank, length):
    """What a rank brings to the sum across ranks. Their sizes differ widely."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randn(length, generator=generator) * 10.0 ** (3 * (rank % 3))
