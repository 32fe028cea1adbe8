"""Cross-entropy."""

import torch
from torch import Tensor

from .. import _native
from ._arguments import FLOATS, check, compute_dtype, is_widened
from ._launch import as_matrix, common_device, has_values, launch
from ._operator import Saved, gradient, is_differentiated_again, operator
from ._reduce import ratio
from ._reduce import sum as sum_of
from ._softmax import log_softmax, softmax


def check_labels(labels: Tensor, classes: int, ignored: int) -> None:
    """On a GPU this would be a wait, so there such a label gives NaN."""
    if labels.is_cpu and has_values(labels):
        stray = labels[(labels != ignored) & ((labels < 0) | (labels >= classes))]
        if stray.numel():
            raise IndexError(f"Target {stray[0]} is out of bounds.")


@operator("cross_entropy")
def _cross_entropy(
    logits: Tensor,
    labels: Tensor,
    ignored: int,
    smoothing: float,
    reduction: str,
    reproducible: bool,
    in_place: bool,
) -> Tensor:
    """Of a matrix of logits, in the type that it is computed in. `in_place` is for the backward."""
    check_labels(labels, logits.shape[1], ignored)
    loss = logits.new_empty(
        labels.shape if reduction == "none" else (), dtype=compute_dtype(logits)
    )
    target = (labels.contiguous(), ignored, smoothing, reduction, reproducible)
    launch(_native.cross_entropy, as_matrix(logits), target, loss, None)
    return loss


def _write_gradient(
    into: Tensor,
    grad: Tensor,
    logits: Tensor,
    labels: Tensor,
    options: tuple[int, float, str, bool],
) -> None:
    # The kernels find a mean's count on their way to the mean.
    unused = grad.new_empty(()) if options[2] == "mean" else None
    target = (labels.contiguous(), *options)
    launch(_native.cross_entropy, as_matrix(logits), target, unused, (grad.contiguous(), into))


@operator("cross_entropy_backward")
def _backward(
    grad: Tensor,
    logits: Tensor,
    labels: Tensor,
    ignored: int,
    smoothing: float,
    reduction: str,
    reproducible: bool,
) -> Tensor:
    of_logits = logits.new_empty(logits.shape)
    _write_gradient(of_logits, grad, logits, labels, (ignored, smoothing, reduction, reproducible))
    return of_logits


@operator("cross_entropy_backward_in_place", writes=("logits",))
def _backward_in_place(
    grad: Tensor,
    logits: Tensor,
    labels: Tensor,
    ignored: int,
    smoothing: float,
    reduction: str,
    reproducible: bool,
) -> None:
    _write_gradient(
        as_matrix(logits), grad, logits, labels, (ignored, smoothing, reduction, reproducible)
    )


def _composed_backward(
    grad: Tensor, logits: Tensor, labels: Tensor, ignored: int, smoothing: float, reduction: str
) -> Tensor:
    """From operations that have gradients of their own."""
    classes, is_counted = logits.shape[1], labels != ignored
    is_label = torch.arange(classes, device=labels.device) == labels[:, None]
    target = is_label.to(grad.dtype) * (1 - smoothing) + smoothing / classes
    scales = grad / sum_of(is_counted).clamp(min=1) if reduction == "mean" else grad
    return (softmax(logits, 1, grad.dtype) - target) * (scales * is_counted)[:, None]


@gradient(_cross_entropy, lambda arguments, output: arguments[:2])
def _(saved: Saved, grad: Tensor) -> Tensor:
    (logits, labels), (_, *options, in_place) = saved.tensors, saved.options
    if is_differentiated_again():
        return _composed_backward(grad, logits, labels, *options[:3])
    if not in_place:
        return _backward(grad, logits, labels, *options)
    # The alias shares the count of writes, so autograd refuses any later use of these logits.
    overwritten = logits.detach()
    _backward_in_place(grad, overwritten, labels, *options)
    return overwritten


def _composed(
    logits: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignored: int,
    smoothing: float,
    reduction: str,
    reproducible: bool,
) -> Tensor:
    """What the kernel lacks: weights of classes, and probabilities as the target."""

    def total(terms: Tensor, dim: int | None = None) -> Tensor:
        return sum_of(terms, dim, reproducible=reproducible)

    (rows, classes), dtype = logits.shape, compute_dtype(logits)
    surprises = -log_softmax(logits, 1, dtype, reproducible=reproducible)
    if target.is_floating_point():
        shares = target.to(dtype) * (1 - smoothing) + smoothing * ratio(1, classes)
        losses = total(surprises * (shares if weight is None else shares * weight), 1)
        mean_divisor = losses.new_full((), rows)
    else:
        assert weight is not None
        check_labels(target, classes, ignored)
        is_ignored = target == ignored
        # On a GPU, a gather out of bounds would end the process's use of it.
        labels = target.clamp(0, classes - 1)
        weights = weight.to(dtype).gather(0, labels).masked_fill(labels != target, torch.nan)
        weights = weights.masked_fill(is_ignored, 0)
        losses = surprises.gather(1, labels[:, None]).squeeze(1) * weights * (1 - smoothing)
        if smoothing > 0:
            losses = losses + total(surprises * weight, 1) * (smoothing / classes)
        losses, mean_divisor = losses.masked_fill(is_ignored, 0), total(weights)
    if reduction == "none":
        return losses
    return total(losses) if reduction == "sum" else total(losses) / mean_divisor


def may_overwrite(logits: Tensor) -> bool:
    """Whether a kernel can write to them, and autograd would notice any later use."""
    if torch.compiler.is_compiling() or not logits.is_contiguous() or logits.is_neg():
        return False
    try:
        # Autograd counts no writes to what hooks have saved, as under checkpointing.
        with torch.autograd.graph.disable_saved_tensors_hooks(""):
            return not has_values(logits) or logits.data_ptr() % logits.element_size() == 0
    except RuntimeError:
        return False


def _as_rows(x: Tensor, dim: int) -> Tensor:
    """A matrix, with the classes along its rows."""
    return x.unsqueeze(0) if dim == 0 else x.movedim(1, -1).flatten(0, -2)


def check_target(logits: Tensor, target: Tensor, dim: int, ignored: int) -> None:
    check("cross_entropy", target)
    if target.shape == logits.shape:
        if not target.is_floating_point():
            raise RuntimeError(
                f"Expected floating point type for target with class probabilities, got {target.dtype}"
            )
        if ignored >= 0:
            raise RuntimeError("ignore_index is not supported for floating point target")
        return
    expected = [size for each, size in enumerate(logits.shape) if each != dim]
    if dim == 1 and target.dim() > 0 and target.shape[0] != logits.shape[0]:
        raise ValueError(
            f"Expected input batch_size ({logits.shape[0]}) to match target batch_size ({target.shape[0]})."
        )
    if list(target.shape) != expected and (dim, list(target.shape)) != (0, [1]):
        raise RuntimeError(f"Expected target size {expected}, got {list(target.shape)}")
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"expected a target of torch.int64 but found {target.dtype}")


def check_options(classes: int, weight: Tensor | None, reduction: str, smoothing: float) -> None:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {smoothing}")
    if weight is not None:
        check("cross_entropy", weight, FLOATS)
        if list(weight.shape) != [classes]:
            raise RuntimeError(
                f"weight tensor should be defined either for all {classes} classes or no classes "
                f"but got weight tensor of shape: {list(weight.shape)}"
            )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    *,
    reproducible: bool = False,
    inplace_backward: bool = False,
) -> Tensor:
    """As `torch.nn.functional.cross_entropy`.

    With labels and no `weight` it is fused, and stores no probability. `inplace_backward` then lets the
    backward write the gradient over contiguous logits, which saves their memory once more. They are
    lost at that moment. It has no effect under `torch.compile`, which plans memory itself, or under
    hooks on saved tensors, such as those of checkpointing.
    """
    check("cross_entropy", input, FLOATS)
    if input.dim() == 0:
        raise IndexError("Dimension specified as 1 but tensor has no dimensions")
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    dim = 0 if input.dim() == 1 else 1
    check_target(input, target, dim, ignore_index)
    check_options(input.shape[dim], weight, reduction, label_smoothing)
    common_device(input, target, weight)

    logits, options = _as_rows(input, dim), (ignore_index, label_smoothing, reduction, reproducible)
    if target.is_floating_point():
        loss = _composed(logits, _as_rows(target, dim), weight, *options)
    elif weight is not None:
        loss = _composed(logits, target.flatten().long(), weight, *options)
    else:
        in_place = inplace_backward and may_overwrite(logits)
        loss = _cross_entropy(logits, target.flatten().long(), *options, in_place)
    if reduction == "none" and input.dim() != 2:
        loss = loss.view(input.shape[:dim] + input.shape[dim + 1 :])
    dtype = torch.promote_types(input.dtype, target.dtype)
    return loss if is_widened("cross_entropy", input) else loss.to(dtype)
