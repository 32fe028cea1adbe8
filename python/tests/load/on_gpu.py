"""Arrays on a GPU. test_mock.py runs these with the emulated driver."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import tilefold
import torch
from mock_driver import IS_CUDA, captured, driver, new_stream
from producer import DEVICE_TYPE, Array
from tilefold import InvalidError, UnavailableError

X = np.arange(8, dtype="f4")


def zeros(**options):
    return Array(np.zeros(4, "f4"), **options)


def test_a_launch_copies_nothing_and_gives_each_array_back(gpu):
    x, y = Array(X, lambda x: x[6::-2]), zeros()
    copies, launches = driver.mock_copies(), driver.mock_launches()
    gpu.scale(1, x, y, 2)
    assert (driver.mock_copies(), driver.mock_launches()) == (copies, launches + 1)
    assert y.tolist() == [12, 8, 4, 0]
    assert (x.returned, y.returned) == (1, 1)
    assert x.streams == y.streams == [1 if IS_CUDA else 0]


def test_it_waits_for_a_library_whose_stream_it_does_not_know(gpu):
    x, y = Array(X), zeros()
    with captured(0), pytest.raises(tilefold.Error, match="StreamSynchronize failed"):
        gpu.scale(1, x, y, 2)


@pytest.mark.parametrize(
    "wrap",
    [
        int,
        lambda stream: SimpleNamespace(cuda_stream=stream),
        lambda stream: SimpleNamespace(ptr=stream),
        lambda stream: SimpleNamespace(__cuda_stream__=lambda: (0, stream)),
    ],
)
def test_a_given_stream_has_the_launch_and_is_not_waited_for(gpu, wrap):
    x, y, stream = Array(X), zeros(), new_stream()
    with captured(stream):
        gpu.scale(1, x, y, 2, stream=wrap(stream))
        assert y.tolist() == [0] * 4
    assert y.tolist() == [0, 2, 4, 6]
    assert x.streams == y.streams == [stream]


def test_a_wrong_stream_is_refused(gpu):
    for stream, error in [("main", TypeError), (True, TypeError), (-1, InvalidError)]:
        with pytest.raises(error, match="`stream`"):
            gpu.scale(1, Array(X), zeros(), 2, stream=stream)


@pytest.fixture(params=["torch", "cupy"])
def library(request, monkeypatch):
    """Passes arrays off as a library's own, and gives that a current stream on GPU 0."""
    stream, entered = new_stream(), []

    @contextlib.contextmanager
    def device(ordinal):
        entered.append(ordinal)
        yield
        entered.pop()

    def current():
        assert entered[-1] == 0
        return SimpleNamespace(**{"cuda_stream" if request.param == "torch" else "ptr": stream})

    class Own(Array):
        pass

    class Tensor(torch.Tensor):
        def __dlpack_device__(self):
            return self.own.__dlpack_device__()

        def __dlpack__(self, **options):
            return self.own.__dlpack__(**options)

    def make(host):
        own, tensor = Own(host), torch.zeros(1).as_subclass(Tensor)
        tensor.own = own
        return tensor if request.param == "torch" else own, own

    cuda = SimpleNamespace(Device=device, get_current_stream=current)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Own, cuda=cuda))
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "current_stream", current)
    yield SimpleNamespace(make=make, stream=stream)
    assert not entered


def test_a_known_library_s_current_stream_needs_no_wait(gpu, library):
    (x, _), (y, written) = library.make(X), library.make(np.zeros(4, "f4"))
    with captured(library.stream):
        gpu.scale(1, x, y, 2)
        assert written.tolist() == [0] * 4
    assert (written.tolist(), written.streams) == ([0, 2, 4, 6], [-1])

    other = new_stream()
    gpu.scale(1, x, y, 3, stream=other)
    assert (written.tolist(), written.streams) == ([0, 3, 6, 9], [-1, other])


def test_a_stranger_joins_a_known_library_s_stream(gpu, library):
    x, (y, written) = Array(X), library.make(np.zeros(4, "f4"))
    gpu.scale(1, x, y, 2)
    assert (x.streams, written.tolist()) == ([library.stream], [0, 2, 4, 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flags": 1}, "`y` is written by the kernel, but the array is read-only"),
        ({"flags": 2}, "`y` was copied"),
        ({"device": (DEVICE_TYPE, 1)}, r"one device.*`x` on (cuda|hip):0, `y` on (cuda|hip):1"),
        ({"device": (8, 0)}, "`y` is on DLPack's device type 8"),
    ],
)
def test_a_refused_array_launches_nothing(gpu, options, message):
    x, y, launches = Array(X), zeros(**options), driver.mock_launches()
    with pytest.raises(InvalidError, match=message):
        gpu.scale(1, x, y, 2)
    assert driver.mock_launches() == launches
    assert (x.returned, y.returned) == (len(x.lent), len(y.lent))


def test_the_cpu_is_another_device(gpu):
    with pytest.raises(InvalidError, match="one device.*`x` on cpu, `y` on (cuda|hip):0"):
        gpu.scale(1, X, zeros(), 2)


def test_a_gpu_that_is_not_there_is_named(gpu):
    for device, name in [
        ((DEVICE_TYPE, 1), "(cuda|hip):1"),
        ((12 - DEVICE_TYPE, 0), "(cuda|hip):0"),
    ]:
        with pytest.raises(UnavailableError, match=f"cannot open {name}"):
            gpu.optional(1, None, None, zeros(device=device))


def test_the_launcher_s_checks_hold(gpu):
    x = Array(X)
    with pytest.raises(InvalidError, match="`x` and `y` overlap"):
        gpu.row_max(1, x, x)


def test_shared_memory_past_48_kb_is_asked_for(gpu):
    y = Array(np.zeros(4, "u4"))
    gpu.reverse(1, Array(np.arange(4, dtype="u4")), y, 5, 13_000)
    assert y.tolist() == [1503, 1502, 1501, 1500]


def test_clusters_run_on_nvidia(gpu):
    x, y = Array(np.ones((2, 128), "f4")), zeros()
    with contextlib.nullcontext() if IS_CUDA else pytest.raises(UnavailableError, match="clusters"):
        gpu.cluster_sum(4, x, y)
    assert y.tolist() == [128 * IS_CUDA] * 4
