"""Operations along a dim that is cut among the ranks of a `torch.distributed` group.

Each rank passes its shard, or all pass one DTensor. Shards lie in the order of the ranks, and may be
uneven or empty. Results have the bits of `tilefold.torch`'s on the whole tensor with
`reproducible=True`, whatever the number of ranks and their devices.

All ranks make the same calls in the same order, and run the same backward. A result that every rank
gets takes the same gradient on every rank. If the ranks disagree on a call, all raise an exception.
"""

from ._reduce import sum, sum_across, var
from ._rows import cross_entropy, layer_norm, log_softmax, rms_norm
from ._select import argmax, max, sample, topk

__all__ = [
    "argmax",
    "cross_entropy",
    "layer_norm",
    "log_softmax",
    "max",
    "rms_norm",
    "sample",
    "sum",
    "sum_across",
    "topk",
    "var",
]
