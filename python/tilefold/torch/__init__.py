"""tilefold's operations on PyTorch's tensors, with PyTorch's own names and arguments.

GPU tensors run on the current stream. CPU tensors run where `tilefold.cpu` says.
"""

from ._extremes import all, amax, amin, any, argmax, argmin, max, min
from ._norm import layer_norm, rms_norm
from ._reduce import logsumexp, mean, prod, std, std_mean, sum, var, var_mean
from ._sample import sample
from ._scan import cumprod, cumsum, logcumsumexp
from ._softmax import log_softmax, softmax
from ._sort import argsort, sort, topk

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "cumprod",
    "cumsum",
    "layer_norm",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "min",
    "prod",
    "rms_norm",
    "sample",
    "softmax",
    "sort",
    "std",
    "std_mean",
    "sum",
    "topk",
    "var",
    "var_mean",
]
