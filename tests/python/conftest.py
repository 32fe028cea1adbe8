"""The working tree as a git repository, and as a release."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest
from crates import ROOT, Release, cargo, output


@pytest.fixture(scope="session")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A git repository of the working tree as it is now."""
    copy = tmp_path_factory.mktemp("source")
    listed = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    output("git", "init", "--quiet", cwd=copy)
    output("git", "add", ".", cwd=copy)
    output("git", *author, "-c", "commit.gpgsign=false", "commit", "-qm", "Copy", cwd=copy)
    cargo(copy, "fetch", CARGO_NET_OFFLINE=os.environ.get("CARGO_NET_OFFLINE", ""))
    return copy


@pytest.fixture(scope="session")
def release(source: Path, tmp_path_factory: pytest.TempPathFactory) -> Release:
    arguments = ["package", "--workspace", "--no-verify", "--allow-dirty"]
    online = os.environ.get("CARGO_NET_OFFLINE", "")
    cargo(source, *arguments, CARGO_BUILD_BUILD_DIR="", CARGO_NET_OFFLINE=online)
    unpacked = tmp_path_factory.mktemp("release") / "with spaces"
    patches = "\n[patch.crates-io]\n"
    for name in ["tilefold", "tilefold-emulator", "tilefold-macros", "tilefold-races"]:
        [archive] = (source / "target/package").glob(f"{name}-[0-9]*.crate")
        with tarfile.open(archive) as files:
            files.extractall(unpacked, filter="data")
        patches += f"{name} = {{ path = '{unpacked / archive.stem}' }}\n"
    return Release(patches)
