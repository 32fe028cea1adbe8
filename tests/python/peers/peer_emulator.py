"""Runs an image through the emulator's command line.

With TILEFOLD_PEER_IMAGES=DIR, every image is also saved as DIR/TARGET/NAME.ptx or .hsaco.
"""

import functools
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from peer_buffers import Argument, Buffer, Scalar, typed

ROOT = Path(__file__).resolve().parents[3]
TOOLS = Path(os.environ.get("TILEFOLD_TOOLS") or ROOT / ".tools")
CACHE = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target") / "tmp" / "peers"


class Report(Exception):
    """The emulator found a fault. The message is its report."""


@functools.cache
def program() -> str:
    """The path of the emulator, which is built on first use."""
    command = [str(ROOT / "scripts" / "emulate"), "--build"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def suffix(target: str) -> str:
    return ".ptx" if target.startswith("sm_") else ".hsaco"


def keep(target: str, name: str, code: bytes) -> None:
    """Saves an image, if TILEFOLD_PEER_IMAGES asks for that."""
    if directory := os.environ.get("TILEFOLD_PEER_IMAGES"):
        path = Path(directory, target, name + suffix(target))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(code)


@dataclass(frozen=True)
class Launch:
    """A kernel in an image, and all that is needed to run it."""

    target: str
    code: bytes
    kernel: str
    grid: tuple[int, ...]
    block: int
    shared: int
    arguments: tuple[Argument, ...]

    def run(self) -> None:
        """Leaves the results in the buffers among the arguments, or raises `Report`."""
        with tempfile.TemporaryDirectory() as directory:
            image = Path(directory, "image" + suffix(self.target))
            image.write_bytes(self.code)
            out = Path(directory, "out")
            out.mkdir()
            command: list[str | Path] = [program(), image, self.kernel]
            command += ["--target", self.target, "--out", out, "--strict"]
            command += ["--grid", ",".join(map(str, self.grid)), "--block", str(self.block)]
            command += ["--shared", str(self.shared)]
            buffers: dict[str, Buffer] = {}
            for position, argument in enumerate(map(typed, self.arguments)):
                if isinstance(argument, Scalar):
                    command.append(f"{argument.ty}:{argument.value}")
                else:
                    name = f"{position}.npy"
                    buffers[name] = argument
                    np.save(Path(directory, name), argument.stored)
                    command.append(Path(directory, name))
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode == 1:
                raise Report(done.stderr)
            if done.returncode != 0:
                raise RuntimeError(f"the emulator ended with {done.returncode}:\n{done.stderr}")
            for name, buffer in buffers.items():
                saved = np.load(out / name)
                assert (saved.dtype, saved.shape) == (buffer.stored.dtype, buffer.stored.shape)
                buffer.stored = saved
