"""A user's exported module as Python functions. The Rust runtime checks and packs each launch."""

import contextlib
import inspect
import keyword
import operator
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _devices, _dlpack, _native
from ._dlpack import Borrowed, Place
from ._errors import InvalidError, UnavailableError


def _signature(parameters: Sequence[str]) -> inspect.Signature:
    """A name that is a keyword or is taken gets an underscore at its end."""
    names = ["grid"]
    for name in (each.removeprefix("r#") for each in parameters):
        if not name.isidentifier():
            raise InvalidError(f"the manifest has a parameter {name!r}, which is no name")
        while keyword.iskeyword(name) or name in (*names, "stream"):
            name += "_"
        names.append(name)
    plain = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    stream = inspect.Parameter("stream", inspect.Parameter.KEYWORD_ONLY, default=None)
    return inspect.Signature([*plain, stream])


def _blocks(grid: Any) -> list[int]:
    """Along x, y and z."""
    try:
        given = grid if isinstance(grid, Sequence) else [grid]
        blocks = [operator.index(each) for each in given]
    except TypeError:
        raise TypeError(
            f"the grid comes first, as one to three integers, not {type(grid).__name__}"
        ) from None
    if not 1 <= len(blocks) <= 3 or not all(0 <= each < 1 << 64 for each in blocks):
        raise InvalidError(f"the grid must be one to three numbers of blocks, not {grid}")
    return blocks + [1] * (3 - len(blocks))


class Kernel:
    """A kernel of a loaded module: `kernel(grid, arguments..., stream=None)` launches it."""

    def __init__(self, native: "_native.ExportedKernel") -> None:
        self._native, self._parameters = native, native.parameters
        self.__name__ = native.name
        self.__signature__ = _signature([name for name, _, _ in self._parameters])
        self._untraced: Callable[..., None] | None = None

    @property
    def threads(self) -> int:
        """In a block."""
        return self._native.threads

    @property
    def cluster(self) -> int:
        """Blocks in a cluster, along x."""
        return self._native.cluster

    def __repr__(self) -> str:
        parameters = "".join(f", {name}: {rust_type}" for name, rust_type, _ in self._parameters)
        return f"<kernel {self.__name__}(grid{parameters})>"

    def __deepcopy__(self, memo: object) -> "Kernel":
        """As with a function, so that a model which holds one can be copied."""
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        # `torch.compile` fails on DLPack's protocol, so it must end its graph here. Its tracer is slow
        # to import, and is at work only in a program that has done so.
        if self._untraced is None and "torch._dynamo" in sys.modules:
            self._untraced = sys.modules["torch"].compiler.disable(self._launch)
        (self._untraced or self._launch)(args, kwargs)

    def _launch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        label = f"kernel `{self.__name__}`"
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{label}: {error}; it takes {self.__signature__}") from None
        grid, stream = _blocks(bound.args[0]), bound.kwargs.get("stream")
        values = list(bound.args[1:])
        arrays = {
            index: Borrowed(f"{label}: `{name}`", values[index], is_written=is_written)
            for index, (name, _, is_written) in enumerate(self._parameters)
            if is_written is not None and values[index] is not None
        }

        def launch(device: _native.Device, stream: int | None) -> None:
            for index, array in arrays.items():
                values[index] = array.capsule(stream)
            self._native.launch(device, grid, values)
            for array in arrays.values():
                array.note_launch()

        place = self._common_place(arrays)
        if place == _dlpack.CPU:
            if stream is not None:
                raise InvalidError(f"{label}: `stream` is for arrays on a GPU, and it has none")
            return launch(self._emulator(), None)
        with contextlib.ExitStack() as guards:
            for array in arrays.values():
                guards.enter_context(array.guard())
            own = [array.own_stream() for array in arrays.values()]
            known = (each for each in own if each is not None)
            chosen = next(known, 0) if stream is None else _dlpack.handle(stream)
            device = _devices.gpu(place.vendor, place.ordinal, chosen, None)
            launch(device, chosen)
            # DLPack orders the kernel after a library's earlier work, but not before its later work.
            if stream is None and any(each != chosen for each in own):
                device.synchronize()

    def _common_place(self, arrays: dict[int, Borrowed]) -> Place:
        places = {array.place for array in arrays.values()}
        if len(places) > 1:
            each = (f"`{self._parameters[at][0]}` on {array.place}" for at, array in arrays.items())
            raise InvalidError(
                f"kernel `{self.__name__}`: the arrays must be on one device, but there are "
                + ", ".join(each)
            )
        return places.pop() if places else _dlpack.CPU

    def _emulator(self) -> _native.Device:
        """An export has no code for the simulator, so the emulator stands in for that too."""
        kind, _, target = str(_devices.on_cpu(checks=True)).partition(":")
        targets = self._native.targets
        if kind == "sim" and target not in targets:
            # An image for NVIDIA needs no disassembler, and the newest has the most features.
            nvidia = [each for each in targets if each.startswith("sm_")]
            target = max(nvidia, key=lambda each: int(each[3:]), default=targets[0])
        return _native.Device.model(f"emu:{target}", True)


class Module:
    """The kernels of an export, as attributes or by `module[name]`. Iteration gives their names."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.__kernels = {kernel.__name__: kernel for kernel in kernels}

    def __getitem__(self, name: str) -> Kernel:
        return self.__kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        # `copy` asks for attributes before there are any.
        kernels: dict[str, Kernel] = vars(self).get("_Module__kernels", {})
        if name not in kernels:
            raise AttributeError(f"the module has no kernel `{name}`, only {list(kernels)}")
        return kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__kernels)

    def __dir__(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<tilefold module of {', '.join(self)}>"


def load(directory: str | os.PathLike[str]) -> Module:
    """The kernels that Rust's `MODULE.export(directory)` wrote, as functions over DLPack arrays.

    They are native code, so load only a directory that you trust. A file that cannot be read is an
    `OSError`, and a damaged or unknown one an `InvalidError`.
    """
    if not hasattr(_native, "load"):
        raise UnavailableError("this tilefold was built without images, so it can run no export")
    return Module([Kernel(each) for each in _native.load(directory)])
