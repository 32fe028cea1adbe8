"""The package as a whole: its manual, its types, and its installation."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_examples_of_the_manual_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pytorch.md").read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "manual.py").write_text("".join(blocks))
    runpy.run_path(tmp_path / "manual.py")


def test_the_top_level_does_not_import_pytorch():
    program = "import sys, tilefold; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.skipif(os.environ.get("TILEFOLD_THOROUGH") != "1", reason="it builds for minutes")
def test_the_last_commit_installs_from_its_git_url_without_device_tools(tmp_path):
    variables = {name: value for name, value in os.environ.items() if name != "CARGO_TARGET_DIR"}
    variables |= {"TILEFOLD_OPS": "sum:f32", "TILEFOLD_TOOLS": "", "PYTHONPATH": str(tmp_path)}
    install = ["-m", "pip", "install", "--target", tmp_path, f"git+file://{ROOT}"]
    program = "import torch, tilefold.torch as tf; assert tf.sum(torch.ones(3)) == 3"
    for arguments in ([*install, "-C", "build-args=--no-default-features"], ["-c", program]):
        subprocess.run([sys.executable, *arguments], env=variables, cwd=tmp_path, check=True)
    assert {"py.typed", "_native.pyi"} <= set(os.listdir(tmp_path / "tilefold"))
