"""The kernels of kernels.rs in Triton, compiled ahead of time.

    python triton_primitives.py OUT_DIR

writes OUT_DIR/TARGET/NAME_LENGTH, and beside it the bytes of shared memory in NAME_LENGTH.shared.
Triton's sort is not stable and has no rule for NaN, and its `k` is a constant.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

THREADS = 256
TARGETS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}


@triton.jit
def cumsum(x: tl.tensor, y: tl.tensor, length: tl.constexpr) -> None:
    places = tl.arange(0, length)
    tl.store(y + places, tl.cumsum(tl.load(x + places)))


@triton.jit
def sort(x: tl.tensor, y: tl.tensor, length: tl.constexpr) -> None:
    places = tl.arange(0, length)
    tl.store(y + places, tl.sort(tl.load(x + places)))


@triton.jit
def kth(x: tl.tensor, y: tl.tensor, length: tl.constexpr) -> None:
    tl.store(y, tl.min(tl.topk(tl.load(x + tl.arange(0, length)), 64)))


def main() -> None:
    signature = {"x": "*fp32", "y": "*fp32", "length": "constexpr"}
    aligned = {(place,): [["tt.divisibility", 16]] for place in (0, 1)}
    triton.knobs.compilation.disable_line_info = True
    for name, target in TARGETS.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        options = {"num_warps": THREADS // target.warp_size, "enable_fp_fusion": True}
        for kernel in (cumsum, sort, kth):
            for length in (1024, 4096):
                source = ASTSource(kernel, signature, {"length": length}, aligned)
                # The newest PTX that the pinned `ptxas` takes.
                version = {"ptx_version": 90} if name == "sm_90" else {}
                built = triton.compile(source, target=target, options=options | version)
                code = built.asm["ptx"].encode() if name == "sm_90" else built.asm["hsaco"]
                path = folder / f"{kernel.__name__}_{length}"
                path.write_bytes(code)
                path.with_suffix(".shared").write_text(str(built.metadata.shared))


if __name__ == "__main__":
    main()
