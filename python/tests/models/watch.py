"""Shows which operators a piece of code has run."""

import collections

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# What PyTorch's own norms and losses cannot do without.
THEIRS = {
    "rsqrt",
    "native_layer_norm",
    "native_layer_norm_backward",
    "_fused_rms_norm",
    "_log_softmax",
}


class Watch(TorchDispatchMode):
    """Counts tilefold's operators in `ours`, and those that they should replace in `theirs`.

    `calls` has the arguments of each of ours, but for the tensors.
    """

    def __init__(self):
        super().__init__()
        self.ours, self.theirs = collections.Counter(), collections.Counter()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        if operator.namespace == "tilefold":
            self.ours[name] += 1
            self.calls.append([each for each in args if not isinstance(each, Tensor)])
        elif name in THEIRS:
            self.theirs[name] += 1
        return operator(*args, **(kwargs or {}))
