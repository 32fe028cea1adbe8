"""Holds top-k to `torch.topk`, and sampling to the logits processors of `transformers`.

The logits are those of distilbert/distilgpt2, which it downloads. The references work in `f64`.
"""

import argparse
import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from inputs import TYPES

MODEL = "distilbert/distilgpt2"
# The next token is nearly certain after some of its words, and wide open after others.
TEXT = "The President of the United States said"
# How far on the wrong side of a filter's bound a token may be, and how far off a log-probability.
LENIENCE, LOG_ERROR = 3e-6, 1.5e-5


class Settings(NamedTuple):
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0

    def loosened(self, by: float) -> "Settings":
        top_p = self.top_p + by if self.top_p < 1 else 1.0
        return self._replace(top_p=top_p, min_p=self.min_p * (1 - by))


EVERY_FILTER = Settings(0.8, 200, 0.95, 0.01)
SETTINGS = {
    "f32": (
        Settings(top_k=50),
        Settings(top_p=0.9),
        Settings(0.7, top_p=0.5),
        Settings(1.5, min_p=0.05),
        Settings(1.2, 5000, 0.99),
        EVERY_FILTER,
    ),
    "bf16": (Settings(top_p=0.9), EVERY_FILTER),
    "f16": (Settings(top_p=0.9), EVERY_FILTER),
}
TOP_KS = {"f32": (1, 50, 2048), "bf16": (50,), "f16": (50,)}


def model_logits() -> torch.Tensor:
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
    with torch.no_grad():
        return transformers.AutoModelForCausalLM.from_pretrained(MODEL)(**tokens).logits[0]


def ours(runner: Path, element: str, x: torch.Tensor, *operation: object) -> torch.Tensor:
    command = [str(part) for part in (runner, element, x.shape[1], *operation)]
    given = x.numpy().astype("<f8").tobytes()
    return torch.tensor(np.frombuffer(subprocess.check_output(command, input=given), "<f8"))


def top_k_agrees(runner: Path, element: str, x: torch.Tensor, k: int, *, largest: bool) -> bool:
    """`torch.topk` breaks ties in no fixed way, so the indices are those of a stable sort."""
    got = ours(runner, element, x, "largest" if largest else "smallest", k)
    values, indices = got.view(2, len(x), k)
    order = x.sort(dim=1, descending=largest, stable=True).indices[:, :k]
    same = torch.equal(values, x.topk(k, largest=largest).values)
    same &= torch.equal(indices.long(), order)
    print(f"{element} {'largest' if largest else 'smallest'} {k}: {'same' if same else 'WRONG'}")
    return bool(same)


def kept_by_transformers(x: torch.Tensor, settings: Settings) -> torch.Tensor:
    """With the logits that equal the least kept one, of which its top-p keeps only some."""
    steps = [transformers.TemperatureLogitsWarper(settings.temperature)]
    steps += [transformers.TopKLogitsWarper(settings.top_k)] if settings.top_k else []
    steps += [transformers.TopPLogitsWarper(settings.top_p)] if settings.top_p < 1 else []
    steps += [transformers.MinPLogitsWarper(settings.min_p)] if settings.min_p else []
    scores = transformers.LogitsProcessorList(steps)(torch.zeros((len(x), 0)), x)
    return x >= x.masked_fill(scores == -math.inf, math.inf).amin(1, keepdim=True)


def sampling_agrees(runner: Path, element: str, x: torch.Tensor, settings: Settings) -> bool:
    tokens, logs, raws, cutoffs = ours(runner, element, x, "sample", *settings).view(4, len(x), 1)
    kept = x >= cutoffs
    fewest, exact, most = (
        kept_by_transformers(x, settings.loosened(by)).sum(1) for by in (-LENIENCE, 0, LENIENCE)
    )
    counts = kept.sum(1)
    filtered = (x / settings.temperature).masked_fill(~kept, -math.inf)
    worst = max(
        float((scores.log_softmax(1).gather(1, tokens.long()) - got).abs().max())
        for scores, got in ((filtered, logs), (x, raws))
    )
    passed = bool(((fewest <= counts) & (counts <= most)).all()) and worst <= LOG_ERROR
    print(
        f"{element} {settings}: keeps {counts.min()} to {counts.max()}, the same in "
        f"{(counts == exact).sum()} of {len(x)} rows; log-probabilities within {worst:.1e}"
        + ("" if passed else " WRONG")
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="real_logits.rs, built")
    runner = parser.parse_args().runner
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    logits, outcomes = model_logits(), []
    for element, all_settings in SETTINGS.items():
        x = logits.to(TYPES[element]).double()
        outcomes += [top_k_agrees(runner, element, x, k, largest=True) for k in TOP_KS[element]]
        outcomes += [top_k_agrees(runner, element, x, 50, largest=False)]
        outcomes += [sampling_agrees(runner, element, x, settings) for settings in all_settings]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
