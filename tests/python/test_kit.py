"""The GPU kit's own logic. No GPU takes part: Nsight Compute, the peers and the steps are mocks."""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

KIT = Path(__file__).parents[2] / "benches/kit"
STORED = Path(__file__).with_name("stored") / "kit-version-1.json"


def of_kit(name: str, monkeypatch: pytest.MonkeyPatch) -> ModuleType:
    monkeypatch.syspath_prepend(KIT.with_name("scoreboard") / "peers")
    monkeypatch.syspath_prepend(KIT)
    return importlib.import_module(name)


def program(path: Path, text: str) -> Path:
    path.write_text(f"#!/usr/bin/env bash\n{text}\n")
    path.chmod(0o755)
    return path


def run(*command: str | Path, **variables: str | Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_a_stored_result_of_version_1_opens(monkeypatch: pytest.MonkeyPatch) -> None:
    report = of_kit("report", monkeypatch)
    stored = report.load(STORED)
    assert [result.of_best_peer() for result in stored["results"]] == pytest.approx([1.25, 0.8])
    assert report.verdicts(stored["results"]) == stored["targets"]
    assert "MISSING Triton on 1 shapes" in run(sys.executable, KIT / "report.py", STORED).stdout


def test_another_version_is_refused(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "new.json").write_text(json.dumps(json.loads(STORED.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match="has version 2"):
        of_kit("report", monkeypatch).load(tmp_path / "new.json")


def test_a_declined_shape_is_stored_and_shown(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    report = of_kit("report", monkeypatch)
    seconds = {"tilefold": 2.0, "FlashInfer": 1.0, "Triton": 3.0}
    result = report.Result("softmax f32 1x7", False, 28, 56, seconds, declined={"quack": "odd"})
    table = report.write(tmp_path, [result], {}, rehearsal=False)
    assert "DECLINED quack on 1 shapes: odd" in table
    assert "of the best peer: 0.5, needs 0.95: NOT MET" in table
    assert report.load(tmp_path / "benchmark.json")["results"] == [result]


def test_reproducible_mode_is_judged_only_beside_the_default(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    report = of_kit("report", monkeypatch)
    trained = report.Result("cross_entropy f32 1x7", False, 28, 56, {"tilefold": 1.0, "Liger": 2.0})
    seconds = {"tilefold": 4.0, "default": 1.0}
    slow = report.Result("reproducible_sum f32 1x7", False, 1 << 28, 1 << 28, seconds)
    worst, *_, mode = report.verdicts([trained, slow])
    assert [(v.measured, v.outcome) for v in (worst, mode)] == [(2.0, "met"), (0.25, "NOT MET")]


def test_the_shapes_expand_and_start_with_decoding(monkeypatch: pytest.MonkeyPatch) -> None:
    first, every = of_kit("shapes", monkeypatch).listed(1 << 28)
    assert first[0] == ("softmax", "f32", 1, 128256, 1)
    assert every[: len(first)] == first
    assert {("middle_sum", "bf16", 100000, 3, 3), ("sum", "bf16", 2671, 50257, 1)} <= set(every)


PROFILE = {"kernel": "sum", "blocks": 8, "threads": 256, "sectors_read": 4096, "sectors_written": 8}
PROFILE |= {"warp_instructions": 900, "bank_conflicts": 0, "registers": None}
SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op"
METRICS = {
    "launch__grid_size": "8",
    "launch__block_size": "256",
    "smsp__inst_executed.sum": "1,200",
}
METRICS |= {f"{SECTORS}_{op}.sum": "0" for op in ("atom", "red")}
METRICS |= {f"{SECTORS}_ld.sum": "4,096", f"{SECTORS}_st.sum": "8"}


def nsight_log(metrics: dict[str, str], kernel: str = "sum") -> str:
    lines = ["==PROF== Connected", '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"']
    return "\n".join(lines + [f'"0","{kernel}","{k}","","{v}"' for k, v in metrics.items()])


@pytest.mark.parametrize(
    ("log", "polling", "status", "said"),
    [
        (nsight_log(METRICS), 0, 0, "900        1200    1.33  not judged"),
        (nsight_log(METRICS | {f"{SECTORS}_ld.sum": "8,192"}), 0, 1, "2.00  DIFFERS"),
        (nsight_log(METRICS | {f"{SECTORS}_ld.sum": "8,192"}), 9, 0, "not judged: blocks wait"),
        (nsight_log(METRICS | {f"{SECTORS}_ld.sum": "2,048"}), 9, 1, "0.50  DIFFERS"),
        (nsight_log(METRICS | {f"{SECTORS}_st.sum": "n/a"}), 0, 1, "-  DIFFERS"),
        (nsight_log(METRICS, "other"), 0, 1, "measured other: DIFFERS"),
        ("==WARNING== No kernels were profiled.", 0, 1, "measured none: DIFFERS"),
        ("==ERROR== ERR_NVGPUCTRPERM", 0, 77, "may not read"),
        (None, 0, 77, "no Nsight Compute"),
    ],
    ids=lambda value: "" if isinstance(value, str) and value.startswith("==") else None,
)
def test_counts_are_compared_with_a_mock_nsight(
    tmp_path: Path, log: str | None, polling: int, status: int, said: str
) -> None:
    profiles = json.dumps({"launches": [PROFILE | {"polling_instructions": polling}]})
    launches = program(tmp_path / "launches", f"echo '{profiles}' >\"$2\"")
    if log:
        program(tmp_path / "ncu", f"echo '{log}'")
    options: list[str | Path] = ["--ncu", tmp_path / "ncu", "--out", tmp_path, launches]
    done = run(sys.executable, KIT / "counters.py", *options)
    assert done.returncode == status, done.stderr
    assert said in (done.stdout if status == 77 else (tmp_path / "counters.txt").read_text())


def test_run_checks_first_and_reports_what_it_skips(tmp_path: Path) -> None:
    """Every program is a mock that notes its call. Only quack is installed."""
    note = f'echo "${{0##*/}} $*" >>{tmp_path}/calls\n'
    absent = "[[ $2 != FlashInfer ]] || { echo it is not installed; exit 77; }"
    tools = {name: program(tmp_path / name.lower(), note) for name in ("NVCC", "SANITIZER")}
    run("gzip", program(tmp_path / "kernels", note), program(tmp_path / "libkit.so", note))
    run("tar", "-czf", tmp_path / "liger.tar.gz", "--files-from", os.devnull)
    python = program(tmp_path / "python", note + absent)
    program(tmp_path / "nccl", note)
    done = run(shutil.copy(KIT / "run", tmp_path), PYTHON=python, **tools)
    assert done.returncode == 0, done.stdout
    assert "FlashInfer: skipped, since it is not installed" in done.stdout
    *checks, first, counters, rest = (tmp_path / "calls").read_text().splitlines()
    assert {"kernels", "nccl", "sanitizer"} <= {call.split()[0] for call in checks}
    assert first.endswith(f"--out {tmp_path}/results --peer quack --part first")
    assert "counters.py" in counters
    assert rest.endswith("--part rest")


def test_mocks_of_the_optional_peers_give_the_right_answers(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    """The mocks have the signatures of quack 0.6.5 and FlashInfer 0.7.8."""
    torch = pytest.importorskip("torch", reason="only the kit's rehearsal installs PyTorch")
    functional = torch.nn.functional

    def rmsnorm(x: Any, weight: Any, eps: float = 1e-6) -> Any:
        return functional.rms_norm(x, weight.shape, weight, eps)

    def layernorm(x: Any, weight: Any, bias: Any, eps: float = 1e-6) -> Any:
        assert weight.dtype == bias.dtype == torch.float32
        return functional.layer_norm(x.float(), weight.shape, weight, bias, eps).to(x.dtype)

    mocks: dict[str, dict[str, Any]] = {
        "quack.softmax": {"softmax_fwd": lambda x: x.softmax(1)},
        "quack.rmsnorm": {
            "rmsnorm_fwd": lambda x, weight, *, eps: (rmsnorm(x, weight, eps), x, None),
            "layernorm_fwd": layernorm,
        },
        "flashinfer.sampling": {"softmax": lambda x: x.float().softmax(1)},
        "flashinfer.norm": {"rmsnorm": rmsnorm, "layernorm": layernorm},
    }
    for name, functions in mocks.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        vars(sys.modules[name]).update(functions)
    cases, libraries, pytorch = (of_kit(n, monkeypatch) for n in ("cases", "libraries", "pytorch"))
    for library in libraries.LIBRARIES.values():
        taken = list(filter(library.has, cases.all_cases(small=True)))
        assert {case.op for case in taken} == {"softmax", "rms_norm", "layer_norm"}
        for case in taken:
            inputs = case.inputs("cpu")
            outputs = library.call(case)(*inputs)
            assert outputs[0].dtype == inputs[0].dtype
            pytorch.check(case, outputs, pytorch.reference(case, inputs), lenient=True)
