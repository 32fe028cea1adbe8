"""A step of sampling."""

from typing import Literal, overload

import torch
from torch import Tensor

from .. import _native
from ._arguments import HALVES, check
from ._launch import launch
from ._operator import operator

Whole = int | Tensor
Real = float | Tensor
Arrays = list[Tensor | None]

_NAMES = ("seed", "offset", "temperature", "top_k", "top_p", "min_p")
_DTYPES = (torch.int64, torch.int64, torch.float32, torch.int32, torch.float32, torch.float32)
_UNSIGNED = {torch.int64: torch.uint64, torch.int32: torch.uint32}
_MOST_K = 2**31 - 1


def _array(name: str, setting: Tensor, dtype: torch.dtype, rows: torch.Size) -> Tensor:
    if setting.is_floating_point() and not dtype.is_floating_point:
        raise TypeError(f"`{name}` must hold integers, not {setting.dtype}")
    # Rows that had the same seed and offset from arrays would all draw the same number.
    if setting.shape != rows and (setting.dim() > 0 or name in ("seed", "offset")):
        raise RuntimeError(
            f"`{name}` has the shape {list(setting.shape)}, but the rows of the logits have {list(rows)}"
        )
    if name == "top_k":
        setting = setting.long().clamp(0, _MOST_K)
    return setting.detach().to(dtype).expand(rows).contiguous()


def split_settings(
    rows: torch.Size,
    seed: Whole,
    offset: Whole,
    temperature: Real,
    top_k: Whole,
    top_p: Real,
    min_p: Real,
) -> tuple[list[int], list[float], Arrays]:
    """The settings in the types that an operator takes: whole numbers, real ones, and arrays."""
    arrays = [
        _array(name, each, dtype, rows) if isinstance(each, Tensor) else None
        for name, each, dtype in zip(
            _NAMES, (seed, offset, temperature, top_k, top_p, min_p), _DTYPES, strict=True
        )
    ]
    wholes = [0 if isinstance(each, Tensor) else each for each in (seed, offset, top_k)]
    reals = [1.0 if isinstance(each, Tensor) else each for each in (temperature, top_p, min_p)]
    for name, each in zip(("seed", "offset", "top_k"), wholes, strict=True):
        if isinstance(each, (list, tuple, float)):
            raise TypeError(f"`{name}` is an int or a tensor, not a {type(each).__name__}")
        if not 0 <= each < 2**64:
            raise ValueError(f"`{name}` must be from 0 to 2**64 - 1, not {each}")
    wholes[2] = min(wholes[2], _MOST_K)
    # An operator's integers are signed.
    return [each if each < 2**63 else each - 2**64 for each in wholes], reals, arrays


def native_settings(wholes: list[int], reals: list[float], arrays: Arrays) -> tuple[object, ...]:
    """What `split_settings` gave, as the native module takes it."""
    seed, offset, top_k = (each % 2**64 for each in wholes)
    temperature, top_p, min_p = reals
    viewed = (
        None if each is None else each.view(_UNSIGNED.get(each.dtype, each.dtype))
        for each in arrays
    )
    return tuple(zip((seed, offset, temperature, top_k, top_p, min_p), viewed, strict=True))


@operator("sample")
def _sample(
    logits: Tensor,
    wholes: list[int],
    reals: list[float],
    arrays: Arrays,
    log_probs: str | None,
    reproducible: bool,
) -> tuple[Tensor, Tensor]:
    rows = logits.shape[:-1]
    tokens = logits.new_empty(rows, dtype=torch.int64)
    found = logits.new_empty(rows if log_probs else [0], dtype=torch.float32)
    reports = (found if log_probs == kind else None for kind in ("filtered", "raw"))
    launch(
        _native.sample,
        reproducible,
        logits,
        native_settings(wholes, reals, arrays),
        (tokens, *reports),
    )
    return tokens, found


@overload
def sample(
    logits: Tensor,
    seed: Whole,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: None = None,
    reproducible: bool = False,
) -> Tensor: ...
@overload
def sample(
    logits: Tensor,
    seed: Whole,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: Literal["filtered", "raw"],
    reproducible: bool = False,
) -> tuple[Tensor, Tensor]: ...
def sample(
    logits: Tensor,
    seed: Whole,
    *,
    offset: Whole = 0,
    temperature: Real = 1.0,
    top_k: Whole = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    log_probs: Literal["filtered", "raw"] | None = None,
    reproducible: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Draws a token from each row of `logits`, whose last dim is the vocabulary.

    The logits are divided by `temperature`; with 0 the token is the first greatest. Then `top_k`,
    `top_p` and `min_p` each filter what the one before has left, as in `transformers`. The draw
    follows from `seed` and `offset` alone, so give each step of a generation another offset.

    Each setting is a number, or a tensor with one for each row. If the seed or the offset is a
    tensor, a row's draw does not depend on its place in the batch.

    With `log_probs` it also gives each token's log-probability, in float32 and without a gradient:
    in the distribution that it was drawn from (`"filtered"`), or in the softmax of the logits as they
    are (`"raw"`). A row that has a NaN, only `-inf`, or a setting out of range gives the token -1. A
    `top_k` of 0 keeps every token, and so does a negative one in a tensor.
    """
    check("sample", logits, (*HALVES, torch.float32))
    if logits.dim() == 0 or logits.shape[-1] == 0:
        raise RuntimeError(
            f"there is no token to draw from logits of the shape {list(logits.shape)}"
        )
    if log_probs not in (None, "filtered", "raw"):
        raise ValueError(f'`log_probs` is "filtered", "raw" or None, not {log_probs!r}')
    settings = split_settings(logits.shape[:-1], seed, offset, temperature, top_k, top_p, min_p)
    tokens, found = _sample(logits.detach(), *settings, log_probs, reproducible)
    return tokens if log_probs is None else (tokens, found)
