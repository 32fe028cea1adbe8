"""What the scoreboard asks of a peer, and the launches that it gets back."""

import hashlib
import struct
from dataclasses import dataclass, field
from pathlib import Path

BYTES = {"f32": 4, "bf16": 2, "i32": 4, "i64": 8}


@dataclass(frozen=True)
class Case:
    """An operation along the middle axis of a dense [outer, length, inner] tensor."""

    target: str
    op: str
    dtype: str
    outer: int
    length: int
    inner: int

    @property
    def elements(self) -> int:
        return self.outer * self.length * self.inner

    @property
    def lanes(self) -> int:
        return 32 if self.target.startswith("sm_") else 64


@dataclass(frozen=True)
class Array:
    """A buffer. `data.rs` knows the inputs and the outputs by their names; others are scratch."""

    name: str
    dtype: str
    elements: int

    @property
    def size(self) -> int:
        return self.elements * BYTES[self.dtype]


@dataclass(frozen=True)
class Argument:
    """The address of `buffer` if there is one, then `words` of 32 bits, then zeros."""

    buffer: str | None = None
    size: int = 0
    words: tuple[int, ...] = ()

    @staticmethod
    def of(value: Array | float) -> "Argument":
        if isinstance(value, Array):
            return Argument(value.name, value.size)
        word = struct.pack("i" if isinstance(value, int) else "f", value)
        return Argument(words=struct.unpack("I", word))


@dataclass(frozen=True)
class Launch:
    image: str
    kernel: str
    grid: tuple[int, int]
    threads: int
    shared_bytes: int
    arguments: list[Argument]


@dataclass(frozen=True)
class Candidate:
    """One configuration. `trial` runs its kernels on `trial_shape`, to check their answer."""

    library: str
    configuration: str
    launches: list[Launch]
    trial_shape: tuple[int, int, int]
    trial: list[Launch] = field(repr=False)


def keep(cache: Path, code: bytes) -> str:
    """Stores an image under a name that its contents decide, and gives the name."""
    name = f"images/{hashlib.sha256(code).hexdigest()[:20]}"
    (cache / name).parent.mkdir(parents=True, exist_ok=True)
    (cache / name).write_bytes(code)
    return name
