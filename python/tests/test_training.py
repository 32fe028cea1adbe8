"""The norms and the loss, beyond what PyTorch's samples reach."""

import math

import pytest
import tilefold.torch as tf
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

each_mode = pytest.mark.parametrize("reproducible", [False, True])
each_norm = pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])


def leaves(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def with_gradients(outputs, inputs):
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    torch.manual_seed(1)
    grads = [torch.randn(each.shape).to(each.dtype) for each in outputs]
    return outputs, torch.autograd.grad(outputs, inputs, grads)


def added_then_normalised(name, x, residual, *arguments):
    return getattr(F, name)(x + residual, *arguments), x + residual


@each_norm
@each_mode
@pytest.mark.parametrize("shape", [(1025, 3), (2, 3, 65), (2, 5000), (0, 4), (3, 0)])
def test_a_norm_and_its_gradients(name, reproducible, shape):
    x, *affine = leaves(shape, *[shape[-1:]] * (1 if name == "rms_norm" else 2))
    found = getattr(tf, name)(x, shape[-1:], *affine, reproducible=reproducible)
    expected = getattr(F, name)(x, shape[-1:], *affine)
    assert_close(with_gradients(found, [x, *affine]), with_gradients(expected, [x, *affine]))


def test_a_row_of_one_has_no_gradient():
    x = torch.tensor([[5.0], [7.0]], requires_grad=True)
    assert with_gradients(tf.layer_norm(x, [1]), x)[1][0].tolist() == [[0], [0]]


@each_norm
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_the_default_epsilon_is_that_of_pytorch(name, dtype):
    x = torch.tensor([1e-4, -3e-4, 1e-8], dtype=dtype)
    assert_close(getattr(tf, name)(x, [3]), getattr(F, name)(x, [3]))


@each_norm
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_halves_with_a_weight_of_float32(name):
    x, weight = torch.randn(3, 8).bfloat16(), torch.randn(8)
    assert_close(getattr(tf, name)(x, [8], weight), getattr(F, name)(x, [8], weight))


@each_norm
@each_mode
@pytest.mark.parametrize("residual_shape", [(3, 2, 5), (2, 5)])
def test_add_and_norm_is_the_sum_and_its_norm(name, reproducible, residual_shape):
    inputs = leaves((3, 2, 5), residual_shape, *[(2, 5)] * (1 if name == "rms_norm" else 2))

    def fused(x, residual, *affine):
        return getattr(tf, f"add_{name}")(x, residual, (2, 5), *affine, reproducible=reproducible)

    expected = added_then_normalised(name, *inputs[:2], (2, 5), *inputs[2:])
    assert_close(with_gradients(fused(*inputs), inputs), with_gradients(expected, inputs))
    assert gradcheck(fused, inputs, fast_mode=True)
    assert gradgradcheck(fused, inputs, fast_mode=True)


@each_norm
@pytest.mark.parametrize("dtypes", [("bfloat16",) * 2, ("float16",) * 2, ("bfloat16", "float32")])
def test_add_and_norm_of_strided_halves(name, dtypes):
    x, residual = (torch.randn(33, 4).to(getattr(torch, dtype)).t() for dtype in dtypes)
    expected = added_then_normalised(name, x, residual, [33])
    assert_close(getattr(tf, f"add_{name}")(x, residual, [33]), expected)


@pytest.mark.parametrize("centred", [False, True])
def test_opcheck_of_add_and_norm(centred):
    x, weight, residual = leaves((3, 8), (8,), (3, 8), dtype=torch.float32)
    torch.library.opcheck(torch.ops.tilefold.add_norm, (x, weight, None, 1e-5, centred, residual))


@each_mode
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize(
    "kind", ["labels", "weighted labels", "probabilities", "weighted probabilities"]
)
def test_cross_entropy_with_each_option(reproducible, reduction, smoothing, kind):
    (x,) = leaves((3, 7, 2))
    labels = torch.tensor([[6, -100], [0, 3], [-100, 3]])
    target = labels if "labels" in kind else torch.rand_like(x).softmax(1)
    weight = torch.rand(7, dtype=x.dtype) if "weighted" in kind else None
    options = {"reduction": reduction, "label_smoothing": smoothing}

    def loss(x):
        return tf.cross_entropy(x, target, weight, **options, reproducible=reproducible)

    expected = F.cross_entropy(x, target, weight, **options)
    assert_close(with_gradients(loss(x), x), with_gradients(expected, x))
    again = torch.autograd.grad(loss(x).sum(), x, create_graph=True)
    assert_close(again, torch.autograd.grad(loss(x).sum(), x))
    assert gradgradcheck(loss, [x], fast_mode=True)


@pytest.mark.filterwarnings("ignore:size_average")
@pytest.mark.parametrize(
    ("shape", "target", "options"),
    [
        ((5,), torch.tensor(3), {"reduction": "none"}),
        ((5,), torch.full([5], 0.2), {}),
        ((2, 5), torch.tensor([3, 1], dtype=torch.uint8), {}),
        ((2, 5), torch.tensor([3, 1]), {"size_average": False}),
        ((2, 5), torch.tensor([3, 1]), {"reduce": False}),
        ((0, 5), torch.tensor([], dtype=torch.int64), {}),
        ((2, 9001), torch.tensor([9000, 4]), {}),
    ],
)
def test_cross_entropy_in_rarer_forms(shape, target, options):
    (x,) = leaves(shape, dtype=torch.float32)
    found, expected = (
        with_gradients(each.cross_entropy(x, target, **options), x) for each in (tf, F)
    )
    assert_close(found, expected, equal_nan=True)


def test_a_vector_of_logits_takes_a_vector_of_one_label():
    x, label = torch.randn(5), torch.tensor([3])
    assert_close(tf.cross_entropy(x, label), F.cross_entropy(x, label))


def test_an_ignored_row_is_not_smoothed():
    loss = tf.cross_entropy(torch.zeros(2, 2), torch.tensor([0, -100]), label_smoothing=0.1)
    assert loss.item() == pytest.approx(math.log(2))


@pytest.mark.parametrize(("reduction", "expected"), [("mean", math.nan), ("sum", 0.0)])
def test_every_label_ignored(reduction, expected):
    (x,) = leaves((2, 3))
    loss = tf.cross_entropy(x, torch.tensor([-100, -100]), reduction=reduction)
    assert loss.item() == pytest.approx(expected, nan_ok=True)
    assert not torch.autograd.grad(loss, x)[0].any()


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_the_gradient_in_place_takes_the_memory_of_the_logits(reduction):
    (x,), labels = leaves((4, 9)), torch.tensor([1, -100, 8, 0])
    logits = x * 2
    loss = tf.cross_entropy(logits, labels, reduction=reduction, inplace_backward=True)
    assert torch.equal(logits, x * 2)
    expected = with_gradients(F.cross_entropy(logits, labels, reduction=reduction), logits)
    found = with_gradients(loss, logits)
    assert_close(found, expected)
    assert found[1][0].data_ptr() == logits.data_ptr()


def test_logits_that_another_gradient_needs_are_not_lost_in_silence():
    (x,) = leaves((2, 3))
    loss = tf.cross_entropy(x.tanh(), torch.tensor([0, 1]), inplace_backward=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_under_checkpointing_the_logits_are_not_overwritten():
    (x,), labels = leaves((2, 3)), torch.tensor([0, 1])

    def loss(x):
        return tf.cross_entropy(x.tanh(), labels, inplace_backward=True)

    found = torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x)
    assert_close(found, torch.autograd.grad(F.cross_entropy(x.tanh(), labels), x))


def test_a_variance_may_be_changed_in_place():
    (x,) = leaves((4, 3))
    found, expected = (torch.autograd.grad(of.var(x, 0).add_(1).sum(), x) for of in (tf, torch))
    assert_close(found, expected)


def test_opcheck_of_the_gradient_in_place():
    arguments = (
        torch.tensor(2.0),
        torch.randn(2, 3),
        torch.tensor([0, 2]),
        -100,
        0.0,
        "mean",
        False,
    )
    torch.library.opcheck(torch.ops.tilefold.cross_entropy_backward_in_place, arguments)


def test_a_step_of_training_under_inductor():
    inputs = leaves((6, 16), (6, 16), (16,), (16, 11), dtype=torch.float32)
    labels = torch.tensor([0, 3, -100, 10, 5, 5])

    def step(x, residual, weight, head):
        y, total = tf.add_rms_norm(x, residual, [16], weight)
        # Inductor has nothing to generate, so the test needs no C++ compiler.
        return tf.cross_entropy(tf.layer_norm(y, [16]) @ head, labels, inplace_backward=True), total

    compiled = torch.compile(step, fullgraph=True)
    assert_close(with_gradients(compiled(*inputs), inputs), with_gradients(step(*inputs), inputs))
