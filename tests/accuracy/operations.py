"""Each operation's true result, its error bound as docs/results.md states it, and PyTorch's way."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from inputs import Array
from torch.nn import functional

EPSILON = 1e-5

# From rows in extended precision: the true results, and the size that their error is measured by.
Truth = Callable[[Array], tuple[Array, Array]]


def total(x: Array) -> Array:
    return np.asarray(x.sum(1, keepdims=True))


def centred(x: Array) -> Array:
    """The distances from the first element are exact where cancellation would matter."""
    near = x - x[:, :1]
    return np.asarray(near - total(near) / x.shape[1])


def mean_square(x: Array) -> Array:
    return np.asarray(total(x * x) / x.shape[1])


def relative(result: Array) -> tuple[Array, Array]:
    return result, np.abs(result)


def log_softmax(x: Array) -> tuple[Array, Array]:
    below = x - x.max(1, keepdims=True)
    result = below - np.log(total(np.exp(below)))
    return result, 1 + np.abs(result)


def softmax(x: Array) -> tuple[Array, Array]:
    logarithm, size = log_softmax(x)
    return np.exp(logarithm), np.nan_to_num(np.exp(logarithm) * size)


def log_sum_exp(x: Array) -> tuple[Array, Array]:
    result = np.logaddexp.reduce(x, 1, keepdims=True)
    return result, 1 + np.abs(result)


def log_cumsum_exp(x: Array) -> tuple[Array, Array]:
    result = np.logaddexp.accumulate(x, 1)
    return result, 1 + np.abs(result)


def cross_entropy(x: Array) -> tuple[Array, Array]:
    logarithm, size = log_softmax(x)
    # Beside an infinite logit, a finite one has no chance.
    is_hopeless = (x.max(1, keepdims=True) == np.inf) & np.isfinite(x[:, -1:])
    return np.where(is_hopeless, np.inf, -logarithm[:, -1:]), size[:, -1:]


def layer_norm(x: Array) -> tuple[Array, Array]:
    result = centred(x) / np.sqrt(mean_square(centred(x)) + EPSILON)
    return result, np.abs(result).max(1, keepdims=True)


def mean(x: Array) -> tuple[Array, Array]:
    return total(x) / x.shape[1], total(np.abs(x)) / x.shape[1]


def last_labels(x: torch.Tensor) -> torch.Tensor:
    return torch.full((len(x),), x.shape[1] - 1)


def in_f32(scan: Callable[..., Array]) -> Callable[[torch.Tensor, int], torch.Tensor]:
    """NumPy's scan, as the peer: PyTorch's CPU code scans in `f64`, though its GPU code does not."""
    return lambda x, axis: torch.from_numpy(scan(x.numpy(), axis))


@dataclass(frozen=True)
class Operation:
    truth: Truth
    # It gets the axis, which is the last unless the operation `takes_columns`.
    pytorch: Callable[[torch.Tensor, int], torch.Tensor]
    elements: tuple[str, ...] = ("f32",)
    takes_columns: bool = False
    # The bound for a row of some length, in roundings of the compute type times the size.
    roundings: Callable[[int], float] = lambda length: 8 + math.log2(length)
    # What has to fit the compute type for the bound to hold.
    must_fit: Callable[[Array], Array] = lambda x: np.zeros((len(x), 1))
    # Past that range it must still be right where PyTorch is, unless the order decides that by luck.
    is_luck_past_range: bool = False
    # How many times the peer's worst error ours may be.
    times_the_peer: float = 2
    # What underflow may add for a row of some length, in the compute type's least positive number.
    underflow: Callable[[int], float] = lambda length: 1


def sizes(x: Array) -> Array:
    return total(np.abs(x))


OPERATIONS = {
    "sum": Operation(
        lambda x: (total(x), sizes(x)), torch.sum, ("f32", "f16"), True, must_fit=sizes
    ),
    "mean": Operation(mean, torch.mean, must_fit=sizes),
    "abs_sum": Operation(lambda x: relative(sizes(x)), lambda x, axis: x.abs().sum(axis)),
    "sum_squares": Operation(
        lambda x: relative(total(x * x)), lambda x, axis: (x * x).sum(axis), underflow=float
    ),
    "product": Operation(
        lambda x: relative(x.prod(1, keepdims=True)),
        torch.prod,
        roundings=float,
        is_luck_past_range=True,
        must_fit=lambda x: np.exp(total(np.abs(np.log(np.abs(x))))),
    ),
    "variance": Operation(
        lambda x: relative(mean_square(centred(x))),
        lambda x, axis: x.var(axis, correction=0),
        ("f32", "bf16", "f64"),
        True,
    ),
    "welford_mean": Operation(
        mean, lambda x, axis: torch.var_mean(x, axis)[1], underflow=lambda _: 8
    ),
    "log_sum_exp": Operation(log_sum_exp, torch.logsumexp),
    "cumsum": Operation(
        lambda x: (x.cumsum(1), np.abs(x).cumsum(1)),
        in_f32(np.cumsum),
        must_fit=sizes,
        is_luck_past_range=True,
    ),
    "cumprod": Operation(
        lambda x: relative(x.cumprod(1)),
        in_f32(np.cumprod),
        # Two factors near one lose the product of their distances from it, which a tree meets more often.
        times_the_peer=4,
        roundings=float,
        is_luck_past_range=True,
        must_fit=lambda x: np.exp(total(np.abs(np.log(np.abs(x))))),
    ),
    "cummin": Operation(
        lambda x: relative(np.minimum.accumulate(x, 1)),
        lambda x, axis: x.cummin(axis).values,
        roundings=lambda _: 0,
    ),
    "log_cumsum_exp": Operation(log_cumsum_exp, torch.logcumsumexp),
    "softmax": Operation(softmax, torch.softmax, ("f32", "f16"), underflow=lambda _: 2**23),
    "log_softmax": Operation(log_softmax, torch.log_softmax),
    "rms_norm": Operation(
        lambda x: relative(x / np.sqrt(mean_square(x) + EPSILON)),
        lambda x, _: functional.rms_norm(x, x.shape[1:], eps=EPSILON),
        ("f32", "bf16"),
        must_fit=lambda x: total(x * x),
    ),
    "layer_norm": Operation(
        layer_norm,
        lambda x, _: functional.layer_norm(x, x.shape[1:], eps=EPSILON),
        ("f32", "f64"),
        must_fit=lambda x: total(centred(x) ** 2),
        underflow=lambda _: 4 / math.sqrt(EPSILON),
    ),
    "cross_entropy": Operation(
        cross_entropy, lambda x, _: functional.cross_entropy(x, last_labels(x), reduction="none")
    ),
}
