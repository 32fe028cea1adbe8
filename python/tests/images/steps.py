"""Calls in which no operation of PyTorch's reads what a kernel has written.

Each takes two rows, and other values of that shape. scripts/python gives their kernels images.
"""

import tilefold.torch as tf
import torch

# Several blocks share such a row, through a workspace.
LENGTH = 9001
LABELS = torch.tensor([LENGTH - 1, 4])


def log_softmax(x, other):
    y = tf.log_softmax(x, -1, reproducible=True)
    return y, *torch.autograd.grad(y, x, other)


def rms_norm(x, other):
    weight = other[0].requires_grad_()
    y = tf.rms_norm(x, [LENGTH], weight)
    return y, *torch.autograd.grad(y, [x, weight], other)


def cross_entropy(x, other):
    loss = tf.cross_entropy(x, LABELS, label_smoothing=0.1, reproducible=True)
    return loss, *torch.autograd.grad(loss, x, other[0, 0])


def sums(x, other):
    return tf.sum(x[:, 1::2], 1), tf.sum(other)


def sample(x, other):
    return tf.sample(x.view(-1), 5, top_p=0.9, log_probs="filtered", reproducible=True)


STEPS = [log_softmax, rms_norm, cross_entropy, sums, sample]


def inputs():
    return torch.randn(2, LENGTH, requires_grad=True), torch.randn(2, LENGTH)


def assert_same_bits(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
