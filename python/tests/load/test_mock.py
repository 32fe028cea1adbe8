"""Runs on_gpu.py against the emulated driver, which a process must have from its start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("architecture", ["sm_90", "gfx942"])
def test_arrays_on_a_gpu(examples, tmp_path, architecture):
    for name in ("libcuda.so", "libcuda.so.1", "libamdhip64.so"):
        (tmp_path / name).symlink_to(examples / "libemulated_driver.so")
    variables = {
        "LD_LIBRARY_PATH": str(tmp_path),
        "ROCM_PATH": str(tmp_path),
        "MOCK_GPU": architecture,
    }
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("on_gpu.py")]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
