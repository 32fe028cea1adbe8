"""Arguments by value, the grid, and keywords."""

import collections
import copy
import dataclasses
import inspect
import math

import numpy as np
import pytest
import torch
from tilefold import InvalidError

INTEGERS = {
    f"{sign}{bits}": f"{'uint' if sign == 'u' else 'int'}{bits}"
    for sign in "iu"
    for bits in (8, 16, 32, 64)
}
FLOATS = {
    "f8e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
QUANTISED = np.dtype([("d", "f2"), ("qs", "i1", 4)])


@pytest.mark.parametrize(("name", "dtype"), [*INTEGERS.items(), ("usize", "uint64")])
def test_an_integer_takes_its_whole_range_and_no_more(gpu, target, name, dtype):
    put, y, limits = gpu[f"put_{name}"], np.zeros(1, dtype), np.iinfo(dtype)
    for value in (limits.min, limits.max, np.int8(5), torch.tensor(7)):
        put(1, value, y)
        assert y.item() == int(value)
    for value in (limits.min - 1, limits.max + 1, 10**50):
        with pytest.raises(
            InvalidError, match=f"`value` is {value}, outside.*{name}.*{limits.max}"
        ):
            put(1, value, y)
    with pytest.raises(TypeError, match="`value` must be an integer, not float"):
        put(1, 1.0, y)


@pytest.mark.parametrize(("name", "dtype"), FLOATS.items())
def test_a_float_rounds_to_nearest_and_does_not_overflow(gpu, target, name, dtype):
    put, y, most = gpu[f"put_{name}"], torch.zeros(1, dtype=dtype), torch.finfo(dtype).max
    for value in (math.pi, -0.1, 3, np.float32(0.7), most):
        put(1, value, y)
        assert y.item() == torch.tensor(float(value), dtype=torch.float64).to(dtype).item()
    put(1, math.nan, y)
    assert math.isnan(y.item())
    with pytest.raises(InvalidError, match=f"outside the range of its {name}"):
        put(1, -2 * int(most), y)
    if name != "f8e4m3":
        put(1, -math.inf, y)
        assert y.item() == -math.inf
    with pytest.raises(TypeError, match="must be a real number, not str"):
        put(1, "1", y)


def test_a_bool_is_no_number(gpu):
    y = np.zeros(1, bool)
    for value in (True, np.False_):
        gpu.put_bool(1, value, y)
        assert y[0] == value
    with pytest.raises(TypeError, match="must be a bool, not int"):
        gpu.put_bool(1, 2, y)


def test_tuples_and_arrays_are_sequences(gpu, target):
    y = np.zeros((2, 2))
    gpu.plain(1, -7, (1.5, 65_000), np.array([-1, 2, -3]), y)
    assert y.tolist() == [[-7, 1.5], [65_000, -281]]


@pytest.mark.parametrize(
    ("pair", "steps", "error", "message"),
    [
        ((1.5, 65_536), [1, 2, 3], InvalidError, r"`pair.1` is 65536"),
        ((1.5, 1), [1, 2, 40_000], InvalidError, r"`steps\[2\]` is 40000"),
        ((1.5, 1, 2), [1, 2, 3], InvalidError, "`pair` must have 2 items, not 3"),
        (1.5, [1, 2, 3], TypeError, "`pair` must be a sequence of 2, not float"),
        ((1.5, 1), {1, 2, 3}, TypeError, "`steps` must be a sequence of 3, not set"),
        ((1.5, 1), {0: 1, 1: 2, 2: 3}, TypeError, "not dict"),
    ],
)
def test_a_wrong_part_is_named(gpu, pair, steps, error, message):
    with pytest.raises(error, match=message):
        gpu.plain(1, 0, pair, steps, np.zeros((2, 2)))


@dataclasses.dataclass
class Mixed:
    best: object
    steps: object
    wide: float
    flag: bool


Best = collections.namedtuple("Best", ["index", "value"])


@pytest.mark.parametrize(
    "mixed",
    [
        (True, -1e300, [-3, 4], (0.5, 9)),
        {"wide": -1e300, "flag": True, "steps": (-3, 4), "best": {"index": 9, "value": 0.5}},
        Mixed(Best(9, 0.5), [-3, 4], -1e300, True),
    ],
)
def test_a_struct_is_given_in_order_or_by_name(gpu, target, mixed):
    y, out = np.zeros((1, 6)), np.zeros(2, QUANTISED)
    gpu.records(1, mixed, {"d": -2.5, "qs": [1, -2, 3, -128]}, y, out.view("u1").reshape(2, 6))
    assert y.tolist() == [[1, -1e300, -3, 4, 0.5, 9]]
    assert (out["d"].tolist(), out["qs"].tolist()) == ([0, -2.5], [[0] * 4, [1, -2, 3, -128]])


@pytest.mark.parametrize("block", [{"d": 1}, {"d": 1, "q": []}, {"d": 1, "qs": [], "more": 2}])
def test_a_struct_needs_exactly_its_fields(gpu, block):
    with pytest.raises(InvalidError, match=r'`block` must have the fields \["d", "qs"\]'):
        gpu.records(1, (True, 0, [0, 0], (0, 0)), block, np.zeros((1, 6)), np.zeros((2, 6), "u1"))


def test_keywords_that_python_cannot_have_end_in_an_underscore(gpu):
    y = np.zeros(1, "u4")
    assert (
        str(inspect.signature(gpu.names)) == "(grid, stream_, lambda_, grid_, in_, *, stream=None)"
    )
    gpu.names(in_=y, grid_=3, lambda_=2, stream_=1, grid=1)
    assert y[0] == 123
    with pytest.raises(TypeError, match="kernel `names`: missing.*'stream_'"):
        gpu.names(1, stream=1, lambda_=2, grid_=3, in_=y)


def test_wrong_calls_name_the_parameters(gpu):
    y = np.zeros(1, "u4")
    for args, kwargs in [((1,), {}), ((1, y, y), {}), ((1, y), {"y": y}), ((1, y), {"z": 1})]:
        with pytest.raises(TypeError, match=r"kernel `count`: .*it takes \(grid, y, \*"):
            gpu.count(*args, **kwargs)


@pytest.mark.parametrize(
    ("grid", "error", "message"),
    [
        (1.0, TypeError, "the grid comes first.*float"),
        (np.zeros(4), TypeError, "the grid comes first.*ndarray"),
        (-1, InvalidError, "one to three numbers"),
        ((), InvalidError, "one to three numbers"),
        ((1, 1, 1, 1), InvalidError, "one to three numbers"),
        (2**64, InvalidError, "one to three numbers"),
        (2**31, InvalidError, "past the limit"),
        ((1, 65_536), InvalidError, "past the limit"),
    ],
)
def test_a_wrong_grid_is_refused(gpu, grid, error, message):
    with pytest.raises(error, match=message):
        gpu.count(grid, np.zeros(1, "u4"))


def test_an_empty_grid_runs_nothing(gpu):
    y = np.zeros(1, "u4")
    gpu.count((1, 0), y)
    gpu.count(np.int64(1), y)
    assert y[0] == 1


def test_a_module_lists_its_kernels(gpu):
    assert {"row_max", "put_f32"} < set(gpu) == set(dir(copy.copy(gpu)))
    assert repr(gpu.row_max) == "<kernel row_max(grid, x: View<f32>, y: ViewMut<f32>)>"
    assert (gpu.cluster_sum.threads, gpu.cluster_sum.cluster) == (32, 2)
    with pytest.raises(AttributeError, match="no kernel `row_min`, only.*row_max"):
        _ = gpu.row_min
