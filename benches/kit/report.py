"""Holds the measurements against the targets, and writes the table, the JSON and the plot.

    python report.py FILE.json

prints the table of a stored result.
"""

import json
import math
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from html import escape
from pathlib import Path
from typing import Any

# It rises only when a field goes away or changes its meaning.
VERSION = 1
LARGE_BYTES = 256_000_000
PEERS = ("default", "CUB", "Triton", "Liger", "quack", "FlashInfer", "PyTorch", "compiled")
COLUMNS = ("tilefold", *PEERS, "copy")
REHEARSAL = "REHEARSAL on the simulator and the CPU: these are NOT GPU figures"


@dataclass
class Result:
    """One shape. A contender that applies to it is in `seconds`, `missing` or `declined`."""

    name: str
    example: bool
    input_bytes: int = 0
    moved_bytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    # The libraries that need not take every shape, with why they did not take this one.
    declined: dict[str, str] = field(default_factory=dict)

    def of_best_peer(self) -> float | None:
        """tilefold's speed over that of the fastest peer."""
        peers = [time for name, time in self.seconds.items() if name not in ("tilefold", "copy")]
        ours = self.seconds.get("tilefold")
        return min(peers) / ours if peers and ours else None

    def of_copy(self) -> float | None:
        """tilefold's bandwidth over that of a copy, which reads and writes the input."""
        ours, copy = self.seconds.get("tilefold"), self.seconds.get("copy")
        return self.moved_bytes / ours / (2 * self.input_bytes / copy) if ours and copy else None


@dataclass
class Verdict:
    target: str
    needed: float
    measured: float | None
    outcome: str


def judge(
    target: str,
    needed: float,
    results: list[Result],
    ratio: Callable[[Result], float | None],
    summary: Callable[[list[float]], float] = min,
) -> Verdict:
    """A target is never met on partial evidence."""
    ratios = [value for value in map(ratio, results) if value is not None]
    if not ratios:
        return Verdict(target, needed, None, "undecided: no such shape was measured")
    measured = summary(ratios)
    absent = sorted({name for result in results for name in result.missing})
    if absent and (measured >= needed or summary is not min):
        return Verdict(target, needed, measured, f"undecided: missing {', '.join(absent)}")
    return Verdict(target, needed, measured, "met" if measured >= needed else "NOT MET")


def verdicts(results: list[Result]) -> list[Verdict]:
    # The only peer of reproducible mode is the default one.
    modes = [result for result in results if result.name.startswith("reproducible_")]
    ready = [result for result in results if not result.example and result not in modes]
    examples = [result for result in results if result.example]
    large = [result for result in ready if result.input_bytes >= LARGE_BYTES]
    batches = [
        result
        for result in examples
        if result.name.startswith("add_rmsnorm_quant") and result.input_bytes >= LARGE_BYTES
    ]
    peer, copy = Result.of_best_peer, Result.of_copy
    judged = [
        judge("worst shape, of the best peer", 0.95, ready, peer),
        judge("geometric mean, of the best peer", 1.1, ready, peer, statistics.geometric_mean),
        judge("worst input of 256 MB and more, of copy bandwidth", 0.95, large, copy),
        judge("add_rmsnorm_quant on large batches, of copy bandwidth", 0.9, batches, copy),
        judge("worst example, of PyTorch eager and compiled", 1.0, examples, peer),
    ]
    if modes:
        large = [result for result in modes if result.input_bytes >= LARGE_BYTES]
        judged.append(judge("reproducible mode on large inputs, of the default", 0.95, large, peer))
    return judged


def shown(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.3g}"


def table(title: str, results: list[Result], judged: list[Verdict]) -> str:
    def line(name: str, cells: list[str]) -> str:
        return f"{name:<48}" + "".join(f"{cell:>12}" for cell in cells)

    lines = [title, "", line("microseconds a call", [*COLUMNS, "GB/s", "of best", "of copy"])]
    reasons: Counter[tuple[str, str, str]] = Counter()
    for result in results:
        cells = dict.fromkeys(result.missing, "missing") | dict.fromkeys(
            result.declined, "declined"
        )
        cells |= {name: f"{time * 1e6:.2f}" for name, time in result.seconds.items()}
        ours = result.seconds.get("tilefold")
        rate = f"{result.moved_bytes / ours / 1e9:.4g}" if ours else "-"
        ratios = [rate, shown(result.of_best_peer()), shown(result.of_copy())]
        lines.append(line(result.name, [cells.get(name, "-") for name in COLUMNS] + ratios))
        for kind, found in (("MISSING", result.missing), ("DECLINED", result.declined)):
            reasons.update((kind, name, why) for name, why in found.items())
    lines.append("")
    lines += [f"{kind} {name} on {n} shapes: {why}" for (kind, name, why), n in reasons.items()]
    lines += [f"{v.target}: {shown(v.measured)}, needs {v.needed}: {v.outcome}" for v in judged]
    return "\n".join(lines) + "\n"


def plot(title: str, results: list[Result]) -> str:
    """A bar for each shape, from parity to tilefold's speed over the best peer's."""
    middle, octave, top, pitch = 620, 90, 70, 16
    bottom = top + pitch * len(results)

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="980" height="{bottom + 20}">',
        '<g font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 20, title),
        text(10, 38, "tilefold's speed over the best peer's (log scale; right is faster)"),
    ]
    for power in range(-3, 4):
        x = middle + power * octave
        parts.append(f'<path d="M{x} {top}V{bottom}" stroke="{"#ddd" if power else "black"}"/>')
        parts.append(text(x, top - 6, f"{2.0**power:g}x", "middle"))
    for place, result in enumerate(results):
        y, ratio = top + pitch * place, result.of_best_peer()
        parts.append(text(10, y + 12, result.name))
        parts.append(text(970, y + 12, "missing" if ratio is None else shown(ratio), "end"))
        if ratio is not None:
            reach = octave * max(-3.0, min(3.0, math.log2(ratio)))
            colour = "#0072b2" if ratio >= 1 else "#d55e00"
            parts.append(f'<path d="M{middle} {y + 3}h{reach:.1f}v10H{middle}z" fill="{colour}"/>')
    return "\n".join([*parts, "</g></svg>\n"])


def write(folder: Path, results: list[Result], setup: dict[str, str], *, rehearsal: bool) -> str:
    """Writes the three files, and returns the table."""
    title = REHEARSAL if rehearsal else ", ".join(f"{k} {v}" for k, v in setup.items())
    judged = verdicts(results)
    if rehearsal:
        for verdict in judged:
            verdict.outcome = "undecided: only a GPU can decide"
    document = {
        "version": VERSION,
        "title": title,
        "gpu_figures": not rehearsal,
        "setup": setup,
        "results": [
            asdict(result) | {"of_best_peer": result.of_best_peer(), "of_copy": result.of_copy()}
            for result in results
        ],
        "targets": [asdict(verdict) for verdict in judged],
    }
    text = table(title, results, judged)
    (folder / "benchmark.txt").write_text(text)
    (folder / "benchmark.json").write_text(json.dumps(document, indent=1) + "\n")
    (folder / "benchmark.svg").write_text(plot(title, results))
    return text


def load(path: Path) -> dict[str, Any]:
    """A stored document, with its results and targets as objects."""
    document: dict[str, Any] = json.loads(path.read_text())
    if document["version"] != VERSION:
        raise ValueError(f"{path} has version {document['version']}, and this kit reads {VERSION}")
    names = {part.name for part in fields(Result)}
    results = [Result(**{k: row[k] for k in names & row.keys()}) for row in document["results"]]
    return document | {"results": results, "targets": [Verdict(**v) for v in document["targets"]]}


if __name__ == "__main__":
    stored = load(Path(sys.argv[1]))
    print(table(stored["title"], stored["results"], stored["targets"]), end="")
