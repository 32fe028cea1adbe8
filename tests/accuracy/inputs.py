"""Rows that are hard on floating-point arithmetic."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


def families(element: str, length: int, seed: int) -> dict[str, Array]:
    """Three rows of each kind, as `f64` values that the type holds exactly."""
    random, info = np.random.default_rng([seed, length]), torch.finfo(TYPES[element])

    def normal() -> Array:
        return random.standard_normal((3, length))

    def each(*values: float) -> Array:
        return np.array(values)[:, None]

    def planted(*values: float) -> Array:
        """One value in each row: first, last and anywhere."""
        rows = normal()
        rows[[0, 1, 2], [0, length - 1, int(random.integers(length))]] = values
        return rows

    root = float(np.sqrt(info.max))
    offset = min(0.1 / info.eps, info.max / 2)
    rows = {
        "normal": normal() * each(1, 4, 20),
        "near one": 1 + normal() / length,
        "offset": normal() + each(offset, -offset / 30, offset / 1000),
        "constant": np.ones((3, length)) * each(offset + 0.1, 1000.1, -0.1),
        "huge": normal() * each(root / 1000, root / 20, info.max / 8),
        "tiny": normal() * each(1 / root, 1000 / root, 1e-3),
        "subnormal": normal() * info.smallest_normal * each(1, 0.01, 4 * info.eps),
        "outlier": planted(*[min(1e6, info.max / 2)] * 2, -min(3 * root, info.max)),
        "infinite": planted(np.inf, -np.inf, np.nan),
    }
    return {
        name: torch.from_numpy(values).to(TYPES[element]).double().numpy()
        for name, values in rows.items()
    }
