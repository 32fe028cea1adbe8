"""Arrays on the CPU: layouts, the launcher's checks, and the ways of each library."""

import concurrent.futures
import copy
import os

import numpy as np
import pytest
import tilefold
import torch
from tilefold import FaultError, InvalidError, UnavailableError


def aligned(*shape, skew=0):
    """Of float32, `skew` elements past a multiple of 16 bytes."""
    return torch.arange(float(np.prod(shape) + skew))[skew:].view(shape).numpy()


def test_arrays_of_two_libraries_meet_in_one_launch(gpu, target):
    x, y = np.random.default_rng(1).standard_normal((3, 150), "f4"), torch.zeros(3)
    gpu.row_max(3, x, y)
    assert y.tolist() == x.max(1).tolist()


def random_view(random, shape):
    """A function that takes a view of `shape` from an array of 6 x 6 x 6 x 6."""
    order, index = random.permutation(4), []
    for len_ in shape:
        step = random.choice([-2, -1, 1, 2])
        room = (len_ - 1) * abs(step)
        low = random.integers(6 - room)
        index.append(
            slice(low, low + room + 1, abs(step))
            if step > 0
            else slice(low + room, low - 1 if low else None, step)
        )
    return lambda array: array.transpose(order)[tuple(index)]


def test_batches_take_any_strides_and_leave_the_gaps(gpu, target):
    random = np.random.default_rng(2)
    for round_ in range(20):
        shape = random.integers(1, 4, 4).tolist()
        x, y = random.integers(1000, size=(2, 6, 6, 6, 6), dtype="i4")
        source, written, expected = (
            random_view(random, shape)(x),
            random_view(random, shape),
            y.copy(),
        )
        if round_ % 4 == 0:
            source = np.broadcast_to(source[:, :1], shape)
        written(expected)[...] = source
        gpu.copy((shape[2] * shape[3], shape[1], shape[0]), source, written(y))
        np.testing.assert_array_equal(y, expected)


def test_missing_axes_have_one_element_and_more_are_refused(gpu):
    y = np.zeros((), "i4")
    gpu.copy(1, np.array([[7]], "i4"), y)
    assert y == 7
    gpu.copy(0, np.zeros((0, 3), "i4")[::-1], torch.zeros(0, dtype=torch.int32))
    for rank, message in [(3, "at most two axes"), (17, "`x` does not fit.*at most 16 axes")]:
        with pytest.raises(InvalidError, match=message):
            gpu.row_max(1, np.zeros([1] * rank, "f4"), np.zeros(1, "f4"))


def test_each_layout_takes_what_suits_it(gpu, target):
    rows, fixed, y = aligned(4, 8)[::-2, 4:], aligned(4), aligned(2, 4)
    gpu.layouts(2, rows, fixed, y)
    np.testing.assert_array_equal(y, rows + fixed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"aligned": aligned(2, 4, skew=1)}, "`aligned` must start on a multiple of 16"),
        ({"aligned": aligned(2, 6)[:, :4]}, "`aligned` is `Aligned`"),
        ({"aligned": aligned(2, 4)[:, ::-1]}, "`aligned` is `Aligned`"),
        ({"fixed": aligned(8)}, "`fixed` must hold 1 x 1 rows of 4"),
        ({"fixed": aligned(8)[::2]}, "`fixed` must be contiguous"),
        ({"fixed": aligned(4)[::-1]}, "`fixed` must be contiguous"),
        ({"y": aligned(3, 4)}, "`y` must hold 2 x 1 rows of 4"),
        ({"grid": (2, 2)}, "`y` is `PerBlock`, which needs a one-dimensional grid"),
    ],
)
def test_each_layout_refuses_what_does_not(gpu, change, message):
    fine = {"grid": 2, "aligned": aligned(2, 4), "fixed": aligned(4), "y": aligned(2, 4)}
    with pytest.raises(InvalidError, match=f"kernel `layouts`: {message}"):
        gpu.layouts(**fine | change)


def test_a_misaligned_element_is_refused(gpu):
    with pytest.raises(InvalidError, match="`y` is not aligned to its 4-byte elements"):
        gpu.count(1, np.zeros(8, "u1")[1:5].view("u4"))


def test_only_an_optional_view_may_be_none(gpu, target):
    bias, terms, y = aligned(4), aligned(2, 2, 4), aligned(4)
    for given in [(bias, terms), (None, terms), (bias, None), (None, None)]:
        gpu.optional(1, *given, y)
        expected = (0.5 if given[0] is None else bias) + (0.25 if given[1] is None else terms[1, 1])
        np.testing.assert_array_equal(y, expected)
    gpu.optional(1, None, None, None)
    with pytest.raises(TypeError, match="`y` is a `ViewMut<u32>`, and cannot be None"):
        gpu.count(1, None)


def test_shared_slices_take_their_lengths(gpu, target):
    x, y = np.arange(4, dtype="u4"), np.zeros(4, "u4")
    gpu.reverse(1, x, y, 5, words=13_000)
    assert y.tolist() == [1503, 1502, 1501, 1500]
    with pytest.raises(InvalidError, match=f"needs 400032 bytes of shared memory.*emu:{target}"):
        gpu.reverse(1, x, y, 5, 100_000)
    with pytest.raises(InvalidError, match="`bytes` is -1, outside the range of its length"):
        gpu.reverse(1, x, y, -1, 4)


def test_clusters_run_where_there_are_any(gpu):
    x, y = aligned(2, 128), aligned(4)
    gpu.cluster_sum(4, x, y)
    np.testing.assert_array_equal(y, x.sum(1).repeat(2))
    with pytest.raises(InvalidError, match="no multiple of its clusters of 2"):
        gpu.cluster_sum(3, x, y)
    with tilefold.cpu("emu:gfx942"), pytest.raises(UnavailableError, match="needs clusters of 2"):
        gpu.cluster_sum(4, x, y)


def test_only_an_aliased_view_may_overlap_a_written_one(gpu, target):
    x = aligned(8)
    gpu.scale(1, x[:4], torch.from_numpy(x)[:4], 3)
    assert x.tolist() == [0, 3, 6, 9, 4, 5, 6, 7]
    gpu.row_max(1, x[:4], x[4:])
    assert x[4] == 9
    for read, written in [(x, x), (x[:4], x[3:]), (x[4::-1], torch.from_numpy(x)[4:])]:
        with pytest.raises(InvalidError, match="`x` and `y` overlap, and one of them is written"):
            gpu.row_max(1, read, written)


def test_a_read_only_array_is_only_read(gpu):
    constant, y = np.frombuffer(aligned(4).tobytes(), "f4"), aligned(1)
    gpu.row_max(1, constant, y)
    assert y[0] == 3
    with pytest.raises(
        InvalidError, match="`y` is written by the kernel, but the array is read-only"
    ):
        gpu.row_max(1, y, constant)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.zeros(4), TypeError, "must hold float32, not float64"),
        (np.zeros(4, "i4"), TypeError, "must hold float32, not int32"),
        (np.zeros((1, 4), "u1"), TypeError, "must hold float32, not uint8"),
        (torch.zeros(4, dtype=torch.bfloat16), TypeError, "must hold float32, not bfloat16"),
        ([1.0], TypeError, "must be an array with DLPack, not list"),
        (np.zeros(4, ">f4"), InvalidError, "cannot be shared.*byte order"),
        (torch.zeros(4, device="meta"), InvalidError, "cannot be shared.*meta"),
        (torch.eye(2).to_sparse(), InvalidError, "cannot be shared.*layout"),
        (torch.zeros(4, dtype=torch.complex64).conj().imag, InvalidError, "is negated lazily"),
    ],
)
def test_a_wrong_array_is_named(gpu, x, error, message):
    with pytest.raises(error, match=f"kernel `row_max`: `x` {message}"):
        gpu.row_max(1, x, aligned(1))


def test_an_alias_and_a_generic_have_their_dtypes(gpu):
    with pytest.raises(TypeError, match="`x` must hold float32, not int32"):
        gpu.scale(1, np.zeros(4, "i4"), aligned(4), 1)
    with pytest.raises(TypeError, match="`y` must hold bfloat16, not float16"):
        gpu.put_bf16(1, 0, np.zeros(1, "f2"))


def test_a_tensor_whose_memory_was_freed_is_refused(gpu):
    x = torch.zeros(4)
    x.untyped_storage().resize_(0)
    with pytest.raises(InvalidError, match="`x` has no memory"):
        gpu.row_max(1, x, aligned(1))


def test_a_tuple_lies_along_the_last_axis(gpu):
    def fill(y):
        gpu.plain(1, 1, (2, 3), [4, 0, 0], y)

    y = np.zeros((2, 4))
    fill(y[::-1, 2:])
    assert y.tolist() == [[0, 0, 3, 4], [0, 0, 1, 2]]
    fill(y.view("u1")[:, :16])
    assert y[:, :2].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InvalidError, match=r"needs a last axis of 2.*shape is \[2, 4\]"):
        fill(y)
    for apart in (y[:, ::2], np.zeros((2, 3))[:, :2]):
        with pytest.raises(InvalidError, match="needs a contiguous last axis"):
            fill(apart)
    with pytest.raises(TypeError, match="must hold float64 or uint8.*not int64"):
        fill(np.zeros((2, 2), "i8"))


def test_autograd_is_not_bypassed_in_silence(gpu):
    x, y = torch.ones(4, requires_grad=True), torch.zeros(4)
    with pytest.raises(InvalidError, match="`x` requires a gradient"):
        gpu.scale(1, x, y, 2)
    product = (x * y).sum()
    with torch.no_grad():
        gpu.scale(1, x, y, 2)
    assert y.tolist() == [2] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    with torch.inference_mode():
        gpu.scale(1, x, made := torch.zeros(4), 3)
    assert made.tolist() == [3] * 4


def test_a_model_that_launches_can_be_copied_and_compiled(original):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gpu = tilefold.load(original)

        def forward(self, x):
            y = x.new_empty(len(x))
            self.gpu.row_max(len(x), 2 * x, y)
            return y + 1

    compiled = torch.compile(copy.deepcopy(Model()), backend="aot_eager")
    for rows in (2, 2, 3):
        x = torch.randn(rows, 5)
        assert torch.equal(compiled(x), 2 * x.amax(1) + 1)


def test_a_library_from_before_dlpack_1_works(gpu):
    class Old:
        def __init__(self, array):
            self.array, self.__dlpack_device__ = array, array.__dlpack_device__

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__(stream=stream)

    y = aligned(1)
    gpu.row_max(1, Old(aligned(5)), Old(y))
    assert y[0] == 4


@pytest.mark.skipif(not os.environ.get("TILEFOLD_THOROUGH"), reason="needs TILEFOLD_THOROUGH=1")
def test_an_array_of_jax_is_read_and_never_written(gpu):
    jnp = pytest.importorskip("jax.numpy")
    y = aligned(2)
    gpu.row_max(2, jnp.arange(6.0).reshape(2, 3), y)
    assert y.tolist() == [2, 5]
    with pytest.raises(InvalidError, match="`y` is written.*JAX's arrays are immutable"):
        gpu.row_max(1, y, jnp.zeros(1))


def test_a_fault_is_an_exception_and_writes_nothing(gpu, target):
    y = aligned(4)
    with pytest.raises(FaultError, match="kernel `scale`"):
        gpu.scale(1, aligned(3), y, 2)
    assert y.tolist() == [0, 1, 2, 3]


def test_a_race_is_found_without_the_simulator(gpu, monkeypatch):
    monkeypatch.setenv("TILEFOLD_STRICT", "1")
    with pytest.raises(FaultError, match=r"(?s)kernel `count`.*y\[0\]"):
        gpu.count(2, np.zeros(1, "u4"))


def test_the_cpu_has_no_stream(gpu):
    with pytest.raises(InvalidError, match="`stream` is for arrays on a GPU"):
        gpu.count(1, np.zeros(1, "u4"), stream=0)


def test_threads_write_each_other_s_gaps(gpu):
    x, y = aligned(8, 4), np.zeros((4, 8), "f4")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: gpu.scale(1, x[n], y[:, n], 2), range(8)))
    np.testing.assert_array_equal(y, 2 * x.T)
