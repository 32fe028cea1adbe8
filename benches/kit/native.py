"""tilefold and CUB, called through ctypes on PyTorch's memory and stream."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import selection
import torch
from cases import CHOSEN, EPSILON, EXPERTS, QUANTIZED, REPRODUCIBLE, TEMPERATURE, Case, Tensors
from liger_calls import SMOOTHING

# Either library returns an error if it needs more.
WORKSPACE_BYTES = 64 << 20
PROFILED_WORKSPACE_BYTES = 1 << 20


class Array(ctypes.Structure):
    """`Array` in library.rs."""

    _fields_ = (("address", c_uint64), ("rows", c_size_t), ("row_bytes", c_size_t))


def describe(tensor: torch.Tensor) -> Array:
    if not tensor.is_contiguous():
        raise ValueError("the kit passes only dense tensors")
    rows = len(tensor) if tensor.dim() > 1 else 1
    return Array(tensor.data_ptr(), rows, tensor.nbytes // rows)


def load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path.resolve()))
    launch = [c_void_p, c_char_p, ctypes.POINTER(Array), c_size_t, c_float]
    signatures: dict[str, tuple[list[Any], Any]] = {
        "kit_error": ([], c_char_p),
        "kit_open": ([c_void_p], c_void_p),
        "kit_open_profiler": ([c_char_p], c_void_p),
        "kit_launch": (launch, c_bool),
        "kit_launch_on_copies": (launch, c_bool),
        "kit_save_profiles": ([c_void_p, c_char_p], c_bool),
    }
    for name, (arguments, result) in signatures.items():
        getattr(library, name).argtypes, getattr(library, name).restype = arguments, result
    return library


class Tilefold:
    """A `stream` of 0 opens the simulator, which works on CPU tensors."""

    def __init__(self, path: Path, device: str, stream: int) -> None:
        self.library = load(path)
        self.device, self.start = self.checked(self.library.kit_open(stream)), "kit_launch"
        self.workspace = torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device=device)

    def checked(self, result: int | None) -> int:
        if not result:
            raise RuntimeError(self.library.kit_error().decode())
        return result

    def launch(self, case: Case, *tensors: torch.Tensor, scalar: float = EPSILON) -> None:
        name = f"{REPRODUCIBLE * case.is_reproducible}{case.op}_{case.dtype}".encode()
        arrays = (Array * len(tensors))(*map(describe, tensors))
        start = getattr(self.library, self.start)
        self.checked(start(self.device, name, arrays, len(tensors), scalar))

    def train(self, case: Case, x: torch.Tensor, *others: torch.Tensor) -> Tensors:
        def each_row() -> torch.Tensor:
            return x.new_empty(len(x), dtype=torch.float32)

        if case.op in SMOOTHING:
            losses = each_row()
            self.launch(case, x, *others, losses, self.workspace, scalar=SMOOTHING[case.op])
            return x, losses
        vectors = range(2 if "layer" in case.op else 1 if "norm" in case.op else 0)
        outputs = [torch.empty_like(x)]
        if case.op.startswith("add_"):
            outputs += [torch.empty_like(x), *(each_row() for _ in vectors)]
        else:
            outputs += [x.new_empty(case.cols) for _ in vectors]
        self.launch(case, x, *others, *outputs, self.workspace)
        return tuple(outputs)

    def run(self, case: Case, x: torch.Tensor, *others: torch.Tensor) -> Tensors:
        rows, cols, *inner = x.shape
        if case.is_training:
            return self.train(case, x, *others)
        if case.op in QUANTIZED:
            quantized = torch.empty_like(x, dtype=QUANTIZED[case.op])
            scales = x.new_empty(rows, dtype=torch.float32)
            self.launch(case, x, *others, quantized, scales)
            return others[0], quantized, scales
        if case.op == "sampling":
            results = x.new_empty((rows, 3))
            self.launch(case, x, *others[:2], results, scalar=TEMPERATURE)
            return results.view(torch.int32)[:, 0], results[:, 1], results[:, 2]
        if case.op == "moe_router":
            experts = x.new_empty((rows, CHOSEN), dtype=torch.int32)
            weights, counts = x.new_empty((rows, CHOSEN)), experts.new_zeros(EXPERTS)
            self.launch(case, x, experts, weights, counts)
            return experts, weights, counts
        if case.op == "top_k":
            values = x.new_empty((rows, selection.k_of(x)))
            indices = torch.empty_like(values, dtype=torch.int64)
            self.launch(case, x, values, indices, self.workspace)
            return values, indices
        if filters := selection.SAMPLING.get(case.op):
            tokens = x.new_empty(rows, dtype=torch.int64)
            self.launch(case, x, tokens, self.workspace, scalar=filters.temperature)
            return (tokens,)
        if case.op == "sort":
            values, indices = torch.empty_like(x), torch.empty_like(x, dtype=torch.int64)
            self.launch(case, x, values, indices, self.workspace)
            return values, indices
        if case.op in ("softmax", "rms_norm", "layer_norm", "cumsum"):
            y = torch.empty_like(x)
            self.launch(case, x, *others[:2], y, self.workspace)
            return (y,)
        dtype = torch.int64 if case.op == "argmax" else x.dtype
        y = x.new_empty(cols if case.op == "outer_sum" else (rows, *inner), dtype=dtype)
        self.launch(case, x, y, self.workspace)
        return (y,)


class Profiler(Tilefold):
    """Runs on copies of CPU tensors, on the emulator of `target`, and leaves the outputs unwritten."""

    def __init__(self, path: Path, target: str) -> None:
        self.library, self.start = load(path), "kit_launch_on_copies"
        self.device = self.checked(self.library.kit_open_profiler(target.encode()))
        self.workspace = torch.zeros(PROFILED_WORKSPACE_BYTES, dtype=torch.uint8)

    def save(self, path: Path) -> None:
        """Writes the profiles of the launches so far."""
        self.checked(self.library.kit_save_profiles(self.device, bytes(path)))


class Cub:
    """CUB's device-wide reductions and scan. PyTorch's sort is CUB's."""

    @staticmethod
    def has(case: Case) -> bool:
        return case.op in ("sum", "argmax") or (case.op == "cumsum" and case.rows == 1)

    def __init__(self, path: Path, device: str, stream: int) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.stream = stream
        self.workspace = torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device=device)
        number = self.library.cub_version()
        self.version = f"{number // 100000}.{number // 100 % 1000}.{number % 100}"

    def run(self, case: Case, x: torch.Tensor) -> Tensors:
        function = getattr(self.library, f"cub_{case.op}_{case.dtype}")
        function.argtypes = [c_void_p, c_void_p, c_int, c_int, c_void_p, c_size_t, c_void_p]
        if not x.is_cuda:
            raise RuntimeError("CUB was built and loaded, but runs only on a GPU")
        pairs = case.op == "argmax"
        y = x.new_empty((len(x), 2), dtype=torch.int32) if pairs else x.new_empty(len(x))
        y = torch.empty_like(x) if case.op == "cumsum" else y
        workspace = self.workspace.data_ptr(), WORKSPACE_BYTES
        if code := function(x.data_ptr(), y.data_ptr(), *x.shape, *workspace, self.stream):
            raise RuntimeError(f"CUB returned CUDA error {code}")
        return (y[:, 0] if pairs else y,)
