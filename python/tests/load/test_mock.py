"""Runs on_gpu.py against the emulated driver."""

from pathlib import Path


def test_arrays_on_a_gpu(on_mock):
    on_mock(Path(__file__).with_name("on_gpu.py"))
