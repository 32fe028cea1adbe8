"""Pretrained models, patched, against themselves. `pytest -s` prints the figures of docs/models.md."""

import copy
import os
from pathlib import Path

import pytest
import tilefold.torch
import torch
import transformers
from torch.nn import functional
from watch import Watch

# The first has RMSNorms, and the second LayerNorms.
SMOLLM, DISTILGPT = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
IS_THOROUGH = bool(os.environ.get("TILEFOLD_THOROUGH"))
NEW_TOKENS, STEPS = (32, 8) if IS_THOROUGH else (8, 3)
PROMPT = "The capital of France is"
TEXT = "A reduction folds many numbers into one, in a fixed order."


class Pair:
    """A model, and a patched one that shares its weights. Dropout is off in both."""

    def __init__(self, name, dtype=torch.float32):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        self.prompt, self.text = (torch.tensor([tokenizer.encode(each)]) for each in (PROMPT, TEXT))
        self.name, self.norms = name, 2 * model.config.num_hidden_layers + 1
        self.theirs = model.eval()
        self.ours = copy.deepcopy(model, {id(each): each for each in model.parameters()})
        report = tilefold.torch.patch(self.ours)
        assert (len(report.patched), report.left) == (self.norms, {})


@pytest.fixture(scope="module", params=[SMOLLM, DISTILGPT])
def pair(request):
    try:
        return Pair(request.param)
    except OSError as error:
        if request.param == DISTILGPT:
            raise
        pytest.skip(f"{request.param} cannot be downloaded, so only {DISTILGPT} runs: {error}")


def generate(model, prompt, count, **options):
    """The new tokens, and the logits that each was chosen from."""
    options |= {"do_sample": False, "min_new_tokens": count, "max_new_tokens": count}
    options |= {"return_dict_in_generate": True, "output_logits": True}
    done = model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
    return done.sequences[0, -count:], torch.cat(done.logits)


def test_greedy_tokens_are_the_same(pair):
    their_tokens, their_logits = generate(pair.theirs, pair.prompt, NEW_TOKENS)
    with Watch() as watch:
        tokens, logits = generate(pair.ours, pair.prompt, NEW_TOKENS)
    assert (watch.ours, watch.theirs) == ({"norm": pair.norms * NEW_TOKENS}, {})
    assert torch.equal(tokens, their_tokens)
    error = (logits - their_logits).abs().max().item()
    print(f"\n{pair.name}: {pair.norms} norms, {NEW_TOKENS} tokens, logits within {error:.1e}")
    assert error < 5e-4


@pytest.mark.skipif(not IS_THOROUGH, reason="needs TILEFOLD_THOROUGH=1")
def test_bf16_is_about_as_near_to_f32_as_before(pair):
    """Near ties may fall the other way, so the tokens are only reported."""
    narrow = Pair(pair.name, torch.bfloat16)
    models = (pair.theirs, narrow.theirs, narrow.ours)
    with torch.no_grad():
        wide, *others = (model(pair.text).logits.float().log_softmax(-1) for model in models)
    theirs, ours = ((each - wide).square().mean().sqrt() for each in others)
    tokens = torch.stack([generate(model, pair.prompt, NEW_TOKENS)[0] for model in models])
    with_f32, with_ours = (tokens[1] == tokens[::2]).cumprod(1).sum(1)
    print(
        f"\n{pair.name}: in bf16 log-probabilities are off by {theirs:.3f}, patched {ours:.3f}; "
        f"unpatched it shares {with_f32} tokens with f32, and {with_ours} with the patched"
    )
    assert ours < 2 * theirs


def test_the_sampler_draws_among_the_top_k(pair):
    sampler = tilefold.torch.Sampler(temperature=1.5, top_k=20, seed=0)
    tokens, logits = generate(pair.theirs, pair.prompt, 3, logits_processor=[sampler])
    ranks = (logits > logits.gather(1, tokens[:, None])).sum(1)
    assert 0 < ranks.max() < 20


def train(model, text, cross_entropy):
    """The loss at each step, and the first step's gradients."""
    model = copy.deepcopy(model)
    optimizer, losses, first = torch.optim.SGD(model.parameters(), lr=2e-3), [], None
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = cross_entropy(model(text[:, :-1]).logits.flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        first = first or [each.grad for each in model.parameters()]
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses, dtype=torch.float64), first


def their_cross_entropy(logits, labels):
    """In f32 its own rounding, over a whole vocabulary, would be most of the difference."""
    return functional.cross_entropy(logits.double(), labels)


def test_the_loss_of_training_follows(pair):
    theirs, their_grads = train(pair.theirs, pair.text, their_cross_entropy)
    with Watch() as watch:
        ours, our_grads = train(pair.ours, pair.text, tilefold.torch.cross_entropy)
    assert (watch.ours["norm_backward"], watch.theirs) == (pair.norms * STEPS, {})
    errors = [(a - b).norm() / b.norm() for a, b in zip(our_grads, their_grads, strict=True)]
    print(
        f"\n{pair.name}: {STEPS} steps on {pair.text.numel()} tokens, loss {theirs[0]:.4f} to "
        f"{theirs[-1]:.4f}, ours within {(ours - theirs).abs().max():.1e}; each gradient within "
        f"{max(errors):.1e} of its norm"
    )
    assert theirs[-1] < theirs[0] - 0.05
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)
    assert max(errors) < 1e-4


@pytest.mark.skipif(not IS_THOROUGH, reason="needs TILEFOLD_THOROUGH=1")
def test_the_manual_s_example_runs(pair):
    manual, names = Path(__file__).parents[3] / "docs/models.md", {}
    example = manual.read_text().split("```python")[1].split("```")[0]
    with Watch() as watch:
        exec(example.replace(SMOLLM, pair.name), names)  # noqa: S102
    count = names["tokens"].numel() - pair.prompt.numel()
    assert count > 0 and watch.ours == {"norm": pair.norms * count, "sample": count}
