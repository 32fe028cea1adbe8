"""The training operations in PyTorch, and the check on their results.

Their inputs and outputs are in the order of the scoreboard's `cases.rs`.
"""

from functools import partial

import torch
from cases import EPSILON, Call, Case, Tensors
from liger_calls import SMOOTHING


def widened(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def rms_norm_backward(
    x: torch.Tensor, dy: torch.Tensor, weight: torch.Tensor, rstd: torch.Tensor
) -> Tensors:
    normal, weighted = x * rstd[:, None], widened(dy) * weight
    dx = (weighted - normal * (weighted * normal).mean(1, keepdim=True)) * rstd[:, None]
    return dx.to(x.dtype), (dy * normal).sum(0).to(x.dtype)


def layer_norm_backward(
    x: torch.Tensor, dy: torch.Tensor, weight: torch.Tensor, rstd: torch.Tensor, mean: torch.Tensor
) -> Tensors:
    # The CPU's kernel takes statistics in f32 only beside such a weight.
    weight = weight if x.is_cuda else widened(weight)
    backward = torch.ops.aten.native_layer_norm_backward
    return tuple(backward(dy, x, weight.shape, mean, rstd, weight, weight, [True] * 3))


def add_norm(x: torch.Tensor, residual: torch.Tensor, *affine: torch.Tensor) -> Tensors:
    """Whether it also saves the statistics is left to PyTorch."""
    sums, functional = x + residual, torch.nn.functional
    norm = functional.layer_norm if len(affine) == 2 else functional.rms_norm
    return norm(sums, x.shape[1:], *affine, eps=EPSILON), sums


def cross_entropy(smoothing: float, x: torch.Tensor, labels: torch.Tensor) -> Tensors:
    """The gradient of the mean loss, and each row's loss."""
    x = x.detach().requires_grad_()
    losses = torch.nn.functional.cross_entropy(
        widened(x), labels, reduction="none", label_smoothing=smoothing
    )
    return *torch.autograd.grad(losses.mean(), x), losses.detach()


EAGER: dict[str, Call] = {
    "softmax_backward": lambda y, dy: (torch._softmax_backward_data(dy, y, 1, y.dtype),),
    "log_softmax_backward": lambda y, dy: (torch._log_softmax_backward_data(dy, y, 1, y.dtype),),
    "rms_norm_backward": rms_norm_backward,
    "layer_norm_backward": layer_norm_backward,
    "add_rms_norm": add_norm,
    "add_layer_norm": add_norm,
    **{op: partial(cross_entropy, smoothing) for op, smoothing in SMOOTHING.items()},
}


def reference(case: Case, inputs: Tensors) -> Tensors:
    if case.op.startswith("add_"):
        # The norm is that of the rounded sums.
        inputs = (inputs[0] + inputs[1], torch.zeros_like(inputs[1][0]), *inputs[2:])
    return EAGER[case.op](*(x.double() if x.is_floating_point() else x for x in inputs))


def check(case: Case, outputs: Tensors, expected: Tensors, *, lenient: bool) -> None:
    """Saved statistics, which come last, are not checked here."""
    relative = 2**-8 * (5 if lenient else 1) if case.dtype == "bf16" else 1e-4 if lenient else 0
    relative += 2e-5
    for got, want in zip(outputs[: len(expected)], expected, strict=True):
        # Where terms cancel, the error is a share of theirs. The median stands for them.
        usual = want[-64:].abs().median().item()
        torch.testing.assert_close(got.double(), want, rtol=relative, atol=relative * usual)
