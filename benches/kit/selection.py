"""Top-k and sampling in PyTorch, and the checks on results that ties and chance leave open."""

import math
from functools import partial
from typing import NamedTuple

import torch
from cases import Call, Case, Tensors


class Filters(NamedTuple):
    temperature: float
    top_k: int
    top_p: float


# The scoreboard's, which its selection.rs explains.
SAMPLING = {
    "sample": Filters(1.0, 0, 1.0),
    "sample_top_k": Filters(1.0, 64, 0.9),
    "sample_top_p": Filters(1 / 16, 0, 0.9),
    "sample_flat_top_p": Filters(1.0, 0, 0.9),
}


def k_of(x: torch.Tensor) -> int:
    return 8 if x.shape[1] <= 256 else 64


def sample(filters: Filters, logits: torch.Tensor) -> Tensors:
    """It sorts only what it must. `multinomial` would wait for the host, which a graph cannot."""
    scores, tokens = logits, None
    if filters.top_k:
        scores, tokens = logits.topk(filters.top_k)
    elif filters.top_p < 1:
        scores, tokens = logits.sort(descending=True)
    shares = (scores.float() / filters.temperature).softmax(1)
    if filters.top_p < 1:
        shares = shares.masked_fill(shares.cumsum(1) - shares >= filters.top_p, 0)
    place = (shares / torch.empty_like(shares).exponential_()).argmax(1, keepdim=True)
    return ((place if tokens is None else tokens.gather(1, place))[:, 0],)


EAGER: dict[str, Call] = {
    "top_k": lambda x: tuple(x.topk(k_of(x))),
    **{op: partial(sample, filters) for op, filters in SAMPLING.items()},
}


def check(case: Case, outputs: Tensors, x: torch.Tensor) -> None:
    """Raises unless the values are the top k of `x`, or each token is one that the filters keep."""
    if case.op == "top_k":
        values, indices = outputs
        for got in (values.double(), x.gather(1, indices)):
            torch.testing.assert_close(got, x.topk(k_of(x)).values, rtol=0, atol=0)
        return
    filters, drawn = SAMPLING[case.op], x.gather(1, outputs[0][:, None])
    least = x.topk(filters.top_k).values[:, -1:] if filters.top_k else -math.inf
    shares = (x / filters.temperature).masked_fill(x < least, -math.inf).softmax(1)
    above = (shares * (x > drawn)).sum(1)
    if (drawn < least).any() or (above > filters.top_p + 1e-4).any():
        raise AssertionError("a token was drawn that the filters do not keep")
