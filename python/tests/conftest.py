"""Seeds each test, finds the emulated driver, and counts PyTorch's samples by their outcome."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tilefold
import torch

TALLY = collections.defaultdict(collections.Counter)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def tally(request):
    """This test function's counter."""
    return TALLY[request.node.originalname]


@pytest.fixture(scope="session")
def examples():
    if not hasattr(tilefold._native, "load"):
        pytest.skip("this build has no images: set TILEFOLD_TARGETS=sm_90,gfx942")
    target = os.environ.get("CARGO_TARGET_DIR") or Path(__file__).parents[2] / "target"
    return Path(target).resolve() / "python/debug/examples"


@pytest.fixture(params=["sm_90", "gfx942"])
def on_mock(request, examples, tmp_path):
    """Runs files of tests against the emulated driver, which a process must have from its start."""
    for name in ("libcuda.so", "libcuda.so.1", "libamdhip64.so"):
        (tmp_path / name).symlink_to(examples / "libemulated_driver.so")
    variables = {
        "LD_LIBRARY_PATH": str(tmp_path),
        "ROCM_PATH": str(tmp_path),
        "MOCK_GPU": request.param,
    }

    def run(*files):
        command = [sys.executable, "-m", "pytest", "-q", *files]
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr

    return run


def pytest_terminal_summary(terminalreporter):
    for name, outcomes in TALLY.items():
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        terminalreporter.write_line(f"{name}: {counts}")
