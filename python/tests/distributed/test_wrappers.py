"""Tensors whose memory does not simply hold their values, in a group of this process alone."""

import pytest
import tilefold.torch as tf
import tilefold.torch.distributed as sharded
import torch
from torch import distributed
from torch.distributed import _functional_collectives as collectives


@pytest.fixture
def group():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    yield distributed.group.WORLD
    distributed.destroy_process_group()


def test_the_result_of_a_collective_is_waited_for(group):
    x = torch.arange(8.0).view(2, 4).requires_grad_()
    pending = collectives.all_reduce(x.detach(), "sum", group)
    assert isinstance(pending, collectives.AsyncCollectiveTensor)
    assert sharded.sum(pending, 1).tolist() == [6, 22]

    grad = collectives.all_reduce(x.detach(), "sum", group)
    (found,) = torch.autograd.grad(sharded.log_softmax(x, 1), x, grad)
    (expected,) = torch.autograd.grad(tf.log_softmax(x, 1, reproducible=True), x, x.detach())
    assert torch.equal(found, expected)


def test_a_negated_view_keeps_its_sign(group):
    ones = torch.ones(1, 4)
    assert sharded.sum(torch.complex(ones, ones).conj().imag, 1).tolist() == [-4]
