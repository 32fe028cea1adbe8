"""quack and FlashInfer, which are peers where they are installed.

    python libraries.py NAME

calls each operation of one of them, so that it compiles what it needs before the benchmark's time
runs. It exits with 77 if the library is not installed.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass

import torch
from cases import EPSILON, Call, Case, all_cases

SKIPPED = 77


def quack(case: Case) -> Call:
    # The package's own `softmax` and `rmsnorm` are functions that hide these modules, and that go
    # through autograd.
    softmax, norms = (importlib.import_module(f"quack.{name}") for name in ("softmax", "rmsnorm"))
    calls: dict[str, Call] = {
        "softmax": lambda x: (softmax.softmax_fwd(x),),
        "rms_norm": lambda x, weight: (norms.rmsnorm_fwd(x, weight, eps=EPSILON)[0],),
        "layer_norm": lambda x, *affine: (norms.layernorm_fwd(x, *affine[2:], eps=EPSILON),),
    }
    return calls[case.op]


def flashinfer(case: Case) -> Call:
    sampling, norm = (importlib.import_module(f"flashinfer.{n}") for n in ("sampling", "norm"))
    calls: dict[str, Call] = {
        "softmax": lambda x: (sampling.softmax(x),),
        "rms_norm": lambda x, weight: (norm.rmsnorm(x, weight, EPSILON),),
        "layer_norm": lambda x, *affine: (norm.layernorm(x, *affine[2:], EPSILON),),
    }
    return calls[case.op]


@dataclass(frozen=True)
class Library:
    package: str
    # The types of each operation, where the output has the input's.
    types: dict[str, tuple[str, ...]]
    call: Callable[[Case], Call]

    def has(self, case: Case) -> bool:
        return case.dtype in self.types.get(case.op, ()) and not case.is_reproducible

    def version(self) -> str:
        return str(importlib.import_module(self.package).__version__)


LIBRARIES = {
    "quack": Library(
        "quack", dict.fromkeys(("softmax", "rms_norm", "layer_norm"), ("f32", "bf16")), quack
    ),
    "FlashInfer": Library(
        "flashinfer",
        {"softmax": ("f32",), "rms_norm": ("bf16",), "layer_norm": ("bf16",)},
        flashinfer,
    ),
}


def main(name: str) -> int:
    library = LIBRARIES[name]
    if not importlib.util.find_spec(library.package):
        print("it is not installed")
        return SKIPPED
    cases = [case for case in reversed(all_cases(small=False)) if library.has(case)]
    for case in {(case.op, case.dtype): case for case in cases}.values():
        library.call(case)(*case.inputs("cuda"))
    torch.cuda.synchronize()
    print(f"{name} {library.version()} is ready")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
