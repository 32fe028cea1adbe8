"""One of eight ranks under torchrun. It saves what it finds, for test_distributed.py to judge.

one_rank.py DIRECTORY
"""

import datetime
import os
import sys
from pathlib import Path

import tilefold
import tilefold.torch.distributed as sharded
import torch
from sharded_cases import (
    CASES,
    GROUPS,
    HAS_IMAGES,
    LABELS,
    cut,
    differentiate,
    on_model,
    summand,
    weights,
)
from tilefold.torch.distributed._transport import Transport
from torch import distributed
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

RANK = int(os.environ["RANK"])
# Every group has both vendors. Ranks 0, 1 and 3 execute images, if the build has them.
MODEL = "emu" if HAS_IMAGES and RANK in (0, 1, 3) else "sim"
DEVICE = f"{MODEL}:{['sm_90', 'gfx942', 'gfx1100'][RANK % 3]}"
SHORT = datetime.timedelta(seconds=3)

sent = []
exchange = Transport._exchange


def counted(transport, in_parts, own, received):
    sent.append(own.numel())
    exchange(transport, in_parts, own, received)


Transport._exchange = counted


def outcome(call, *arguments, **options):
    """The exception's type and words, if there is one."""
    try:
        call(*arguments, **options)
    except (RuntimeError, IndexError, TypeError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    return None


def run(title, case, inputs, group):
    x, *vectors = inputs
    shards = cut(x.shape[case.dim], distributed.get_world_size(group), title)
    own = shards[distributed.get_rank(group)]

    def function(*inputs):
        return getattr(sharded, case.name)(*inputs, *case.arguments, group=group, **case.options)

    def weigh(y):
        return weights(x.shape).narrow(case.dim, *own) if case.is_cut else weights(y.shape)

    inputs = [x.narrow(case.dim, *own), *(each.narrow(0, *own) for each in vectors)]
    return differentiate(function, inputs, weigh)


def run_on_mesh(case, mesh, placed):
    """The same with DTensors. A weight is cut, and a bias is replicated."""
    x, *vectors = case.inputs()
    placements = zip((x, *vectors), (Shard(case.dim), Shard(0), Replicate()), strict=False)
    inputs = [distribute_tensor(t, mesh, placed(p), src_data_rank=None) for t, p in placements]

    def function(*inputs):
        return getattr(sharded, case.name)(*inputs, *case.arguments, **case.options)

    def weigh(y):
        assert list(y.placements) == placed(Shard(case.dim) if case.is_cut else Replicate())
        return distribute_tensor(weights(y.shape), mesh, y.placements, src_data_rank=None)

    return [[t.full_tensor() for t in each] for each in differentiate(function, inputs, weigh)]


def with_dtensors(found):
    """Two meshes of four, as the tensor-parallel dim of a larger one."""
    mesh = DeviceMesh("cpu", torch.arange(8).view(2, 4), mesh_dim_names=("data", "tensor"))
    for title, case in CASES.items():
        if title == "layer_norm":
            found["DTensor", title] = run_on_mesh(case, mesh, lambda last: [Replicate(), last])
        elif RANK >= 4 and 0 not in case.shape:
            found["DTensor", title] = run_on_mesh(case, mesh["tensor"], lambda only: [only])
    partial = DTensor.from_local(summand(RANK, 7), mesh["tensor"], [Partial()])
    total = sharded.sum_across(partial.requires_grad_())
    (grad,), total = torch.autograd.grad(total, partial, torch.ones_like(total)), total.detach()
    found["Partial"] = total.placements == (Replicate(),), total.to_local(), grad.full_tensor()
    x = torch.zeros(4, 4)
    found["misplaced"] = [
        outcome(sharded.sum, DTensor.from_local(x, mesh["tensor"], [Shard(0)]), 1),
        outcome(sharded.sum, DTensor.from_local(x, mesh, [Shard(0), Shard(1)]), 1),
        outcome(sharded.sum, DTensor.from_local(x, mesh["tensor"], [Shard(1)]), int(RANK % 4 > 0)),
    ]


def disagree(found, group):
    """The last rank makes another call than the others."""
    x, options = torch.zeros(3, 141), {"group": group}

    def usual_sum():
        return sharded.sum(x, 1, **options)

    def usual_loss():
        return sharded.cross_entropy(x, LABELS, **options)

    pairs = {
        "rows": (usual_sum, lambda: sharded.sum(x[:2], 1, **options)),
        "dtype": (usual_sum, lambda: sharded.sum(x.half(), 1, dtype=torch.float32, **options)),
        "dim": (lambda: sharded.sum(x[:, :3], 0, **options), usual_sum),
        "operation": (usual_sum, lambda: sharded.argmax(x, 1, **options)),
        "keepdim": (usual_sum, lambda: sharded.sum(x, 1, keepdim=True, **options)),
        "correction": [lambda c=c: sharded.var(x, 1, correction=c, **options) for c in (1, 0)],
        "eps": [lambda eps=eps: sharded.rms_norm(x, eps=eps, **options) for eps in (1e-5, 1e-6)],
        "k": [lambda k=k: sharded.topk(x, k, **options) for k in (2, 3)],
        "seed": [lambda seed=seed: sharded.sample(x, seed, **options) for seed in (2, 3)],
        "labels": (usual_loss, lambda: sharded.cross_entropy(x, LABELS.flip(0), **options)),
        "grad": (
            usual_loss,
            lambda: sharded.cross_entropy(x.clone().requires_grad_(), LABELS, **options),
        ),
        "summands": [lambda y=y: sharded.sum_across(y, **options) for y in (x, x.T)],
        "no such dim": (usual_sum, lambda: sharded.sum(x, 2, **options)),
        "no tensor": (usual_sum, lambda: sharded.sum(None, 1, **options)),
        "no values": (usual_sum, lambda: sharded.sum(x.to("meta"), 1, **options)),
        "integers": (usual_sum, lambda: sharded.sum(x.long(), 1, **options)),
        "top_p": [lambda p=p: sharded.sample(x, 0, top_p=p, **options) for p in (1.0, 2.0)],
        "no such class": [lambda: sharded.cross_entropy(x, torch.tensor([0, 0, 423]), **options)]
        * 2,
    }
    is_last = distributed.get_rank(group) == distributed.get_world_size(group) - 1
    found["disagreements"] = {title: outcome(pair[is_last]) for title, pair in pairs.items()}
    found["afterwards"] = sharded.sum(x + 1, 1, **options)


def overwrite(group):
    """Whether a backward in place leaves the gradient in the logits, and what a second one says."""
    leaf = torch.ones(3, 141, requires_grad=True)
    loss = sharded.cross_entropy(logits := leaf.clone(), LABELS, group, inplace_backward=True)
    loss.backward(retain_graph=True)
    return torch.equal(logits, leaf.grad), outcome(loss.backward)


def measure(group):
    """The bytes that each call gives to each round, for two rows."""
    x, labels = torch.randn(2, 200, requires_grad=True), torch.tensor([0, 1])
    calls = {
        "`sum`": lambda: sharded.sum(x, 1, group),
        "`max`": lambda: sharded.max(x, 1, group).values,
        "`argmax`": lambda: sharded.argmax(x, 1, group),
        "`var`": lambda: sharded.var(x, 1, group),
        "`rms_norm`": lambda: sharded.rms_norm(x, group=group),
        "`layer_norm`": lambda: sharded.layer_norm(x, group=group),
        "`log_softmax`": lambda: sharded.log_softmax(x, 1, group),
        "`cross_entropy`": lambda: sharded.cross_entropy(x, labels, group),
        "`cross_entropy`, smoothed": lambda: sharded.cross_entropy(
            x, labels, group, label_smoothing=0.1
        ),
        "`topk`, k = 50": lambda: sharded.topk(x, 50, 1, group).values,
        "`sample`, greedy": lambda: sharded.sample(x, 0, group, temperature=0),
        "`sample`, with no filter or min-p": lambda: sharded.sample(x, 0, group, min_p=0.1),
        "`sample`, top-k 50 and any other": lambda: sharded.sample(
            x, 0, group, top_k=50, top_p=0.9
        ),
        "`sample`, top-p": lambda: sharded.sample(x, 0, group, top_p=0.9),
        "`sample`, top-k above 256": lambda: sharded.sample(x, 0, group, top_k=300),
    }
    found = {}
    for title, call in calls.items():
        sent.clear()
        y, forward = call(), list(sent)
        if y.requires_grad:
            y.sum().backward()
        found[title] = forward, sent[len(forward) :]
    return found


def lose_ranks(found, pair, path):
    """One rank never makes its call. Then another dies between two rounds."""
    x = torch.zeros(2, 5)
    if RANK == 0:
        distributed.distributed_c10d._set_pg_timeout(SHORT, pair)
        found["absent"] = outcome(sharded.sum, x, 1, pair)
    distributed.barrier()
    distributed.distributed_c10d._set_pg_timeout(SHORT, None)
    if RANK == 5:
        torch.save(found, path)
        # With any other status torchrun would end the others, and nothing would be shown.
        Transport.agreed = lambda transport, lens: os._exit(0)
    found["dead"] = outcome(sharded.log_softmax, x, 1)


def main(directory):
    distributed.init_process_group("gloo", timeout=datetime.timedelta(minutes=10))
    groups = {size: distributed.new_group(ranks) for size, ranks in GROUPS.items() if size < 8}
    logits, labels = torch.load(directory / "model.pt")
    found = {"device": DEVICE}
    for size, ranks in GROUPS.items():
        group = groups.get(size)
        if RANK not in ranks:
            found["outsider"] = outcome(sharded.sum, torch.zeros(1), 0, group)
            continue
        for title, case in CASES.items():
            found[size, title] = run(title, case, case.inputs(), group)
        for title, case in on_model(logits, labels).items():
            found[size, title] = run(title, case, [logits], group)
        for length in (7, 2051):
            sent.clear()
            found[size, length] = sharded.sum_across(summand(RANK, length), group), list(sent)
        if size in (2, 3):
            found[size, "traffic"] = measure(group)
    if RANK in GROUPS[3]:
        disagree(found, groups[3])
    with_dtensors(found)
    if RANK in GROUPS[2]:
        found["overwritten"] = overwrite(groups[2])
        add_one = torch.compile(lambda x: sharded.sum(x + 1, 0, groups[2]) + 1, backend="eager")
        found["compiled"] = add_one(torch.zeros(3))
    distributed.barrier()
    lose_ranks(found, groups[2], directory / f"{RANK}.pt")
    torch.save(found, directory / f"{RANK}.pt")


if __name__ == "__main__":
    with tilefold.cpu(DEVICE):
        main(Path(sys.argv[1]))
    # gloo cannot take leave of a rank that is gone.
    os._exit(0)
