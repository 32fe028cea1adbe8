"""The native module, below PyTorch's operations."""

import pytest
import tilefold
import torch
from tilefold import _native
from tilefold.torch._launch import launch


def test_a_strided_tensor_is_summed_where_it_lies():
    x, y = torch.arange(24.0).view(4, 6)[1:, 1::2], torch.empty(3)
    launch(_native.reduce, "sum", False, x, [1], y)
    assert y.tolist() == [27, 45, 63]


def test_an_error_of_the_runtime_is_an_exception():
    with pytest.raises(tilefold.InvalidError, match="no axis 3"):
        launch(_native.reduce, "sum", False, torch.ones(2), [3], torch.empty(1))


def test_an_unknown_device_is_refused_with_the_choices():
    with (
        pytest.raises(ValueError, match="sim:TARGET.*gfx942.*emu:h100"),
        tilefold.cpu("emu:h100"),
    ):
        pass
