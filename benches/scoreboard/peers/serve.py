"""Compiles the peers for the scoreboard. It needs neither a GPU nor PyTorch.

    python serve.py TOOLS CACHE

For each line `TARGET OP TYPE OUTER LENGTH INNER` that it reads, it prints the candidates as one line
of JSON. Their images are files under CACHE.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import cub_along
import cub_plans
import select_plans
import training_plans
import triton_plans
from plans import Case


def main() -> None:
    tools, cache = map(Path, sys.argv[1:])
    triton_plans.configure(cache)
    for line in sys.stdin:
        target, op, dtype, *shape = line.split()
        case = Case(target, op, dtype, *map(int, shape))
        if op in select_plans.OPS:
            found = select_plans.candidates(tools, cache, case)
        elif op in training_plans.OPS:
            found = training_plans.candidates(tools, case)
        else:
            found = triton_plans.candidates(case) + cub_plans.candidates(tools, cache, case)
            found += cub_along.candidates(tools, cache, case)
        print(json.dumps([asdict(candidate) for candidate in found]), flush=True)


if __name__ == "__main__":
    main()
