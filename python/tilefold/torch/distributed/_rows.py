"""Log-softmax, the norms and cross-entropy."""

import torch
from torch import Tensor

from ... import _native
from .._arguments import FLOATS, check_dtype, compute_dtype, is_widened
from .._launch import as_matrix
from .._loss import check_labels, check_options, check_target, may_overwrite
from .._norm import norm_operands
from .._reduce import sum as sum_of
from ._call import calling, eager, is_tracked, whole, with_gradient
from ._reduce import mean_for_backward
from ._transport import Group


@eager
def log_softmax(
    shard: Tensor, dim: int, group: Group = None, *, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.log_softmax`. Each rank gets its shard of the result."""
    with calling("log_softmax", shard, group) as call:
        x, dim = call.shard(dim)
        dtype = dtype or (torch.float32 if is_widened("log_softmax", x) else x.dtype)
        check_dtype("log_softmax", dtype, FLOATS)
        x = x.to(dtype).movedim(dim, -1)
        y = x.new_empty(x.shape)
        call.launch(_native.softmax, True, True, x, y, dim=dim, grad=is_tracked(x))
    group = call.group

    def formula(grad: Tensor, y: Tensor) -> list[Tensor]:
        with calling("log_softmax_backward", y, group) as call:
            of_x = y.new_empty(y.shape)
            call.launch(
                _native.softmax_backward, True, True, tuple(map(as_matrix, (y, grad, of_x)))
            )
        return [of_x]

    return call.sharded(with_gradient(y, [x], formula, y).movedim(-1, dim).contiguous())


def _normalize(
    name: str,
    shard: Tensor,
    affine: tuple[Tensor | None, Tensor | None],
    eps: float | None,
    group: Group,
) -> Tensor:
    with calling(name, shard, group) as call:
        x, _ = call.shard(-1)
        weight, bias = map(call.columns, affine)
        (x, weight, bias, eps, centred), dtype = norm_operands(
            name, x, x.shape[-1:], weight, bias, eps
        )
        y, rstds = x.new_empty(x.shape), x.new_empty([*x.shape[:-1], 1], dtype=compute_dtype(x))
        means = torch.empty_like(rstds) if centred else None
        saved = (None if means is None else means.view(-1), rstds.view(-1))
        vectors = (None if each is None else each.contiguous() for each in (weight, bias))
        call.launch(_native.normalize, True, (*vectors, eps, saved), x, y, grad=is_tracked(x))
    group, inputs = call.group, (x, weight, bias)
    wanted = [each is not None and each.requires_grad for each in inputs]

    # The backward kernels add up a row in a fixed order, which a cut would change.
    def formula(
        grad: Tensor, x: Tensor, weight: Tensor | None, means: Tensor | None, rstds: Tensor
    ) -> list[Tensor | None]:
        grad, unit = grad.to(rstds.dtype), (x if means is None else x - means) * rstds
        of_x = None
        if wanted[0]:
            weighted = grad if weight is None else grad * weight
            terms = [weighted * unit, weighted] if centred else [weighted * unit]
            slope, *level = mean_for_backward(name, torch.stack(terms), x.dim(), group)
            of_x = rstds * ((weighted - level[0] if centred else weighted) - unit * slope)
        return [
            of_x,
            sum_of(as_matrix(grad * unit), 0, reproducible=True) if wanted[1] else None,
            sum_of(as_matrix(grad), 0, reproducible=True) if wanted[2] else None,
        ]

    return call.sharded(with_gradient(y, inputs, formula, x, weight, means, rstds).to(dtype))


@eager
def rms_norm(
    shard: Tensor, weight: Tensor | None = None, eps: float | None = None, group: Group = None
) -> Tensor:
    """As `torch.nn.functional.rms_norm` along the last dim. The weight and the result are cut alike."""
    return _normalize("rms_norm", shard, (weight, None), eps, group)


@eager
def layer_norm(
    shard: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    group: Group = None,
) -> Tensor:
    """As `rms_norm`, for `torch.nn.functional.layer_norm`."""
    return _normalize("layer_norm", shard, (weight, bias), eps, group)


@eager
def cross_entropy(
    shard: Tensor,
    target: Tensor,
    group: Group = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    inplace_backward: bool = False,
) -> Tensor:
    """As `tilefold.torch.cross_entropy`, of a matrix of logits whose classes are cut.

    Every rank has the same labels, which count over all shards, and gets the loss.
    """
    with calling("cross_entropy", shard, group) as call:
        (logits, _), labels = call.shard(-1), whole(target)
        if logits.dim() != 2 or not isinstance(labels, Tensor) or labels.dim() != 1:
            raise ValueError(
                "a sharded cross_entropy() takes a matrix of logits and a vector of labels"
            )
        check_target(logits, labels, 1, ignore_index)
        check_options(logits.shape[1], None, reduction, label_smoothing)
        labels, options = (
            labels.long().contiguous(),
            (ignore_index, label_smoothing, reduction, True),
        )
        shape = labels.shape if reduction == "none" else ()
        loss = logits.new_empty(shape, dtype=compute_dtype(logits))
        terms = {"reduction": reduction, "grad": is_tracked(logits)}
        call.launch(
            _native.cross_entropy, as_matrix(logits), (labels, *options), loss, None, **terms
        )
    # The host waits for the ranks anyway, so it can look at the labels on any device.
    check_labels(labels.cpu(), call.length, ignore_index)
    group, is_in_place = call.group, inplace_backward and may_overwrite(logits)

    def formula(grad: Tensor, logits: Tensor, labels: Tensor) -> list[Tensor]:
        with calling("cross_entropy_backward", logits, group) as call:
            into = logits.detach() if is_in_place else logits.new_empty(logits.shape)
            # The kernels find a mean's count on their way to the mean.
            unused = grad.new_empty(()) if reduction == "mean" else None
            backward = (grad.contiguous(), as_matrix(into))
            call.launch(
                _native.cross_entropy, as_matrix(logits), (labels, *options), unused, backward
            )
        # So autograd refuses any later use of logits that were overwritten.
        torch.autograd.graph.increment_version(into)
        return [into]

    loss = with_gradient(loss, [logits], formula, logits, labels)
    return call.replicated(loss if is_widened("cross_entropy", logits) else loss.to(logits.dtype))
