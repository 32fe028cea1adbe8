"""Liger-Kernel's operations, from the copy of its package that `run` unpacks."""

import importlib.metadata
from functools import partial

import liger_calls
import torch
from cases import Call, Case, Tensors


def version() -> str:
    return importlib.metadata.version("liger-kernel")


def cross_entropy(case: Case, device: str) -> Call:
    """Its launcher waits for the host to count the labels, which a graph cannot. So the launch that
    it asks for is made again for each call, with none of its work in PyTorch."""
    x, labels = case.inputs(device)
    call = partial(liger_calls.cross_entropy, liger_calls.SMOOTHING[case.op])
    kernel = liger_calls.module("cross_entropy").liger_cross_entropy_kernel
    asked, _ = liger_calls.intercepted(type(kernel), partial(call, x.requires_grad_(), labels))

    def run(x: torch.Tensor, labels: torch.Tensor) -> Tensors:
        losses = x.new_empty(len(x))
        arguments = asked.arguments | {"X_ptr": x, "Y_ptr": labels, "loss_ptr": losses}
        kernel[asked.blocks,](**arguments, num_warps=asked.warps)
        return x, losses

    return run


def call(case: Case, device: str) -> Call:
    return liger_calls.CALLS.get(case.op) or cross_entropy(case, device)


def can_be_interpreted(case: Case) -> bool:
    """Triton's interpreter has no arithmetic in bf16, and takes a float argument for Python's."""
    return "rms" not in case.op and (case.op, case.dtype) != ("softmax_backward", "bf16")


def comparable(case: Case, outputs: Tensors) -> Tensors:
    """Its losses are already divided by their number."""
    if case.op in liger_calls.SMOOTHING:
        return outputs[0], outputs[1].float() * case.rows
    return outputs
