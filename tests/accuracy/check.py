"""Holds the float operations to their error bounds on hard inputs, beside PyTorch on the CPU.

It prints the worst error for each kind of input, ours and then PyTorch's, in roundings of the compute
type. The rounding of the output to its own type is not counted. The reference has 64 significant bits
or more, and a wider range than `f64`.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from inputs import TYPES, Array, families
from operations import OPERATIONS, Operation

# They reach each kernel, with rows that are aligned and rows that are not.
LENGTHS = (2, 3, 32, 100, 768, 4096, 9001)

# Two orders of summing differ by chance, and PyTorch's CPU code takes a variance in `f64`. So our worst
# error may be twice PyTorch's, and this many roundings more.
CLOSE = 6


def ours(runner: Path, name: str, element: str, x: Array, axis: int) -> Array:
    command = [str(part) for part in (runner, name, element, x.shape[1], axis)]
    given = x.astype("<f8").tobytes()
    return np.frombuffer(subprocess.check_output(command, input=given), "<f8")


def compute_type(element: str) -> torch.finfo:
    return torch.finfo(torch.float64 if element == "f64" else torch.float32)


def errors(op: Operation, element: str, x: Array, got: Array) -> Array:
    """The worst of each row, which is infinite for a wrong infinity or NaN."""
    stored, compute = torch.finfo(TYPES[element]), compute_type(element)
    true, size = op.truth(x.astype(np.longdouble))
    got = got.reshape(true.shape).astype(np.longdouble)
    least = op.underflow(x.shape[1]) * (compute.smallest_normal * compute.eps)
    least = max(least, stored.smallest_normal * stored.eps)
    beyond = np.abs(got - true) - np.abs(true) * stored.eps / 2 - np.longdouble(least)
    error = np.where(beyond <= 0, 0, beyond / (size * compute.eps / 2))
    overflows = (np.abs(true) > stored.max) & (got == np.sign(true) * np.inf)
    is_same = (got == true) | (np.isnan(got) & np.isnan(true)) | overflows
    return np.asarray(np.where(is_same, 0, np.where(np.isnan(error), np.inf, error)).max(1), float)


def measure(runner: Path, name: str, element: str, axis: int, options: argparse.Namespace) -> bool:
    """Prints a line of the table, and says whether the operation passed."""
    op, passed = OPERATIONS[name], True
    most = compute_type(element).max
    worst: dict[str, Array] = defaultdict(lambda: np.zeros(2))
    for length in options.lengths:
        kinds = families(element, length, options.seed)
        x = np.concatenate(list(kinds.values()))
        laid = x if axis else np.ascontiguousarray(x.T)
        theirs = op.pytorch(torch.from_numpy(laid).to(TYPES[element]), axis).double().numpy()
        own, peer = (
            errors(op, element, x, y) for y in (ours(runner, name, element, laid, axis), theirs)
        )
        # Past the operation's range, it has to be right only where PyTorch is.
        needed = op.must_fit(np.where(np.isfinite(x), x, 1).astype(np.longdouble))[:, 0]
        counts = (needed <= most) | ((peer <= op.roundings(length)) & (not op.is_luck_past_range))
        for row in np.flatnonzero(counts):
            kind = list(kinds)[row // 3]
            worst[kind] = np.maximum(worst[kind], [own[row], peer[row]])
            if own[row] > op.roundings(length):
                print(
                    f"PAST THE BOUND: {name} {element}, {kind} row {row % 3} of {length}: {own[row]:.3g}"
                )
                passed = False
    for kind, (own_worst, peer_worst) in worst.items():
        if own_worst > op.times_the_peer * peer_worst + CLOSE:
            print(f"WORSE THAN PYTORCH: {name} {element}, {kind}")
            passed = False
    cells = "".join(f"{f'{worst[kind][0]:.2g} / {worst[kind][1]:.2g}':>16}" for kind in kinds)
    print(f"{f'{name} {element}' + ('' if axis else ' columns'):<24}{cells}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="runner.rs, built")
    parser.add_argument("--only", choices=OPERATIONS, nargs="+", default=list(OPERATIONS))
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant < 63:
        print("SKIPPED: this machine's long double is too short to be the reference")
        return 0
    np.seterr(all="ignore")
    torch.set_num_threads(1)
    print(" " * 24 + "".join(f"{kind:>16}" for kind in families("f32", 1, 0)))
    outcomes = [
        measure(options.runner, name, element, axis, options)
        for name in options.only
        for element in OPERATIONS[name].elements
        for axis in ((1, 0) if OPERATIONS[name].takes_columns else (1,))
    ]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
