"""Runs scripts/demo, and says what NumPy expects of it."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from crates import ROOT
from numpy.typing import NDArray

Array = NDArray[Any]

ALL_TARGETS = ["sm_75", "sm_80", "sm_90", "sm_100"]
ALL_TARGETS += ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
NORMS = ["softmax", "rmsnorm", "layernorm"]
FOR_FLOATS = ["mean", "var", *NORMS]
ALONG = ["cumsum", "cummax", "sort", "argsort"]
ALL_OPS = ["sum", "max", "min", "argmax", "argmin", *ALONG, *FOR_FLOATS]
EPSILON = 1e-5


def demo(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [str(part) for part in [ROOT / "scripts/demo", *arguments]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def result(file: Path, *arguments: object) -> Array:
    with tempfile.TemporaryDirectory() as directory:
        done = demo(file, "-o", Path(directory, "out.npy"), *arguments)
        assert done.returncode == 0, done.stderr
        return np.asarray(np.load(Path(directory, "out.npy")))


def dtypes_of(op: str) -> list[str]:
    return ["float16", "float32", "float64"] + ([] if op in FOR_FLOATS else ["int32", "int64"])


def axes_of(op: str) -> list[int]:
    """Those of a matrix that `op` works along."""
    return [1] if op in NORMS else [0, 1]


def data(shape: tuple[int, ...], dtype: str) -> Array:
    return (np.random.default_rng(1).standard_normal(shape) * 4).astype(dtype)


def rounded_to_bf16(x: Array) -> Array:
    """To eight significant bits, with ties to even. It is for values in bf16's normal range."""
    fraction, exponent = np.frexp(x.astype("float64"))
    return np.asarray(np.ldexp(np.rint(fraction * 256), exponent - 8), "float32")


def reference(op: str, x: Array, axis: int) -> tuple[Array, Array | float]:
    """The result, and the size of the terms that may have cancelled in it."""

    def mean_square(x: Array) -> Array:
        return np.asarray((x * x).mean(axis, keepdims=True))

    match op:
        case "softmax":
            powers = np.exp(x - x.max(axis, keepdims=True))
            return powers / powers.sum(axis, keepdims=True), 0
        case "rmsnorm":
            return x / np.sqrt(mean_square(x) + EPSILON), 0
        case "layernorm":
            deviation = np.sqrt(x.var(axis, keepdims=True) + EPSILON)
            centred = x - x.mean(axis, keepdims=True)
            return centred / deviation, np.sqrt(mean_square(x)) / deviation
        case "sum":
            return x.sum(axis), np.linalg.norm(x, axis=axis)
        case "mean":
            return x.mean(axis), np.linalg.norm(x, axis=axis) / x.shape[axis]
        case "cumsum":
            return x.cumsum(axis), np.sqrt(np.square(x, dtype="float64").cumsum(axis))
        case "cummax":
            return np.maximum.accumulate(x, axis), 0
        case "argsort":
            return x.argsort(axis, kind="stable"), 0
        case _:
            return getattr(np, op)(x, axis), 0


class Answer:
    """NumPy's result, computed in f64, and how far the demo's may lie from it."""

    def __init__(self, op: str, x: Array, axis: int, as_bf16: bool = False) -> None:
        x = rounded_to_bf16(x) if as_bf16 else x
        self.dtype = x.dtype if op in NORMS else reference(op, x[:1, :1], axis)[0].dtype
        wide = x.astype("float64") if x.dtype.kind == "f" else x
        self.expected, cancelled = reference(op, wide, axis)
        self.tolerance: Array | float = 0
        if self.dtype.kind == "f" and op not in ("max", "min", "cummax", "sort"):
            # The work is done in f32 or f64, and a result of 16 bits is then rounded.
            error = 1e-12 if self.dtype == "float64" else 2e-5
            rounding = 2.0**-8 if as_bf16 else 2.0**-11 if self.dtype == "float16" else 0
            # Each level of a tree of sums may lose one part in 200 of that error.
            floor = error / 200 * np.log2(x.shape[axis]) * cancelled
            floor += float(np.finfo(self.dtype).smallest_subnormal)
            self.tolerance = (error + rounding) * np.abs(self.expected) + floor

    def check(self, got: Array) -> None:
        assert got.dtype == self.dtype, f"the type is {got.dtype}, not {self.dtype}"
        assert got.shape == self.expected.shape, f"{got.shape} is not {self.expected.shape}"
        wrong = ~(np.abs(got - self.expected) <= self.tolerance)
        assert not wrong.any(), (
            f"{wrong.sum()} of {wrong.size} results are wrong, first at {np.argwhere(wrong)[0]}: "
            f"{got[wrong][0]} for {self.expected[wrong][0]}"
        )
