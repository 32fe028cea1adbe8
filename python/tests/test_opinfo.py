"""Each operation against PyTorch's, on the samples and error inputs that PyTorch tests its own with."""

import itertools

import pytest
import tilefold.torch as tf
import torch
from opinfos import (
    OPS,
    as_function,
    call,
    each_op,
    few,
    has_negative_epsilon,
    modes,
    ours,
    samples,
    short_name,
    some,
)
from torch.autograd import gradcheck, gradgradcheck
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map, tree_map_only

HALVES = (torch.float16, torch.bfloat16)
SORTS = ("sort", "argsort", "topk")

pytestmark = pytest.mark.filterwarnings("ignore:.*(degrees of freedom|ComplexHalf|bitcount)")

each_differentiable = pytest.mark.parametrize(
    "op", [op for op in OPS if op.supports_autograd], ids=lambda op: op.full_name
)


def in_float64(sample):
    """The same sample, whose tensors pass their gradients on to the sample's own."""

    def widened(value):
        if isinstance(value, torch.dtype):
            return torch.float64
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    input, args, kwargs = tree_map(widened, (sample.input, sample.args, sample.kwargs))
    return SampleInput(input, args=args, kwargs=kwargs)


def expected_of(op, sample):
    """PyTorch's result. It rounds some halves several times, so their values are those of float64."""
    result = call(op, sample)
    if sample.input.dtype not in HALVES:
        return result
    return tree_map(lambda x, like: x.to(like.dtype), call(op, in_float64(sample)), result)


def with_stable_indices(op, sample, expected):
    """PyTorch promises no order of equal elements but in a stable sort, which is the only one we have."""
    names = ("k", "dim", "largest") if op.name == "topk" else ("dim", "descending")
    given = dict(zip(names, sample.args, strict=False)) | sample.kwargs
    dim, descending = given.get("dim", -1), given.get(names[-1], op.name == "topk")
    indices = torch.argsort(sample.input, dim=dim, descending=descending, stable=True)
    if op.name == "topk" and indices.dim():
        indices = indices.narrow(dim, 0, given["k"])
    return indices if op.name == "argsort" else type(expected)((expected.values, indices))


def test_each_operation_that_pytorch_has_is_covered():
    own = {
        name
        for name in tf.__all__
        if not any(hasattr(where, name) for where in (torch, torch.nn.functional))
    }
    assert {short_name(op) for op in OPS} == set(tf.__all__) - own


@each_op
def test_samples(op, tally):
    for dtype in sorted(op.supported_dtypes("cpu"), key=str):
        for sample in filter(has_negative_epsilon, op.reference_inputs("cpu", dtype)):
            with pytest.raises(RuntimeError, match="complex" if dtype.is_complex else "epsilon"):
                call(ours(op), sample)
            tally["unsupported"] += 1
        for sample in samples(op, dtype, most=4):
            if sample.input.is_complex():
                with pytest.raises(NotImplementedError, match="complex"):
                    call(ours(op), sample)
                tally["unsupported"] += 1
                continue
            expected = expected_of(op, sample)
            if op.name in SORTS:
                expected = with_stable_indices(op, sample, expected)
            for function, each in itertools.product(modes(op), (sample, sample.noncontiguous())):
                found = call(function, each)
                assert type(found) is type(expected)
                torch.testing.assert_close(
                    found, expected, equal_nan=True, msg=lambda why, each=each: f"{why}\n{each}"
                )
            tally["passed"] += 1


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.error_inputs_func], ids=lambda op: op.full_name
)
def test_error_inputs(op, tally):
    for error in op.error_inputs("cpu"):
        if "out" in error.sample_input.kwargs:
            with pytest.raises(TypeError, match="'out'"):
                call(ours(op), error.sample_input)
            tally["unsupported"] += 1
            continue
        with pytest.raises(error.error_type, match=error.error_regex.replace("64 dims", "16 dims")):
            call(ours(op), error.sample_input)
        tally["passed"] += 1


@each_op
def test_a_dtype_that_pytorch_refuses_is_refused(op):
    for dtype in {torch.bool, torch.uint8, torch.int64, torch.complex64} - op.supported_dtypes(
        "cpu"
    ):
        sample = samples(op, torch.float32, most=1)[0]
        sample.input = sample.input.to(dtype)
        if (op.name, dtype) in (("cumsum", torch.bool), ("cumprod", torch.bool)):
            # PyTorch does take these, though not in every sample.
            torch.testing.assert_close(call(ours(op), sample), call(op, sample))
            continue
        with pytest.raises(RuntimeError, match="dtype|not implemented for"):
            call(ours(op), sample)


def gradients(function, sample, dtype):
    """For seeded gradients of the outputs, which `dtype` holds exactly."""
    function, inputs = as_function(function, sample)
    outputs = function(*inputs)
    torch.manual_seed(1)
    grads = [torch.randn(each.shape).to(dtype).to(each.dtype) for each in outputs]
    return torch.autograd.grad(outputs, inputs, grads)


def largest(x):
    return x.double().nan_to_num(0, 0, 0).abs().max().item() if x.numel() else 0


@each_differentiable
def test_gradients_are_as_accurate_as_those_of_pytorch(op, tally):
    for dtype in (torch.float32, *HALVES):
        for sample in samples(op, dtype, most=3, requires_grad=True):
            if op.name in SORTS and sample.input.unique().numel() < sample.input.numel():
                tally["left out for ties, whose order PyTorch does not promise"] += 1
                continue
            found, theirs = gradients(ours(op), sample, dtype), gradients(op, sample, dtype)
            precise = gradients(op, in_float64(sample), dtype)
            for own, other, right in zip(found, theirs, precise, strict=True):
                atol = 2 * largest(other - right) + 16 * torch.finfo(dtype).eps * max(
                    largest(right), 1
                )
                # Where the type's range or precision defeats PyTorch, there is nothing to match.
                right = torch.where(other.isfinite() | ~right.isfinite(), right.to(dtype), own)
                torch.testing.assert_close(own, right, rtol=0, atol=atol, equal_nan=True)
            tally["passed"] += 1


@each_differentiable
def test_gradcheck(op, tally):
    torch.manual_seed(0)
    for sample in some(op.sample_inputs("cpu", torch.float64, requires_grad=True), most=2):
        for mode in modes(op):
            function, inputs = as_function(mode, sample)
            assert gradcheck(function, inputs, fast_mode=True)
            assert gradgradcheck(function, inputs, fast_mode=True)
        tally["passed"] += 1


class Calls(TorchDispatchMode):
    """Records the calls of tilefold's operators."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "tilefold":
            self.made.append((operator, args))
        return operator(*args, **kwargs or {})


@each_op
def test_opcheck(op, tally):
    """On each operator that the function calls, forwards and backwards."""
    torch.manual_seed(0)
    given = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
    for sample in few(sorted(given, key=lambda each: -each.input.dim()), most=1):
        function, inputs = as_function(ours(op), sample)
        with Calls() as forwards:
            outputs = function(*inputs)
        with Calls() as backwards:
            if inputs:
                torch.autograd.grad(outputs, inputs, [torch.ones_like(each) for each in outputs])
        assert forwards.made
        for calls in (forwards, backwards):
            for operator, args in dict(calls.made).items():
                has_gradient = calls is forwards and bool(inputs)
                args = tree_map_only(
                    torch.Tensor,
                    lambda x, has=has_gradient: x.detach().requires_grad_(
                        has and x.is_floating_point()
                    ),
                    args,
                )
                torch.library.opcheck(operator, args)
        tally["passed"] += 1


@each_op
def test_compiles_to_one_graph(op, tally):
    torch.manual_seed(0)
    given = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
    for sample in few(given, most=2):
        torch.compiler.reset()
        compiled = torch.compile(ours(op), fullgraph=True, backend="aot_eager", dynamic=True)
        found, expected = call(compiled, sample), call(ours(op), sample)
        assert type(found) is type(expected)
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
        tally["passed"] += 1
