"""Each operation in PyTorch: as a peer, and in f64 as the reference for every contender."""

import math
from functools import partial

import selection
import torch
import training
from cases import CHOSEN, EPSILON, EXPERTS, QUANTIZED, TEMPERATURE, Call, Case, Tensors

LIMITS = {torch.int8: 127.0, torch.float8_e4m3fn: 448.0}


def scaled_norm(x: torch.Tensor, weight: torch.Tensor, limit: float) -> Tensors:
    y = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + EPSILON) * weight
    scale = (y.abs().amax(-1) / limit).clamp_min(torch.finfo(torch.float32).tiny)
    return y / scale[:, None], scale


def add_rmsnorm_quant(
    narrow: torch.dtype, x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor
) -> Tensors:
    y, scale = scaled_norm(residual.add_(x).float(), weight, LIMITS[narrow])
    return residual, (y if narrow.is_floating_point else y.round()).to(narrow), scale


def sampling(
    logits: torch.Tensor, _bits: torch.Tensor, labels: torch.Tensor, banned: torch.Tensor
) -> Tensors:
    scores = (logits / TEMPERATURE).masked_fill(banned, -math.inf)
    logs = scores.log_softmax(-1)
    token = scores.argmax(-1, keepdim=True)
    entropy = -logs.gather(1, labels.long()[:, None])
    return token[:, 0], logs.gather(1, token)[:, 0], entropy[:, 0]


def moe_router(logits: torch.Tensor) -> Tensors:
    best, experts = logits.topk(CHOSEN)
    flat = experts.flatten()
    counts = flat.new_zeros(EXPERTS).scatter_add_(0, flat, torch.ones_like(flat))
    return experts, best.softmax(-1), counts


EAGER: dict[str, Call] = {
    "sum": lambda x: (x.sum(1),),
    "outer_sum": lambda x: (x.sum(0),),
    "middle_sum": lambda x: (x.sum(1),),
    "argmax": lambda x: (x.argmax(1),),
    "cumsum": lambda x: (x.cumsum(1),),
    "sort": lambda x: tuple(x.sort(dim=1, stable=True)),
    "softmax": lambda x: (x.softmax(1),),
    "rms_norm": lambda x, w: (torch.nn.functional.rms_norm(x, w.shape, w, EPSILON),),
    "layer_norm": lambda x, w, b, *_: (torch.nn.functional.layer_norm(x, w.shape, w, b, EPSILON),),
    **selection.EAGER,
    **training.EAGER,
    "sampling": sampling,
    "moe_router": moe_router,
    **{op: partial(add_rmsnorm_quant, narrow) for op, narrow in QUANTIZED.items()},
}


def compiled(case: Case, *, rehearsal: bool) -> Call:
    """Specialised to the case's shape. A rehearsal traces the function, but generates no code."""
    torch.compiler.reset()
    backend = "aot_eager" if rehearsal else "inductor"
    call: Call = torch.compile(EAGER[case.op], backend=backend, fullgraph=True, dynamic=False)
    return call


def reference(case: Case, inputs: Tensors) -> Tensors:
    """The outputs before their last rounding. The inputs stay as they are."""
    if case.is_selection:
        # It has no one right result, so its check takes the input.
        return (inputs[0].double(),)
    if case.is_training:
        return training.reference(case, inputs)
    if case.op in QUANTIZED:
        x, residual, weight = inputs
        total = residual + x
        return total, *scaled_norm(total.double(), weight, LIMITS[QUANTIZED[case.op]])
    return EAGER[case.op](*(x.double() if x.is_floating_point() else x for x in inputs))


def check(case: Case, outputs: Tensors, expected: Tensors, *, lenient: bool) -> None:
    """Raises unless each output is within its type's rounding of the reference.

    A peer gets `lenient`, since it may round to bf16 more often or less.
    """
    if case.is_selection:
        selection.check(case, outputs, *expected)
        return
    if case.is_training:
        training.check(case, outputs, expected, lenient=lenient)
        return
    noise = {
        "sum": 1e-5 * math.sqrt(case.cols),
        # A peer may round its running sum to bf16.
        "cumsum": (0.1 if lenient and case.dtype == "bf16" else 1e-5) * math.sqrt(case.cols),
        "outer_sum": 1e-5 * math.sqrt(case.rows),
        "middle_sum": 1e-5 * math.sqrt(case.cols),
        # The bias can cancel the rest.
        "layer_norm": 1e-5,
        "sampling": 1e-5,
    }.get(case.op, 0.0)
    for got, want in zip(outputs, expected, strict=True):
        relative, absolute = {
            torch.float32: (2e-5, noise),
            torch.bfloat16: (2**-8 + 2e-5, noise),
            torch.float8_e4m3fn: (2**-4 + 2e-5, 2**-10 + 2e-5),
            torch.int8: (2e-5, 0.5),
        }.get(got.dtype, (0.0, 0.0))
        if lenient and relative:
            relative, absolute = relative + (2**-6 if case.dtype == "bf16" else 1e-4), 2 * absolute
        torch.testing.assert_close(
            got.float().double(), want.double(), rtol=relative, atol=absolute
        )
