"""How long builds take. Run it with the Python that scripts/setup installs.

It makes crates in a temporary directory, with a cache of their own, and prints a table.
"""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TILEFOLD_TOOLS", ROOT / ".tools"))
SIX = (ROOT / "benches/codegen/six.rs").read_text()
LOOPS = (ROOT / "benches/build/loops.rs").read_text()
EDITS = 7

GENERIC = """use tilefold::prelude::*;
#[kernel(threads = P::THREADS, instances(LIST))]
pub fn sum<P: ReduceProblem<In = f32, Compute = f32>>(
    x: View<f32, Aligned>, y: ViewMut<f32>, mut scratch: Scratch<P>,
) {
    y.store(&block_reduce(&x.load([block_id(), 0]), Sum, &mut scratch), [block_id()]);
}"""


class Crate:
    """A library with one module of kernels."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        (directory / "src").mkdir(parents=True)
        (directory / "Cargo.lock").write_bytes((ROOT / "Cargo.lock").read_bytes())
        (directory / "tilefold").symlink_to(ROOT)
        (directory / "Cargo.toml").write_text(
            '[package]\nname = "timed"\nedition = "2024"\n[workspace]\nexclude = ["tilefold"]\n'
            '[dependencies]\ntilefold = { path = "tilefold", features = ["nvptx", "amdgpu"] }\n'
        )

    def build(self, target: str, module: str) -> tuple[float, int]:
        """Gives the seconds in the macro, and how many processes it started."""
        source = f"#[tilefold::kernels(targets({target}))] pub mod gpu {{\n{module}\n}}"
        (self.directory / "src/lib.rs").write_text(source)
        settings = {
            "TILEFOLD_TOOLS": str(TOOLS),
            "TILEFOLD_CACHE": str(self.directory / "cache"),
            "TILEFOLD_LOG": "keep",
            "CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR", str(ROOT / "target")),
        }
        done = subprocess.run(
            ["cargo", "build"],
            cwd=self.directory,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(done.stderr)
        spent = re.findall(r"tilefold: spent ([\d.]+)", done.stderr)
        return float(spent[-1]), done.stderr.count("tilefold: ran")

    def edited(self, target: str, module: str, edit: int) -> float:
        """The seconds in the macro for a module that no cache has seen."""
        return self.build(target, f"{module} const _: u8 = {edit};")[0]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def instances(count: int) -> str:
    shapes = (f"S<1, {1 + i % 4}>, S<1, {2 + i // 4}>, S<1, 32>, S<1, 4>" for i in range(count))
    problems = (f"<Reduce2dProblem<f32, f32, Reduce2dFactors<{shape}>>>" for shape in shapes)
    return GENERIC.replace("LIST", ", ".join(problems))


def in_child(crate: Crate, module: str) -> tuple[float, float]:
    """The seconds in the macro, and the megabytes of the largest process of the build."""
    read, write = os.pipe()
    if os.fork() == 0:
        spent, _ = crate.build("sm_90", module)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        os.write(write, f"{spent} {peak}".encode())
        os._exit(0)
    os.close(write)
    os.wait()
    spent, peak = map(float, os.read(read, 100).split())
    return spent, peak


def unoptimised(crate: Crate, kernel: str) -> tuple[float, int, int]:
    """One kernel of loops.rs: the median seconds, and its functions and lines of IR before any pass."""
    head, *kernels = LOOPS.split("#[kernel")
    module = head + "#[kernel" + next(text for text in kernels if f"fn {kernel}(" in text)
    spent = statistics.median(crate.edited("sm_90", module, n) for n in range(EDITS))
    newest = max(crate.directory.glob("cache/*/images/*/Nvidia/kernels.ll"), key=os.path.getmtime)
    text = newest.read_text()
    return spent, text.count("\ndefine "), text.count("\n")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        crate = Crate(Path(directory))
        print(f"from cold, the first target: {crate.build('sm_90', SIX)[0]:.1f} s")
        crate.build("gfx942", SIX)
        for target in ["sm_90", "gfx942"]:
            edits = [crate.edited(target, SIX, n) for n in range(EDITS)]
            middle = statistics.median(edits)
            print(f"after an edit, {target}: {middle:.2f} s, and at most {max(edits):.2f} s")
        nvcc = [TOOLS / "cuda/bin/nvcc", "-arch=sm_90", "-cubin", "-o", f"{directory}/cub.cubin"]
        cub = [*map(str, nvcc), str(ROOT / "benches/codegen/peers/cub.cu")]
        print(f"nvcc on CUB's six: {seconds(lambda: subprocess.run(cub, check=True)):.2f} s")
        spent, started = crate.build("sm_90", SIX)
        print(f"unchanged: {spent:.3f} s in the macro, {started} processes started")

        few, many = (in_child(crate, instances(count)) for count in (10, 100))
        print(f"10 instances: {few[0]:.1f} s, {few[1]:.0f} MB")
        print(f"100 instances: {many[0] / few[0]:.1f} x the time, {many[1] / few[1]:.1f} x memory")

        for extents in ["4x4", "8x8", "4x4x4"]:
            flat, nested = (unoptimised(crate, f"{kind}_{extents}") for kind in ("flat", "nested"))
            print(
                f"{extents}, flat / nested: {flat[1]} / {nested[1]} functions, "
                f"{flat[2]} / {nested[2]} lines, {flat[0]:.2f} / {nested[0]:.2f} s"
            )


if __name__ == "__main__":
    main()
