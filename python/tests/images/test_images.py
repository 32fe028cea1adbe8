"""PyTorch's operations from their images: on the emulator, and through the emulated driver."""

from pathlib import Path

import pytest
import tilefold
import tilefold.torch as tf
import torch
from steps import STEPS, assert_same_bits, inputs
from tilefold import _native
from tilefold.torch._launch import launch

pytestmark = pytest.mark.usefixtures("examples")


@pytest.mark.parametrize("step", STEPS)
def test_both_vendors_and_the_simulator_give_the_same_bits(step):
    given = inputs()
    expected = step(*given)
    for target in ("sm_90", "gfx942"):
        with tilefold.cpu(f"emu:{target}"):
            assert_same_bits(step(*given), expected)


def test_the_variable_chooses_outside_a_block(monkeypatch):
    monkeypatch.setenv("TILEFOLD_CPU", "emu:gfx1030")
    with pytest.raises(tilefold.UnavailableError, match="no image for emu:gfx1030"):
        tf.sum(torch.ones(3))
    with tilefold.cpu("emu:sm_90"):
        assert tf.sum(torch.ones(3)) == 3


def test_arrays_that_overlap_do_so_on_the_emulator_too():
    x = torch.ones(4, 4)
    with tilefold.cpu("emu:sm_90"), pytest.raises(tilefold.InvalidError, match="overlap"):
        launch(_native.reduce, "sum", False, x, [0], x[3])


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_a_missing_driver_or_gpu_is_named(vendor):
    with pytest.raises(
        tilefold.UnavailableError, match=f"cannot open {vendor}:99: .*(not installed|GPU)"
    ):
        _native.Device.gpu(vendor, 99, 0, None)


def test_tensors_on_a_gpu(on_mock):
    on_mock(*map(Path(__file__).with_name, ("torch_on_gpu.py", "ranks_on_gpu.py")))
