"""`Sampler` in `generate`, on a small random GPT-2."""

import math

import pytest
import tilefold
import torch
import transformers
from tilefold.torch import Sampler
from watch import Watch

VOCABULARY, PAD, STEPS = 40, 0, 6
PROMPTS = torch.tensor([[PAD, PAD, 3, 4], [5, 6, 7, 8]])


@pytest.fixture(scope="module")
def generate():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY,
        n_embd=16,
        n_layer=1,
        n_head=2,
        initializer_range=0.3,
        bos_token_id=None,
        eos_token_id=None,
        pad_token_id=PAD,
    )
    model = transformers.GPT2LMHeadModel(config).eval()

    def run(sampler, prompts=PROMPTS, **options):
        processors = [] if sampler is None else [sampler]
        mask = (prompts != PAD).long()
        return model.generate(
            prompts,
            attention_mask=mask,
            max_new_tokens=STEPS,
            logits_processor=processors,
            **options,
        )

    return run


def their_log_probs(logits, temperature=1.0, top_k=VOCABULARY, top_p=1.0, min_p=0.0):
    warpers = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(top_k),
            transformers.TopPLogitsWarper(top_p),
            transformers.MinPLogitsWarper(min_p),
        ]
    )
    return warpers(None, logits).log_softmax(-1)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top_k": 3},
        {"top_p": 0.6},
        {"min_p": 0.3},
        {"temperature": 0.7, "top_k": 9, "top_p": 0.9, "min_p": 0.1},
    ],
    ids=str,
)
def test_each_step_is_one_launch_and_has_the_distribution_of_transformers(generate, settings):
    reports = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    with Watch() as watch:
        done = generate(Sampler(**settings, seed=1), **reports)
    assert watch.ours == {"sample": STEPS}
    tokens = done.sequences[:, -STEPS:].T[..., None]
    scores, logits = torch.stack(done.scores), torch.cat(done.logits)
    expected = their_log_probs(logits, **settings).view_as(scores).gather(-1, tokens)
    torch.testing.assert_close(scores.gather(-1, tokens), expected, rtol=0, atol=1e-5)
    assert scores.isfinite().sum() == tokens.numel()


def test_draws_follow_the_probabilities_over_rows_and_steps():
    logits, counts = torch.tensor([0.5, 0.3, 0.15, 0.05]).log().expand(20, 4), torch.zeros(4)
    sampler = Sampler(temperature=2.0, top_k=3, seed=5)
    for length in range(20):
        counts += sampler(torch.zeros(20, length), logits).isfinite().sum(0)
    expected = 400 * their_log_probs(logits, 2.0, 3)[0].exp()
    # Chi-squared of two degrees of freedom is past 14 once in a thousand.
    assert counts[3] == 0 and ((counts - expected) ** 2 / expected)[:3].sum() < 14


def test_generate_s_own_sampling_changes_nothing(generate):
    sampler = Sampler(temperature=1.5, seed=2)
    expected = generate(sampler)
    assert not torch.equal(expected, generate(None))
    assert torch.equal(
        generate(sampler, do_sample=True, temperature=0.1, top_k=2, top_p=0.5), expected
    )


def test_generate_s_other_processors_come_first(generate):
    options = {"suppress_tokens": list(range(20)), "repetition_penalty": 5.0}
    assert generate(Sampler(seed=3), **options)[:, -STEPS:].min() >= 20
    assert torch.equal(generate(Sampler(temperature=0), **options), generate(None, **options))


def test_the_seed_decides(generate):
    def after(seed):
        torch.manual_seed(seed)
        return generate(Sampler())

    assert torch.equal(after(1), after(1)) and not torch.equal(after(1), after(2))
    assert not torch.equal(generate(Sampler(seed=1)), generate(Sampler(seed=2**64 - 1)))
    several = generate(Sampler(seed=1), PROMPTS[1:], do_sample=True, num_return_sequences=2)
    assert not torch.equal(*several)


def test_a_row_with_its_own_seed_does_not_depend_on_the_batch(generate):
    together = generate(Sampler(seed=[2**64 - 1, 8], pad_token_id=PAD))
    assert torch.equal(generate(Sampler(seed=[2**64 - 1]), PROMPTS[:1, 2:])[0], together[0, 2:])
    assert torch.equal(generate(Sampler(seed=[8]), PROMPTS[1:])[0], together[1])
    with pytest.raises(ValueError, match="1 seeds for a batch of 2"):
        generate(Sampler(seed=[1]))


def test_in_reproducible_mode_another_vendor_draws_the_same():
    sampler, logits = Sampler(top_p=0.9, seed=4, reproducible=True), torch.randn(2, VOCABULARY)
    with Watch() as watch:
        expected = sampler(PROMPTS, logits)
    assert watch.calls[0][-1] is True
    with tilefold.cpu("sim:gfx942"):
        assert torch.equal(sampler(PROMPTS, logits), expected)


def test_a_row_with_no_token_is_an_error():
    for broken in (math.nan, -math.inf):
        with pytest.raises(RuntimeError, match="has a NaN, or only -inf"):
            Sampler()(PROMPTS, torch.tensor([[0, 1], [broken, broken]]))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", -1),
        ("temperature", math.nan),
        ("top_k", -1),
        ("top_p", 1.5),
        ("min_p", 2),
        ("seed", -1),
        ("seed", [2**64]),
    ],
)
def test_a_setting_out_of_range_is_refused_at_once(name, value):
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        Sampler(**{name: value})
