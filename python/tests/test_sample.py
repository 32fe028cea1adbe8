"""Sampling."""

import math

import pytest
import tilefold.torch as tf
import torch
from torch.testing import assert_close

LOGITS = torch.tensor([0.5, 0.25, 0.125, 0.125]).log()
each_mode = pytest.mark.parametrize("reproducible", [False, True])


@each_mode
def test_tokens_follow_the_probabilities(reproducible):
    tokens = tf.sample(LOGITS.expand(200, 4), 7, reproducible=reproducible)
    expected = 200 * LOGITS.exp()
    # Chi-squared with three degrees of freedom passes this once in a thousand times.
    assert ((tokens.bincount(minlength=4) - expected) ** 2 / expected).sum() < 16.3


@each_mode
@pytest.mark.parametrize("as_tensor", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("top_k", 2, 2),
        ("top_p", 0.6, 2),
        ("top_p", 1e-8, 1),
        ("min_p", 0.4, 2),
        ("temperature", 0.0, 1),
    ],
)
def test_each_filter(reproducible, as_tensor, name, value, kept):
    options = {name: torch.tensor(value) if as_tensor else value, "reproducible": reproducible}
    tokens, log_probs = tf.sample(LOGITS.expand(16, 4), 1, **options, log_probs="filtered")
    assert set(tokens.tolist()) == set(range(kept))
    assert_close(log_probs, LOGITS[:kept].log_softmax(0)[tokens])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_raw_log_probabilities_of_a_long_strided_row(dtype):
    logits = torch.randn(9001, 2, 1).to(dtype).permute(1, 2, 0)
    tokens, log_probs = tf.sample(logits, 3, temperature=0.5, top_k=5, log_probs="raw")
    assert_close(log_probs, logits.float().log_softmax(-1).gather(-1, tokens[..., None])[..., 0])
    assert (logits.gather(-1, tokens[..., None]) >= logits.topk(5).values[..., -1:]).all()


def test_a_row_with_its_own_seed_draws_the_same_anywhere():
    logits, seeds = torch.randn(6, 50), torch.tensor([5, -1, 9, 2, 0, 77])
    tokens = tf.sample(logits, seeds, offset=4)
    assert torch.equal(tf.sample(logits.flip(0), seeds.flip(0), offset=4), tokens.flip(0))
    assert tf.sample(logits[1], 2**64 - 1, offset=4) == tokens[1]
    assert not torch.equal(tf.sample(logits, seeds, offset=5), tokens)


def test_a_row_without_a_distribution_gives_minus_one():
    logits = torch.tensor([[0, math.nan], [-math.inf, -math.inf], [0, 0], [0, 99]])
    assert tf.sample(logits, 0, top_p=torch.tensor([1, 1, 2, 1.0])).tolist() == [-1, -1, -1, 1]


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"seed": -1}, ValueError, "`seed`"),
        ({"top_k": -1}, ValueError, "`top_k`"),
        ({"top_p": 1.5}, ValueError, "`top_p`"),
        ({"temperature": math.inf}, ValueError, "`temperature`"),
        ({"log_probs": True}, ValueError, "`log_probs`"),
        ({"seed": torch.ones(2)}, TypeError, "`seed` must hold integers"),
        ({"offset": torch.tensor(1)}, RuntimeError, "`offset` has the shape"),
        ({"min_p": torch.ones(3)}, RuntimeError, "`min_p` has the shape"),
        ({"logits": torch.ones(2, 0)}, RuntimeError, "no token"),
        ({"logits": LOGITS.double()}, NotImplementedError, "float64"),
    ],
)
def test_a_bad_setting_is_named(options, error, cause):
    with pytest.raises(error, match=cause):
        tf.sample(**{"logits": LOGITS.expand(2, 4), "seed": 0} | options)


def test_opcheck():
    arrays = [torch.tensor([1, 2]), None, torch.ones(2), None, None, None]
    arguments = (torch.randn(2, 9), [0, 0, 3], [1.0, 0.9, 0.0], arrays, "raw", False)
    torch.library.opcheck(torch.ops.tilefold.sample, arguments)


def test_a_compiled_step_takes_any_offset():
    def step(logits, offset):
        return tf.sample(logits, 11, offset=offset, temperature=0.8, top_k=20)

    compiled, logits = torch.compile(step, fullgraph=True, backend="aot_eager"), torch.randn(3, 50)
    # That is more than the compiler would specialise for.
    for offset in range(12):
        assert torch.equal(compiled(logits, offset), step(logits, offset))
