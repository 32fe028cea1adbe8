"""tilefold's operations on PyTorch's tensors, with PyTorch's own names and arguments.

GPU tensors run on the current stream. CPU tensors run where `tilefold.cpu` says.
"""

from ._extremes import all, amax, amin, any, argmax, argmin, max, min
from ._loss import cross_entropy
from ._norm import add_layer_norm, add_rms_norm, layer_norm, rms_norm
from ._patch import PatchReport, patch
from ._reduce import mean, prod, sum
from ._sample import sample
from ._sampler import Sampler
from ._scan import cumprod, cumsum, logcumsumexp
from ._softmax import log_softmax, logsumexp, softmax
from ._sort import argsort, sort, topk
from ._variance import std, std_mean, var, var_mean

__all__ = [
    "PatchReport",
    "Sampler",
    "add_layer_norm",
    "add_rms_norm",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "cross_entropy",
    "cumprod",
    "cumsum",
    "layer_norm",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "max",
    "mean",
    "min",
    "patch",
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
