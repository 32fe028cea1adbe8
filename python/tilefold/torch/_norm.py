"""RMSNorm and LayerNorm."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, HALVES, check, compute_dtype, is_widened
from ._launch import as_matrix, launch
from ._operator import Saved, gradient, is_differentiated_again, operator
from ._reduce import mean
from ._reduce import sum as sum_of

Gradients = tuple[Tensor | None, ...]


def _contiguous(vector: Tensor | None) -> Tensor | None:
    return None if vector is None else vector.contiguous()


def _statistics(x: Tensor, centred: bool) -> tuple[Tensor, Tensor]:
    """Room for each row's mean, which is empty for RMSNorm, and for its reciprocal deviation."""
    rstds = x.new_empty(x.shape[:-1], dtype=compute_dtype(x))
    return torch.empty_like(rstds) if centred else rstds.new_empty(0), rstds


def _saved(means: Tensor, rstds: Tensor, centred: bool) -> tuple[Tensor | None, Tensor]:
    return means.view(-1) if centred else None, rstds.view(-1)


@operator("norm")
def _norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centred: bool,
    reproducible: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """LayerNorm if `centred`, and else RMSNorm. It also gives what the backward needs."""
    y, (means, rstds) = x.new_empty(x.shape), _statistics(x, centred)
    norm = (_contiguous(weight), _contiguous(bias), eps, _saved(means, rstds, centred))
    launch(_native.normalize, reproducible, norm, x, y)
    return y, means, rstds


@operator("add_norm")
def _add_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    centred: bool,
    residual: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The same of `x + residual`, and then that sum."""
    y, total, (means, rstds) = x.new_empty(x.shape), x.new_empty(x.shape), _statistics(x, centred)
    norm = (_contiguous(weight), _contiguous(bias), eps, _saved(means, rstds, centred))
    launch(_native.add_and_normalize, norm, tuple(map(as_matrix, (x, residual, y, total))))
    return y, means, rstds, total


@operator("norm_backward")
def _norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    means: Tensor,
    rstds: Tensor,
    centred: bool,
    wanted: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the input, and of the weight and the bias, which are empty unless `wanted`."""
    of_x = x.new_empty(x.shape)
    of_weight, of_bias = (x.new_empty(x.shape[-1] if each else 0) for each in wanted)
    forward = (as_matrix(x), _contiguous(weight), _saved(means, rstds, centred))
    gradients = (as_matrix(of_x), of_weight if wanted[0] else None, of_bias if wanted[1] else None)
    launch(_native.normalize_backward, forward, as_matrix(grad), gradients)
    return of_x, of_weight, of_bias


def _composed_backward(
    grad: Tensor, x: Tensor, weight: Tensor | None, eps: float, centred: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The same from operations that have gradients of their own."""
    x, grad = x.to(compute_dtype(x)), grad.to(compute_dtype(x))

    def shifted(rows: Tensor) -> Tensor:
        return rows - mean(rows, -1, True) if centred else rows

    x = shifted(x)
    rstd = (mean(x * x, -1, True) + eps).rsqrt()
    unit, weighted = x * rstd, grad if weight is None else grad * weight
    of_x = rstd * (shifted(weighted) - unit * mean(weighted * unit, -1, True))
    return of_x, sum_of(as_matrix(grad * unit), 0), sum_of(as_matrix(grad), 0)


def _gradients(saved: Saved, grad: Tensor) -> Gradients:
    """Those of the rows that were normalised, of the weight and of the bias."""
    (x, weight, means, rstds), (eps, centred) = saved.tensors, saved.options[2:4]
    wanted = list(saved.wanted[1:3])
    if is_differentiated_again():
        of_x, of_weight, of_bias = _composed_backward(grad, x, weight, eps, centred)
    else:
        of_x, of_weight, of_bias = _norm_backward(grad, x, weight, means, rstds, centred, wanted)
    return of_x, of_weight if wanted[0] else None, of_bias if wanted[1] else None


@gradient(_norm, lambda arguments, outputs: (*arguments[:2], *outputs[1:]))
def _(saved: Saved, grad: Tensor | None, *of_statistics: Any) -> Gradients:
    return () if grad is None else _gradients(saved, grad)


@gradient(_add_norm, lambda arguments, outputs: (outputs[3], arguments[1], *outputs[1:3]))
def _(
    saved: Saved, grad: Tensor | None, of_means: Any, of_rstds: Any, of_total: Tensor | None
) -> Gradients:
    of_x, *of_affine = (None, None, None) if grad is None else _gradients(saved, grad)
    if of_total is not None:
        of_x = of_total if of_x is None else of_x + of_total
    return of_x, *of_affine, None, None, of_x


def _check_shapes(x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None) -> None:
    if not shape:
        raise RuntimeError("Expected normalized_shape to be at least 1-dimensional, but got []")
    for name, each in (("weight", weight), ("bias", bias)):
        if each is not None and list(each.shape) != shape:
            raise RuntimeError(
                f"Expected {name} to be of same shape as normalized_shape, but got {name} of shape "
                f"{list(each.shape)} and normalized_shape = {shape}"
            )
    if list(x.shape[-len(shape) :]) != shape:
        raise RuntimeError(
            f"Given normalized_shape={shape}, expected an input that ends in it, but got input of "
            f"size {list(x.shape)}"
        )


def _dtypes(name: str, x: Tensor, *affine: Tensor | None) -> tuple[torch.dtype, torch.dtype]:
    """That of the kernel, and that of the result."""
    given = [each for each in affine if each is not None]
    for each in (x, *given):
        check(name, each, FLOATS)
    dtype = x.dtype
    for each in given:
        dtype = torch.promote_types(dtype, each.dtype)
    if any(is_widened(name, each) for each in (x, *given)):
        dtype = torch.promote_types(dtype, torch.float32)
        return dtype, dtype
    for each in given if name == "layer_norm" else ():
        if each.dtype != x.dtype and (x.dtype not in HALVES or each.dtype != torch.float32):
            raise RuntimeError(f"layer_norm() of {x.dtype} takes no parameter of {each.dtype}")
    return dtype, x.dtype


def norm_operands(
    name: str,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float | None,
) -> tuple[tuple[Tensor, Tensor | None, Tensor | None, float, bool], torch.dtype]:
    """The first arguments of an operator, and the dtype of the result."""
    dtype, result = _dtypes(name, x, weight, bias)
    if isinstance(shape, int):
        raise TypeError(f"{name}(): `normalized_shape` is a list of ints, such as [{shape}]")
    _check_shapes(x, list(shape), weight, bias)
    eps = torch.finfo(compute_dtype(x)).eps if eps is None else eps
    weight, bias = (None if each is None else each.flatten().to(dtype) for each in (weight, bias))
    return (x.flatten(-len(shape)).to(dtype), weight, bias, eps, name == "layer_norm"), result


def _shaped(rows: Tensor, like: Tensor) -> Tensor:
    return rows if rows.dim() == like.dim() else rows.view(like.shape)


def _normalize(
    name: str,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float | None,
    reproducible: bool,
) -> Tensor:
    operands, dtype = norm_operands(name, x, shape, weight, bias, eps)
    return _shaped(_norm(*operands, reproducible)[0].to(dtype), x)


def _add_and_normalize(
    name: str,
    x: Tensor,
    residual: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float | None,
    reproducible: bool,
) -> tuple[Tensor, Tensor]:
    for each in (x, residual):
        check(f"add_{name}", each, FLOATS)
    is_alike = (x.shape, x.dtype) == (residual.shape, residual.dtype)
    if reproducible or not is_alike or _dtypes(name, x, weight, bias)[0] != x.dtype:
        total = x + residual
        return _normalize(name, total, shape, weight, bias, eps, reproducible), total
    operands, _ = norm_operands(name, x, shape, weight, bias, eps)
    y, _, _, total = _add_norm(*operands, residual.flatten(-len(shape)))
    return _shaped(y, x), _shaped(total, x)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.nn.functional.rms_norm`."""
    return _normalize("rms_norm", input, normalized_shape, weight, None, eps, reproducible)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    reproducible: bool = False,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`."""
    return _normalize("layer_norm", input, normalized_shape, weight, bias, eps, reproducible)


def add_rms_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    reproducible: bool = False,
) -> tuple[Tensor, Tensor]:
    """The `rms_norm` of `input + residual`, and that sum.

    It is one launch if the two have one shape and the norm needs no wider dtype, unless `reproducible`.
    """
    return _add_and_normalize(
        "rms_norm", input, residual, normalized_shape, weight, None, eps, reproducible
    )


def add_layer_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    reproducible: bool = False,
) -> tuple[Tensor, Tensor]:
    """As `add_rms_norm`, for `layer_norm`."""
    return _add_and_normalize(
        "layer_norm", input, residual, normalized_shape, weight, bias, eps, reproducible
    )
