"""Eight processes under torchrun and gloo, in groups of 1, 2, 3, 4 and 8. one_rank.py is their program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tilefold.torch as tf
import torch
import transformers
from sharded_cases import CASES, GROUPS, IS_THOROUGH, cut, differentiate, on_model, summand

HERE = Path(__file__).parent
MANUAL = (HERE.parents[2] / "docs/distributed.md").read_text()
HEADER_BYTES = 256


def torchrun(ranks, *program):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", *program]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=variables, check=True)


@pytest.fixture(scope="module")
def model():
    """The logits after the last few words of a sentence, and the tokens that follow."""
    name, rows = "distilbert/distilgpt2", 6 if IS_THOROUGH else 2
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(
        "The President of the United States said that", return_tensors="pt"
    ).input_ids
    with torch.no_grad():
        logits = transformers.AutoModelForCausalLM.from_pretrained(name)(tokens[:, :-1]).logits
    return logits[0, -rows:].clone(), tokens[0, -rows:].clone()


@pytest.fixture(scope="module")
def found(model, tmp_path_factory):
    """What each rank has found."""
    directory = tmp_path_factory.mktemp("ranks")
    torch.save(model, directory / "model.pt")
    torchrun(8, HERE / "one_rank.py", directory)
    return [torch.load(directory / f"{rank}.pt") for rank in range(8)]


def assert_same_bits(got, expected):
    """All NaNs are alike."""
    for a, b in zip(got, expected, strict=True):
        torch.testing.assert_close(a, b, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(a.signbit() & (a == 0), b.signbit() & (b == 0))


def joined(found, size, title, case):
    """The results and the gradients of the whole tensor. What is not cut is the same on every rank."""
    results, grads = zip(*(found[rank][size, title] for rank in GROUPS[size]), strict=True)
    dims = (case.dim, 0, 0)
    grads = [torch.cat(parts, dims[at]) for at, parts in enumerate(zip(*grads, strict=True))]
    if case.is_cut:
        return [torch.cat([each[0] for each in results], case.dim)], grads
    for each in results[1:]:
        assert_same_bits(each, results[0])
    return results[0], grads


def check_every_size(found, title, case, inputs):
    # A norm's backward kernel has an order of its own, so there one rank is the measure.
    if "norm" in case.name:
        results, grads = [case.unsplit(*inputs)], joined(found, 1, title, case)[1]
    else:
        results, grads = differentiate(case.unsplit, inputs)
    for size in GROUPS:
        got = joined(found, size, title, case)
        assert_same_bits(got[0] + got[1], results + grads)
    # Halves have ties, which PyTorch's top-k breaks in no fixed way.
    is_half = case.dtype.itemsize == 2
    if case.name != "sample" and not (is_half and case.name == "topk"):
        exact = differentiate(case.by_pytorch, [each.double() for each in inputs])
        error = 0.02 if is_half else 1e-5
        for ours, theirs in zip(results + grads, exact[0] + exact[1], strict=True):
            torch.testing.assert_close(
                ours.double(), theirs.double(), rtol=error, atol=error, equal_nan=True
            )


@pytest.mark.parametrize("title", CASES)
def test_every_size_has_the_unsplit_bits(found, title):
    check_every_size(found, title, CASES[title], CASES[title].inputs())


@pytest.mark.parametrize("title", ["loss", "nucleus"])
def test_a_real_model_has_the_same_loss_gradient_and_tokens(found, model, title):
    check_every_size(found, title, on_model(*model)[title], model[:1])


def test_the_shards_are_uneven_and_some_are_empty():
    for size in GROUPS:
        lengths = [length for _, length in cut(141, size, "sum")]
        assert (len(lengths), sum(lengths), 0 in lengths) == (size, 141, size > 2)
        assert size == 1 or len(set(lengths)) > 1


def test_ranks_execute_both_vendors_images(found, examples):
    assert [each["device"] for each in found[:3]] == ["emu:sm_90", "emu:gfx942", "sim:gfx1100"]


@pytest.mark.parametrize("length", [7, 2051])
def test_the_sum_across_ranks_is_that_of_the_stack(found, length):
    for size, ranks in GROUPS.items():
        stack = torch.stack([summand(rank, length) for rank in ranks])
        expected = tf.sum(stack, 0, reproducible=True)
        torch.testing.assert_close(expected.double(), stack.double().sum(0), rtol=2**-23, atol=0)
        rounds = [8 * 1040, 1040] if (size, length) == (8, 2051) else [4 * length]
        for total, sent in (found[rank][size, length] for rank in ranks):
            assert_same_bits([total], [expected])
            assert sent == [HEADER_BYTES, *rounds]


@pytest.mark.parametrize("title", [title for title in CASES if 0 not in CASES[title].shape])
def test_a_dtensor_gives_the_same(found, title):
    results, grads = joined(found, 1, title, CASES[title])
    for each in found[4:]:
        got = each["DTensor", title]
        assert_same_bits(got[0] + got[1], results + grads)


def test_a_partial_dtensor_is_summed(found):
    for rank, each in enumerate(found):
        is_replicated, total, grad = each["Partial"]
        stack = torch.stack([summand(rank // 4 * 4 + other, 7) for other in range(4)])
        assert is_replicated
        assert_same_bits([total, grad], [tf.sum(stack, 0, reproducible=True), torch.ones(7)])


def test_a_dtensor_that_is_cut_otherwise_is_refused(found):
    for along_rows, along_both, on_one_rank in (each["misplaced"] for each in found):
        assert "sum() needs Shard(dim=1), not (Shard(dim=0),)" in along_rows
        assert "replicated on all dims of its mesh but one" in along_both
        assert "sum() needs Shard(dim=0)" in on_one_rank


DISAGREEMENTS = {
    "rows": "on 2 rows",
    "dtype": "sum(float16",
    "dim": "over the axes [0]",
    "operation": "argmax(",
    "keepdim": "keepdim=True",
    "correction": "correction=0.0",
    "eps": "epsilon 1e-6",
    "k": "the 3 largest",
    "seed": "seed 3",
    "labels": "the labels #",
    "grad": "grad=True",
    "summands": "[141, 3]",
}
REFUSALS = {
    "no such dim": "IndexError: Dimension out of range",
    "no tensor": "TypeError: sum() takes a Tensor",
    "no values": "no meta or fake tensor",
    "integers": "not implemented for torch.int64",
    "top_p": "`top_p` must be from 0 to 1, not 2",
    "no such class": "IndexError: Target 423 is out of bounds",
}


@pytest.mark.parametrize("title", DISAGREEMENTS | REFUSALS)
def test_every_rank_gets_an_error(found, title):
    for rank in GROUPS[3]:
        error = found[rank]["disagreements"][title]
        assert (DISAGREEMENTS | REFUSALS)[title] in error
        assert error.startswith("InvalidError: the ranks disagree") == (title in DISAGREEMENTS)


def test_the_group_works_after_those_errors(found):
    assert all(found[rank]["afterwards"].tolist() == [423] * 3 for rank in GROUPS[3])


def test_a_rank_outside_the_group_is_refused(found):
    assert found[4]["outsider"] == "ValueError: rank 4 is not in this group"


def test_a_backward_in_place_overwrites_the_logits_once(found):
    for has_gradient, again in (found[rank]["overwritten"] for rank in GROUPS[2]):
        assert has_gradient and "modified by an inplace operation" in again


def test_a_compiled_function_may_call_them(found):
    assert found[0]["compiled"] == found[1]["compiled"] == 7


def test_a_rank_that_stays_away_ends_the_call_at_the_timeout(found):
    assert "Timed out waiting 3000ms" in found[0]["absent"]


def test_a_rank_that_dies_ends_the_others(found):
    for each in found[:5] + found[6:]:
        assert re.search("Connection (closed|reset)|Broken pipe|Timed out", each["dead"])


def described(rounds):
    """As the manual's table has them: the bytes of each row in each round after the header."""
    assert rounds[:1] in ([], [HEADER_BYTES])
    return " + ".join(str(size // 2) for size in rounds[1:]) or "none"


def test_the_manual_has_the_measured_traffic(found):
    traffic = found[1][3, "traffic"]
    assert traffic == found[1][2, "traffic"] == found[3][3, "traffic"]
    lines = [
        f"| {title} | {len(forward)} | {described(forward)} | {described(backward)} |"
        for title, (forward, backward) in traffic.items()
    ]
    assert "\n".join(lines) in MANUAL, "\n".join(lines)


@pytest.mark.skipif(not IS_THOROUGH, reason="it starts two more processes")
def test_the_example_of_the_manual_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "example.py").write_text("".join(blocks))
    torchrun(2, tmp_path / "example.py")
