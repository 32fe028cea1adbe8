"""The shapes that the kit measures, and their random inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import shapes
import torch

Tensors = tuple[torch.Tensor, ...]
# One contender's way to do a case: from the inputs to the outputs, which it allocates.
Call = Callable[..., Tensors]

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
QUANTIZED = {"add_rmsnorm_quant_int8": torch.int8, "add_rmsnorm_quant_fp8": torch.float8_e4m3fn}
EPSILON = 1e-5
REPRODUCIBLE = "reproducible_"
# A power of two, so that dividing by it makes no new ties.
TEMPERATURE = 0.5
EXPERTS, CHOSEN = 256, 8
# `tl.sort` sorts only what one block holds.
MOST_SORTED_BY_TRITON = 4096


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    rows: int
    cols: int
    # The length of a third axis.
    inner: int = 1
    is_reproducible: bool = False

    def __str__(self) -> str:
        mode = REPRODUCIBLE if self.is_reproducible else ""
        return f"{mode}{self.op} {self.dtype} {'x'.join(map(str, self.shape))}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.rows, self.cols) + ((self.inner,) if self.inner > 1 else ())

    @property
    def is_example(self) -> bool:
        return self.op in (*QUANTIZED, "sampling", "moe_router")

    @property
    def is_selection(self) -> bool:
        """Whether it is the ready-made top-k or sampling."""
        return self.op.partition("_")[0] in ("top", "sample")

    @property
    def is_training(self) -> bool:
        return self.op.endswith(("backward", "entropy", "add_rms_norm", "add_layer_norm"))

    @property
    def has_triton(self) -> bool:
        """Whether a Triton kernel was written for it."""
        if self.is_training:
            return self.op.endswith(("softmax_backward", "add_layer_norm"))
        is_long_sort = self.op == "sort" and self.cols > MOST_SORTED_BY_TRITON
        return not (self.is_example or self.is_selection or self.is_reproducible or is_long_sort)

    def training_inputs(self, normal: Callable[..., torch.Tensor]) -> Tensors:
        x = normal(*self.shape)
        if self.op.endswith("entropy"):
            return x, torch.randint(self.cols, (self.rows,), device=x.device)
        other, is_centred = normal(*self.shape), "layer" in self.op
        if "softmax" in self.op:
            return x.log_softmax(1) if "log" in self.op else x.softmax(1), other
        if self.op.startswith("add_"):
            return x, other, *(normal(self.cols) for _ in range(1 + is_centred))
        mean = x.float().mean(1) * is_centred
        rstd = ((x - mean[:, None]).square().mean(1) + EPSILON).rsqrt()
        return x, other, normal(self.cols), rstd, *([mean] if is_centred else [])

    def inputs(self, device: str) -> Tensors:
        """A fresh set. The first is the matrix, and any after the third are small."""

        def normal(*shape: int) -> torch.Tensor:
            return torch.randn(shape, dtype=DTYPES[self.dtype], device=device)

        if self.is_training:
            return self.training_inputs(normal)
        x = normal(*self.shape)
        if self.op == "rms_norm":
            return x, normal(self.cols)
        if self.op == "layer_norm":
            # quack and FlashInfer take the weight and the bias in f32.
            weight, bias = normal(self.cols), normal(self.cols)
            return x, weight, bias, weight.float(), bias.float()
        if self.op in QUANTIZED:
            return x, normal(self.rows, self.cols), normal(self.cols)
        if self.op == "sampling":
            # The same banned tokens as bits for tilefold, and as a mask for PyTorch.
            banned = torch.rand((self.cols + 31) // 32, 32, device=device) < 0.1
            bits = (banned.long() << torch.arange(32, device=device)).sum(-1).int()
            labels = torch.randint(self.cols, (self.rows,), dtype=torch.int32, device=device)
            return x, bits, labels, banned.flatten()[: self.cols]
        if self.op == "moe_router":
            # A permutation in each row, since `torch.topk` breaks ties in no fixed way.
            return (x.argsort() / 32,)
        return (x,)


def examples(matrix_bytes: int, *, small: bool) -> list[Case]:
    cases = []
    for op in QUANTIZED:
        cases += [
            Case(op, "bf16", shapes.filling(matrix_bytes, "bf16", n), n) for n in (4096, 7168)
        ]
        cases += [] if small else [Case(op, "bf16", 64, 7168)]
    for cols in (50257, 128256):
        cases += [Case("sampling", "f32", rows, cols) for rows in ((2,) if small else (8, 512))]
    return cases + [
        Case("moe_router", "f32", n, EXPERTS) for n in ((37,) if small else (512, 65536))
    ]


def shrunk(case: Case) -> Case:
    if case.op == "outer_sum":
        return replace(case, rows=70, cols=256)
    most_rows = 100 if case.cols < 1024 else 2
    return replace(case, rows=min(case.rows, most_rows), cols=min(case.cols, 1 << 17))


def listed(op: str, dtype: str, rows: int, cols: int, inner: int) -> Case:
    plain = op.removeprefix(REPRODUCIBLE)
    return Case(plain, dtype, rows, cols, inner, is_reproducible=plain != op)


def all_cases(*, small: bool, most_telling: bool = False) -> list[Case]:
    """A full run's shapes, the most telling first, or a few small ones for the simulator."""
    matrix_bytes = 1 << (14 if small else 28)
    first, every = ([listed(*shape) for shape in part] for part in shapes.listed(matrix_bytes))
    cases = [shrunk(case) for case in first] if small else first
    if not most_telling:
        if small:
            last = {(case.op, case.dtype, case.is_reproducible): case for case in every}
            every = [shrunk(c) for c in last.values() if c.is_training or c.is_reproducible]
        cases = cases + examples(matrix_bytes, small=small) + every
    return list(dict.fromkeys(cases))
