"""What PyTorch's samples leave out: long rows, special values, dtypes, autocast and bad arguments."""

import concurrent.futures
import math
import multiprocessing

import pytest
import tilefold
import tilefold.torch as tf
import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.testing import assert_close

REDUCTIONS = (
    "sum prod mean var std var_mean std_mean logsumexp amax amin max min argmax argmin any all"
)
ALONG = "softmax log_softmax cumsum cumprod logcumsumexp"
OF_A_DIM = f"{REDUCTIONS} {ALONG}".split()
LABELS = torch.tensor([0, 2])


def of_pytorch(name):
    return getattr(F if name in ("rms_norm", "layer_norm", "cross_entropy") else torch, name)


@pytest.mark.parametrize("name", OF_A_DIM)
def test_rows_that_need_a_workspace(name):
    x = 1 + torch.randn(2, 9001, dtype=torch.float64) / 100
    assert_close(getattr(tf, name)(x, 1), getattr(torch, name)(x, 1))


@pytest.mark.parametrize("name", OF_A_DIM)
def test_special_values(name):
    nan, inf = math.nan, math.inf
    x = torch.tensor([[2, nan, 7], [-inf, -inf, -inf], [0, -inf, 1], [1, inf, 2], [3, 3, 3]])
    # PyTorch's running mean turns an infinity into NaN, where ours is what a sum gives.
    x = x[[0, 4]] if name.endswith("_mean") else x
    assert_close(getattr(tf, name)(x, 1), getattr(torch, name)(x, 1), equal_nan=True)


@pytest.mark.parametrize("name", OF_A_DIM)
@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_an_empty_dim(name, dim):
    x = torch.ones(0, 3)
    try:
        expected = getattr(torch, name)(x, dim)
    except IndexError:
        with pytest.raises(IndexError, match="dim 0 to have non-zero size"):
            getattr(tf, name)(x, dim)
    else:
        assert_close(getattr(tf, name)(x, dim), expected, equal_nan=True)


@pytest.mark.parametrize("name", OF_A_DIM)
def test_a_broadcast_and_a_lazy_negation(name):
    x = torch.randn(1, 5, dtype=torch.complex64).conj().imag.expand(3, 5)
    assert x.is_neg()
    assert_close(getattr(tf, name)(x, 1), getattr(torch, name)(x, 1))


@pytest.mark.parametrize("k", [0, 1, 2048, 2049])
@pytest.mark.parametrize("largest", [False, True])
def test_top_k_on_either_side_of_its_kernels_limit(k, largest):
    x = torch.randperm(2200, dtype=torch.int32)
    assert_close(tf.topk(x, k, largest=largest), torch.topk(x, k, largest=largest))


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
def test_each_dtype_to_each_other(name):
    dtypes = [
        torch.bool,
        torch.uint8,
        torch.int8,
        torch.int32,
        torch.int64,
        torch.bfloat16,
        torch.float32,
    ]
    for source in dtypes:
        x = torch.tensor([100, 3.5, 2, 27]).to(source)
        for dtype in dtypes[name.startswith("cum") :]:
            assert_close(
                getattr(tf, name)(x, 0, dtype=dtype), getattr(torch, name)(x, 0, dtype=dtype)
            )


@pytest.mark.parametrize("name", ["prod", "cumprod"])
def test_gradients_of_products_with_zeros(name):
    x = (
        torch.tensor([[2, 0, 3, 4, 5], [2, 0, 3, 0, 5], [0, 2, 0, 3, 0.0]])
        .double()
        .requires_grad_()
    )
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: getattr(tf, name)(x, 1), [x], fast_mode=True)


@pytest.mark.parametrize(
    "function", [lambda t, x: t.amax(x, 1), lambda t, x: t.min(x), lambda t, x: t.std(x, 1)]
)
def test_gradients_of_equal_elements(function):
    x = torch.tensor([[1, 1, 1], [1, 4, 4.0]], requires_grad=True)
    assert_close(*(torch.autograd.grad(function(each, x).sum(), x) for each in (tf, torch)))


def dtypes_of(result):
    return [each.dtype for each in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "name", [*OF_A_DIM, "sort", "topk", "rms_norm", "layer_norm", "cross_entropy"]
)
def test_autocast_gives_the_dtypes_of_pytorch(device, name):
    """A fake tensor can be on a GPU that is not there, and goes through autocast all the same."""
    with FakeTensorMode():
        for dtype in (torch.bfloat16, torch.float32, torch.float64):
            x, labels = (
                torch.ones(2, 3, dtype=dtype, device=device),
                torch.ones(2, dtype=int, device=device),
            )
            argument = labels if name == "cross_entropy" else [3] if name.endswith("norm") else 1
            torch.set_autocast_enabled(device, True)
            try:
                found, expected = getattr(tf, name)(x, argument), of_pytorch(name)(x, argument)
            finally:
                torch.set_autocast_enabled(device, False)
            assert dtypes_of(found) == dtypes_of(expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_loss_under_autocast(compiled):
    x, head = torch.randn(2, 8), torch.randn(8, 3, requires_grad=True)

    def step(loss):
        with torch.autocast("cpu"):
            return loss(x @ head, LABELS)

    found = (torch.compile(step, fullgraph=True, backend="aot_eager") if compiled else step)(
        tf.cross_entropy
    )
    expected = step(F.cross_entropy)
    assert found.dtype == torch.float32
    assert_close(found, expected)
    assert_close(
        *(torch.autograd.grad(each, head) for each in (found, expected)), rtol=0.02, atol=0.02
    )


X = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "cause"),
    [
        ("sum", ([1, 2],), {}, "Tensor"),
        ("sum", (X, 2), {}, "out of range"),
        ("sum", (X, 0.5), {}, "integer"),
        ("softmax", (X, -3), {}, "out of range"),
        ("softmax", (X.long(), 1), {}, "int64"),
        ("argmax", (X[:0],), {}, "numel"),
        ("max", (X[:0],), {}, "numel"),
        ("var", (X, 0, True), {"correction": 1}, "not both"),
        ("topk", (X, 4), {}, "out of range"),
        ("topk", (X, -1), {}, "out of range"),
        ("layer_norm", (X, [3], None, X), {}, "bias"),
        ("layer_norm", (X, [3], X[0].double()), {}, "float64"),
        ("layer_norm", (X, [2]), {}, "normalized_shape"),
        ("cross_entropy", (X, torch.tensor([0, 3])), {}, "Target 3"),
        ("cross_entropy", (X, torch.tensor([0, -1]), X[0]), {}, "Target -1"),
        ("cross_entropy", (X, torch.tensor([0])), {}, "batch_size"),
        ("cross_entropy", (X, LABELS.int()), {}, "int32"),
        ("cross_entropy", (X, LABELS[:, None]), {}, "target size"),
        ("cross_entropy", (X, X.long()), {}, "floating point"),
        ("cross_entropy", (X, X), {"ignore_index": 1}, "ignore_index"),
        ("cross_entropy", (X, LABELS, X[:, 0]), {}, "3 classes"),
        ("cross_entropy", (X, LABELS), {"reduction": "all"}, "reduction"),
        ("cross_entropy", (X, LABELS), {"label_smoothing": 1.5}, "label_smoothing"),
    ],
)
def test_a_bad_argument_raises_what_pytorch_raises(name, arguments, options, cause):
    with pytest.raises((RuntimeError, TypeError, ValueError, IndexError)) as theirs:
        of_pytorch(name)(*arguments, **options)
    with pytest.raises(theirs.type, match=cause):
        getattr(tf, name)(*arguments, **options)


def test_what_is_unsupported_says_so():
    for x, cause in [
        (X.to_sparse(), "sparse"),
        (X.to(torch.float8_e5m2), "float8"),
        (X.to(torch.uint32), "uint32"),
    ]:
        with pytest.raises(NotImplementedError, match=cause):
            tf.sum(x)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        tf.sum(forward_ad.make_dual(X, X))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(tf.sum, (X,), (X,))
    with pytest.raises(RuntimeError, match="functorch transforms"):
        torch.func.grad(tf.sum)(X)
    with pytest.raises(RuntimeError, match="same device, but found meta and cpu"):
        tf.rms_norm(X, [3], X[0].to("meta"))


def test_meta_tensors_give_shapes():
    values, indices = tf.topk(X.to("meta"), 2)
    assert (values.shape, values.is_meta, indices.dtype) == ((2, 2), True, torch.int64)


def test_vmap_and_export():
    class Model(torch.nn.Module):
        def forward(self, x):
            return tf.softmax(tf.rms_norm(x, [5]), -1)

    x = torch.randn(3, 5)
    expected = F.rms_norm(x, [5]).softmax(-1)
    assert_close(torch.vmap(Model())(x), expected)
    assert_close(torch.export.export(Model(), (x,)).module()(x), expected)


def total(rows):
    return tf.sum(torch.ones(rows, 50), 1).tolist()


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_process_is_told_that_it_has_no_threads():
    total(300)
    with (
        multiprocessing.get_context("fork").Pool(1) as pool,
        pytest.raises(tilefold.UnavailableError, match="forked.*spawn"),
    ):
        pool.apply_async(total, [300]).get(600)


def test_threads_share_a_device():
    rows = torch.arange(8 * 9001).view(8, -1)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_close(torch.stack(list(pool.map(tf.sum, rows))), rows.sum(1))


def test_an_extreme_of_two_tensors_is_not_taken_for_one_along_a_dim():
    with pytest.raises(NotImplementedError, match="torch.minimum"):
        tf.min(torch.tensor([5, -2, 3]), torch.tensor(0))


def test_an_argument_of_the_wrong_kind_is_named():
    x = torch.zeros(2, 10)
    with pytest.raises(TypeError, match="`seed` is an int or a tensor"):
        tf.sample(x, [1, 2])
    with pytest.raises(TypeError, match="`normalized_shape` is a list"):
        tf.rms_norm(x, 10)
