"""`sample` as a logits processor for `generate` of `transformers`, which this does not import."""

import dataclasses
import math
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from ._sample import sample


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampler:
    """Draws each token of `model.generate(..., do_sample=False, logits_processor=[Sampler(...)])`.

    It must be the last processor. It leaves a finite score only to the token that it has drawn, so
    `generate` takes that one, and its own temperature and filters cannot apply again. The score is the
    token's log-probability after the filters. Beam search does not work with it.

    It keeps no state: a draw follows from the seed and the number of tokens so far.
    """

    temperature: float = 1.0
    """With 0 it takes the first greatest logit."""
    top_k: int = 0
    """With 0 it keeps all."""
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int | Sequence[int] | None = None
    """One for the batch, or one for each row, or None to follow `torch.manual_seed`."""
    pad_token_id: int | None = None
    """With a seed for each row, padding on the left with this token does not count as tokens."""
    reproducible: bool = False

    def __post_init__(self) -> None:
        seeds = [] if self.seed is None else self.seed
        seeds = seeds if isinstance(seeds, Sequence) else [seeds]
        rules = {
            "temperature": (0 <= self.temperature < math.inf, "0 or more"),
            "top_k": (operator.index(self.top_k) >= 0, "0 or more"),
            "top_p": (0 <= self.top_p <= 1, "from 0 to 1"),
            "min_p": (0 <= self.min_p <= 1, "from 0 to 1"),
            "seed": (
                all(0 <= operator.index(each) < 2**64 for each in seeds),
                "from 0 to 2**64 - 1",
            ),
        }
        for name, (holds, rule) in rules.items():
            if not holds:
                raise ValueError(f"`{name}` must be {rule}, not {getattr(self, name)}")

    def _seed_and_offset(self, input_ids: Tensor) -> tuple[int | Tensor, int | Tensor]:
        rows, length = input_ids.shape
        if self.seed is None:
            return int(torch.randint(2**63 - 1, (), device="cpu")), 0
        if not isinstance(self.seed, Sequence):
            return operator.index(self.seed), length
        if len(self.seed) != rows:
            raise ValueError(f"there are {len(self.seed)} seeds for a batch of {rows} rows")
        seeds = torch.tensor(self.seed, dtype=torch.uint64, device="cpu").view(torch.int64)
        seeds = seeds.to(input_ids.device, non_blocking=True)
        if self.pad_token_id is None:
            return seeds, length
        return seeds, length - (input_ids == self.pad_token_id).cumprod(-1).sum(-1)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        seed, offset = self._seed_and_offset(input_ids)
        tokens, log_probs = sample(
            scores,
            seed,
            offset=offset,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            min_p=self.min_p,
            log_probs="filtered",
            reproducible=self.reproducible,
        )
        # On a GPU this does not wait, and fails as the same check in `torch.multinomial` does.
        torch._assert_async((tokens >= 0).all(), "a row of logits has a NaN, or only -inf")
        drawn = log_probs.to(scores.dtype)[:, None]
        return torch.full_like(scores, -math.inf).scatter_(-1, tokens[:, None], drawn)
