"""`reproducible=True`: a row's bits follow from its elements alone."""

import math

import pytest
import tilefold
import tilefold.torch as tf
import torch

OVER_A_DIM = "sum mean var std var_mean logsumexp softmax log_softmax"


def results(name, x, dim):
    """Outputs and gradients, with the rows first."""
    x = x.detach().requires_grad_()
    if name.endswith("norm"):
        y = getattr(tf, name)(x.movedim(dim, 1), [x.shape[dim]], reproducible=True)
    elif name == "cross_entropy":
        labels = torch.full([x.shape[1 - dim]], 5)
        y = tf.cross_entropy(
            x.movedim(dim, 1), labels, reduction="none", label_smoothing=0.1, reproducible=True
        )
    else:
        y = getattr(tf, name)(x, dim, reproducible=True)
        y = torch.stack(y, 1) if isinstance(y, tuple) else y.movedim(dim, 1) if y.dim() == 2 else y
    return y, torch.autograd.grad(y, x, y.detach())[0].movedim(dim, 1)


@pytest.mark.parametrize("name", [*OVER_A_DIM.split(), "rms_norm", "layer_norm", "cross_entropy"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_same_bits_alone_in_a_batch_along_another_dim_and_for_another_vendor(name, dtype):
    x = (torch.randn(3, 333) * 3).to(dtype)
    with tilefold.cpu("sim:sm_90"):
        expected = [each[1] for each in results(name, x, 1)]
    with tilefold.cpu("sim:gfx942"):
        alone = [each[0] for each in results(name, x[1:2], 1)]
        as_columns = [each[1] for each in results(name, x.t().contiguous(), 0)]
    torch.testing.assert_close([alone, as_columns], [expected] * 2, rtol=0, atol=0)


def test_a_sum_has_the_same_bits_in_any_order_where_the_default_does_not():
    x = torch.randn(3000) * 2 ** torch.randint(-8, 8, [3000]).float()
    shuffled = torch.stack([x[torch.randperm(3000)] for _ in range(6)])
    assert tf.sum(shuffled, 1).unique().numel() > 1
    (total,) = tf.sum(shuffled, 1, reproducible=True).unique().tolist()
    assert total == pytest.approx(math.fsum(x.tolist()), rel=1e-6)
