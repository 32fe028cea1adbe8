"""The peers of top-k and sampling.

| strategy  | for                          | how                                                  |
|-----------|------------------------------|------------------------------------------------------|
| on chip   | top-k of up to 4096          | `tl.topk`                                            |
| leaders   | a longer top-k, or a filter  | `tl.topk` of the groups' maxima, then of their groups |
| parts     | sampling with no top-k       | each part's sum, then a draw; top-p by rejection     |
| CUB       | top-k on sm_90               | its sort, since this version has no `DeviceTopK`     |
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cub_along
import triton
import triton_select as ops
from plans import BYTES, Array, Candidate, Case, Launch
from triton_plans import PART, Strategy, launch

# The temperature, top-k and top-p, as in selection.rs.
SAMPLING = {
    "sample": (1.0, 0, 1.0),
    "sample_top_k": (1.0, 64, 0.9),
    "sample_top_p": (1 / 16, 0, 0.9),
    "sample_flat_top_p": (1.0, 0, 0.9),
}
OPS = ("top_k", *SAMPLING)


def k_of(case: Case) -> int:
    return 8 if case.length <= 256 else 64


def arrays(case: Case) -> list[Array]:
    x, kept = Array("x", case.dtype, case.elements), case.outer * k_of(case)
    if case.op == "top_k":
        return [x, Array("y", case.dtype, kept), Array("indices", "i64", kept)]
    return [x, Array("y", "i64", case.outer)]


def filters(case: Case) -> dict[str, float]:
    temperature, _, top_p = SAMPLING[case.op]
    return {"scale": math.log2(math.e) / temperature, "top_p": top_p}


def on_chip(warps: int, height: int, case: Case) -> list[Launch]:
    sizes = {"cols": case.length, "height": height, "width": case.length, "k": k_of(case)}
    grid = (case.outer // height, 1)
    return [launch(case, ops.top_k_on_chip, grid, warps, *arrays(case), **sizes)]


def by_leaders(warps: int, case: Case) -> list[Launch]:
    (x, *outputs), width, run = arrays(case), 4 * case.lanes, 16 // BYTES[case.dtype]
    parts = triton.cdiv(case.length, 8 * width * run)
    leaders = Array("leaders", case.dtype, case.outer * parts * width)
    shape = {"width": width, "run": run}
    first = launch(case, ops.leaders_of, (parts, case.outer), 4, x, leaders, case.length, **shape)
    sizes = {**shape, "most": triton.next_power_of_2(parts * width), "k": k_of(case)}
    merge, more = (ops.top_k_merge, {}) if case.op == "top_k" else (ops.sample_merge, filters(case))
    given = (x, leaders, *outputs, case.length, parts * width)
    return [first, launch(case, merge, (case.outer, 1), warps, *given, **sizes, **more)]


def by_parts(warps: int, width: int, case: Case) -> list[Launch]:
    (x, y), parts, asked = arrays(case), triton.cdiv(case.length, width), filters(case)
    sums = [Array(name, "f32", case.outer * parts) for name in ("tops", "sums")]
    weigh = partial(launch, case, ops.weigh_parts, (parts, case.outer), warps)
    draw = partial(launch, case, ops.sample_parts, (case.outer, 1), warps)
    most = triton.next_power_of_2(parts)
    return [
        weigh(x, *sums, case.length, width=width, scale=asked["scale"]),
        draw(x, *sums, y, case.length, parts, width=width, most=most, **asked),
    ]


def strategies(case: Case) -> Iterator[tuple[str, Strategy, Case]]:
    two_rows = replace(case, outer=min(case.outer, 2))
    if case.op == "top_k" and case.length <= PART:
        for each in (8, 16, 32):
            threads = each * case.lanes
            warps, height = max(1, case.length // threads), max(1, threads // case.length)
            trial = replace(case, outer=2 * height)
            yield f"{height}x{case.length} w{warps}", partial(on_chip, warps, height), trial
    elif case.op in ("top_k", "sample_top_k"):
        for warps in (4, 8):
            yield f"leaders w{warps}", partial(by_leaders, warps), two_rows
    else:
        for each in (32, 64):
            yield f"parts {each * case.lanes} w1", partial(by_parts, 1, each * case.lanes), two_rows


def candidates(tools: Path, folder: Path, case: Case) -> list[Candidate]:
    found = [
        Candidate("Triton", name, run(case), (trial.outer, trial.length, 1), run(trial))
        for name, run, trial in strategies(case)
    ]
    if case.op == "top_k":
        found += cub_along.candidates(tools, folder, replace(case, op="sort"))
    return found
