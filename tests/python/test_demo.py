"""scripts/demo against NumPy.

Each operation is a build of its own, so only five run by default. TILEFOLD_ALL_OPS=1 runs all.
"""

import io
import os
import resource
import signal
import stat
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from crates import ROOT
from demo import ALL_OPS, ALL_TARGETS, Answer, Array, axes_of, data, demo, dtypes_of, result

TARGETS = ["sim:sm_90", "sim:gfx942", "sim:gfx1100"]
SOME_OPS = ["sum", "argmax", "softmax", "cumsum", "argsort"]
OPS = ALL_OPS if os.environ.get("TILEFOLD_ALL_OPS") else SOME_OPS

Run = Callable[..., Array]


@pytest.fixture
def run(tmp_path: Path) -> Run:
    def run(x: Array, *arguments: object) -> Array:
        np.save(tmp_path / "in put.npy", x)
        return result(tmp_path / "in put.npy", *arguments)

    return run


@pytest.mark.parametrize("op", OPS)
def test_each_type_axis_and_target_agrees_with_numpy(run: Run, op: str) -> None:
    for number, dtype in enumerate(dtypes_of(op)):
        x = data((37, 1031), dtype)
        for axis in axes_of(op):
            got = run(x, "--op", op, "--axis", axis, "--on", TARGETS[(number + axis) % 3])
            Answer(op, x, axis).check(got)


@pytest.mark.parametrize("op", OPS)
def test_with_no_file_it_checks_itself(op: str) -> None:
    done = demo("--op", op, "--on", "sim:gfx942")
    assert done.returncode == 0, done.stderr
    assert "sim:gfx942" in done.stdout and "all agree" in done.stdout


def test_sums_have_the_same_bits_on_every_target_and_from_every_kind_of_file(run: Run) -> None:
    x = data((5, 6, 700), "float32")
    for axis, axes in [("-1", (2,)), ("0,2", (0, 2)), ("all", (0, 1, 2)), ("-3", (0,))]:
        first = run(x, "--axis", axis, "--init", "-2.5", "--on", TARGETS[0])
        expected = x.astype("float64").sum(axes, initial=-2.5)
        assert first.shape == expected.shape
        np.testing.assert_allclose(first, expected, atol=1e-3)
        for other, target in [(np.asfortranarray(x), TARGETS[1]), (x.astype(">f4"), TARGETS[2])]:
            got = run(other, "--axis", axis, "--init", "-2.5", "--on", target)
            assert got.tobytes() == first.tobytes()


def test_empty_arrays(run: Run) -> None:
    assert run(np.zeros((3, 0), "int32")).tolist() == [0, 0, 0]
    assert run(np.zeros((0, 3), "float32")).shape == (0,)


def test_a_bad_file_or_option_is_named_and_leaves_no_output(tmp_path: Path) -> None:
    good, out = tmp_path / "good.npy", tmp_path / "out.npy"
    np.save(good, data((4, 100), "float32"))
    (tmp_path / "cut.npy").write_bytes(good.read_bytes()[:-1])
    (tmp_path / "head.npy").write_bytes(good.read_bytes()[:20])
    (tmp_path / "text.npy").write_text("1,2,3\n")
    np.save(tmp_path / "complex.npy", np.zeros((2, 2), "complex64"))
    np.save(tmp_path / "empty.npy", np.zeros((3, 0), "float32"))
    np.save(tmp_path / "ints.npy", np.zeros((3, 2), "int32"))
    np.save(tmp_path / "long.npy", np.zeros(3, np.longdouble))
    np.save(tmp_path / "short.npy", np.zeros(3, "int16"))
    with (tmp_path / "zip.npy").open("wb") as archive:
        np.savez(archive, x=np.zeros(3))
    for name, arguments, words in [
        ("cut", [], "truncated"),
        ("head", [], "header"),
        ("text", [], "header"),
        ("complex", [], "complex64 is unsupported"),
        ("long", [], "(long double) is unsupported"),
        ("short", [], "int16 is unsupported"),
        ("zip", [], "an .npz"),
        ("absent", [], "No such file"),
        ("empty", ["--op", "argmax"], "empty"),
        ("ints", ["--op", "softmax"], "for floats"),
        ("ints", ["--init", "0.5"], "--init 0.5"),
        ("good", ["--axis", "2"], "no axis 2"),
        ("good", ["--axis", "1,-1"], "twice"),
        ("good", ["--op", "softmax", "--axis", "0"], "last axis"),
        ("good", ["--op", "cumsum", "--axis", "all"], "along one axis"),
        ("good", ["--on", "sim:sm_1"], "sm_90"),
        ("good", ["--on", "emu:sm_1"], "sm_90"),
    ]:
        done = demo(tmp_path / f"{name}.npy", "-o", out, *arguments)
        assert done.returncode == 1 and words in done.stderr, done.stderr
        assert not out.exists()


@pytest.fixture
def ones(tmp_path: Path) -> Path:
    """A file whose sums are 5,000 times 2."""
    np.save(tmp_path / "ones.npy", np.ones((5000, 2), "float32"))
    return tmp_path / "ones.npy"


def write_sums(ones: Path, out: Path) -> None:
    done = demo(ones, "--on", "sim:sm_90", "-o", out)
    assert done.returncode == 0, done.stderr


def test_output_goes_through_links_and_keeps_the_mode(ones: Path, tmp_path: Path) -> None:
    (tmp_path / "far").mkdir()
    link, hop, file = tmp_path / "link", tmp_path / "far/hop", tmp_path / "far/out.npy"
    link.symlink_to("far/hop")
    hop.symlink_to("out.npy")
    write_sums(ones, link)
    assert np.load(file).tolist() == [2] * 5000
    for out, mode in [(link, 0o600), (file, 0o640)]:
        file.write_text("old")
        file.chmod(mode)
        write_sums(ones, out)
        assert np.load(file).tolist() == [2] * 5000
        assert link.is_symlink() and hop.is_symlink() and stat.S_IMODE(file.stat().st_mode) == mode

    (tmp_path / "cycle").symlink_to("cycle")
    for out, words in [(tmp_path / "cycle", "symbolic links"), (tmp_path / "far", "directory")]:
        done = demo(ones, "--on", "sim:sm_90", "-o", out)
        assert done.returncode == 1 and words in done.stderr, done.stderr


def test_output_to_a_fifo_reaches_its_reader(ones: Path, tmp_path: Path) -> None:
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    # With this end open, the reader ends when it closes, whatever the demo has done.
    with ThreadPoolExecutor() as threads:
        received = threads.submit(fifo.read_bytes)
        with fifo.open("wb"):
            write_sums(ones, fifo)
    assert fifo.is_fifo() and np.load(io.BytesIO(received.result())).tolist() == [2] * 5000


def test_a_run_that_is_killed_while_it_writes_changes_no_file(ones: Path, tmp_path: Path) -> None:
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    out = tmp_path / "out.npy"
    write_sums(ones, out)
    out.write_text("old")

    def die_after_4_kb() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = [str(ROOT / "target/demo/sum"), str(ones), "--on", "sim:sm_90", "-o", str(out)]
    done = subprocess.run(command, capture_output=True, preexec_fn=die_after_4_kb, check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert sorted(tmp_path.iterdir()) == [ones, out] and out.read_text() == "old"


def test_each_image_gives_the_simulator_s_bits(run: Run) -> None:
    x = data((37, 1031), "float32")
    for axis in [0, 1]:
        simulated = run(x, "--axis", axis, "--on", "sim:sm_90")
        Answer("sum", x, axis).check(simulated)
        for target in ALL_TARGETS:
            emulated = run(x, "--axis", axis, "--on", f"emu:{target}")
            assert emulated.tobytes() == simulated.tobytes(), target


def test_emit_writes_each_target(tmp_path: Path) -> None:
    done = demo("--emit", tmp_path, "--on", "emu:gfx1201")
    assert done.returncode == 0, done.stderr
    assert "on the emulator emu:gfx1201" in done.stdout and "all agree" in done.stdout
    for target in ALL_TARGETS:
        if target.startswith("sm_"):
            assert f".target {target}" in (tmp_path / f"{target}.ptx").read_text()
        else:
            assert (tmp_path / f"{target}.hsaco").read_bytes().startswith(b"\x7fELF")
            assert f"amdhsa--{target}" in (tmp_path / f"{target}.s").read_text()


def test_as_bf16_rounds_the_input_and_the_result(run: Run) -> None:
    # Ties go to the even neighbour, so the first row is 256 + 260 - 512, and the second 257.
    x = np.array([[257, 259, -512], [256, 1, 0]])
    for dtype in ["float32", "int64"]:
        got = run(x.astype(dtype), "--as", "bf16", "--on", "emu:sm_75")
        assert got.dtype == "float32" and got.tolist() == [4, 256]

    x = data((37, 1031), "float32")
    answer = Answer("sum", x, 1, as_bf16=True)
    for target in ALL_TARGETS:
        answer.check(run(x, "--as", "bf16", "--on", f"emu:{target}"))
    with pytest.raises(AssertionError):
        answer.check(x.sum(1))

    done = demo("--as=bf16", "--on", "emu:gfx942")
    assert "sum of bf16" in done.stdout and "all agree" in done.stdout, done.stderr
    done = demo("--as", "f8", "--on", "emu:gfx942")
    assert done.returncode == 2 and "bf16" in done.stderr
