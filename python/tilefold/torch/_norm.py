"""RMSNorm and LayerNorm."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, HALVES, check, compute_dtype, is_widened
from ._launch import launch
from ._operator import Saved, gradient, operator
from ._reduce import mean
from ._reduce import sum as sum_of


def _rows(name: str, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    y = x.new_empty(x.shape)
    weight, bias = (None if each is None else each.contiguous() for each in (weight, bias))
    launch(_native.normalize, name, x, (weight, bias, eps), y)
    return y


@operator("rms_norm")
def _rms_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    return _rows("rms_norm", x, weight, bias, eps)


@operator("layer_norm")
def _layer_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    return _rows("layer_norm", x, weight, bias, eps)


def _composed(is_centred: bool, saved: Saved, grad: Tensor) -> tuple[Tensor | None, ...]:
    """The gradients of the input, the weight and the bias, from differentiable operations."""
    (x, weight), eps = saved.tensors, saved.options[2]
    x, grad = x.to(compute_dtype(x)), grad.to(compute_dtype(x))

    def centred(rows: Tensor) -> Tensor:
        return rows - mean(rows, -1, True) if is_centred else rows

    def over_rows(terms: Tensor) -> Tensor:
        return sum_of(terms.unsqueeze(0).flatten(0, -2), 0)

    x = centred(x)
    scale = (mean(x * x, -1, True) + eps).rsqrt()
    unit, weighted = x * scale, grad if weight is None else grad * weight
    return (
        scale * (centred(weighted) - unit * mean(weighted * unit, -1, True)),
        over_rows(grad * unit) if saved.wanted[1] else None,
        over_rows(grad) if saved.wanted[2] else None,
    )


@gradient(_rms_norm, lambda arguments, output: arguments[:2])
def _(saved: Saved, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _composed(False, saved, grad)


@gradient(_layer_norm, lambda arguments, output: arguments[:2])
def _(saved: Saved, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _composed(True, saved, grad)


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


def _normalize(
    name: str,
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float | None,
) -> Tensor:
    dtype, result = _dtypes(name, x, weight, bias)
    shape = list(normalized_shape)
    _check_shapes(x, shape, weight, bias)
    eps = torch.finfo(compute_dtype(x)).eps if eps is None else eps
    affine = [None if each is None else each.flatten().to(dtype) for each in (weight, bias)]
    rows = _rms_norm if name == "rms_norm" else _layer_norm
    y = rows(x.flatten(-len(shape)).to(dtype), affine[0], affine[1], eps).to(result)
    return y if len(shape) == 1 else y.view(x.shape)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """As `torch.nn.functional.rms_norm`."""
    return _normalize("rms_norm", input, normalized_shape, weight, None, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`."""
    return _normalize("layer_norm", input, normalized_shape, weight, bias, eps)
