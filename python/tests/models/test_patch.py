"""`patch` on single norms, each against its own `forward`."""

import copy
import importlib
import io
import os
import pickle
import re
import warnings
from pathlib import Path

import pytest
import tilefold
import torch
import transformers
from tilefold.torch import patch
from torch import nn
from torch.nn.utils import parametrize
from watch import Watch

WIDTH = 24


def of_transformers(model, name):
    return getattr(importlib.import_module(f"transformers.models.{model}.modeling_{model}"), name)


def trained(module):
    torch.manual_seed(1)
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    return module


class Plain(nn.Module):
    def __init__(self, shape=WIDTH):
        super().__init__()
        self.gain, self.tiny, self.seen = nn.Parameter(torch.ones(shape)), 0.1, []


def rms(m, x):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + m.tiny) * m.gain


def own(forward, shape=WIDTH):
    return type("OwnNorm", (Plain,), {"forward": forward})(shape)


class InheritingNorm(nn.LayerNorm):
    pass


NORMS = {
    "LayerNorm": lambda: nn.LayerNorm(WIDTH, eps=0.1),
    "LayerNorm of two dims, without a bias": lambda: nn.LayerNorm((3, WIDTH), bias=False),
    "LayerNorm without parameters": lambda: InheritingNorm(WIDTH, elementwise_affine=False),
    "RMSNorm": lambda: nn.RMSNorm(WIDTH),
    "Llama": lambda: of_transformers("llama", "LlamaRMSNorm")(WIDTH, 0.1),
    "Gemma": lambda: of_transformers("gemma", "GemmaRMSNorm")(WIDTH, 0.1),
    "OLMo 2": lambda: of_transformers("olmo2", "Olmo2RMSNorm")(WIDTH, 0.1),
    "T5": lambda: of_transformers("t5", "T5LayerNorm")(WIDTH, 0.1),
    "a product": lambda: own(rms),
    "a quotient": lambda: own(
        lambda m, x: x / (0.2 + torch.mean(x**2, dim=-1, keepdim=True)).sqrt()
    ),
}


def assert_same(patched, original, x):
    """In the result and the gradients, as far as the coarsest dtype allows."""
    dtypes = [x.dtype, *(each.dtype for each in original.parameters())]
    grad, found = torch.randn(x.shape), []
    for module in (patched, original):
        with Watch() as watch:
            y = module(leaf := x.clone().requires_grad_())
        assert bool(watch.ours) == (module is patched) and not (watch.ours and watch.theirs)
        leaves = [leaf, *module.parameters()]
        found.append([y, *torch.autograd.grad(y, leaves, grad.to(y.dtype), allow_unused=True)])
    for ours, theirs in zip(*found, strict=True):
        scale = 0 if theirs is None else theirs.abs().max().item()
        tolerance = 4 * scale * max(torch.finfo(dtype).eps for dtype in dtypes)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(
    ("dtype", "weights"),
    [(torch.float32,) * 2, (torch.bfloat16,) * 2, (torch.bfloat16, torch.float32)],
    ids=["f32", "bf16", "mixed"],
)
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_a_norm_keeps_its_values_gradients_and_dtype(name, dtype, weights):
    original = trained(NORMS[name]()).to(weights)
    patch(patched := copy.deepcopy(original))
    assert_same(patched, original, torch.randn(2, 3, WIDTH).to(dtype))


@pytest.mark.parametrize("name", ["Llama", "Gemma", "OLMo 2", "T5"])
def test_a_wide_input_with_narrow_weights_gives_the_class_s_own_dtype(name):
    original = trained(NORMS[name]())
    patch(patched := copy.deepcopy(original))
    assert_same(patched.bfloat16(), original.bfloat16(), torch.randn(3, WIDTH))


def test_gemma_s_small_weights_survive_in_bf16():
    norm, x = NORMS["Gemma"]().bfloat16(), torch.randn(3, WIDTH)
    nn.init.constant_(norm.weight, 2**-9)
    expected = norm(x)
    patch(norm)
    torch.testing.assert_close(norm(x), expected)


def test_weights_may_start_at_any_byte_as_in_a_mapped_file():
    original = trained(NORMS["LayerNorm"]())
    patch(patched := copy.deepcopy(original))
    for each in patched.parameters():
        file = bytearray(b"\0" + each.detach().numpy().tobytes())
        each.data = torch.frombuffer(file, dtype=torch.float32, offset=1)
        assert each.data_ptr() % 4
    assert_same(patched, original, torch.randn(3, WIDTH))


def remember(m, x):
    m.last = x
    return rms(m, x)


def in_place(m, x):
    x *= m.gain
    return x


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: own(lambda m, x, gate=None: rms(m, x)), "more than one argument"),
        (lambda: of_transformers("cohere", "CohereLayerNorm")(WIDTH), "does more than multiply"),
        (lambda: own(lambda m, x: rms(m, x).clamp(-1e4, 1e4)), "uses `clamp`"),
        (lambda: own(lambda m, x: rms(m, x) * 1.0001), "not an RMSNorm's"),
        (lambda: own(lambda m, x: rms(m, x * m.gain)), "not an RMSNorm's"),
        (lambda: own(lambda m, x: x * (x * x).mean(-1, True).rsqrt()), "not an RMSNorm's"),
        (lambda: own(lambda m, x: x * ((x * x).mean(0, True) + 1).rsqrt()), "along the last dim"),
        (
            lambda: own(lambda m, x: rms(m, x).to(torch.bfloat16).float()),
            "rounds to torch.bfloat16",
        ),
        (lambda: own(lambda m, x: x if m.training else rms(m, x)), "depends on `training`"),
        (lambda: own(lambda m, x: x if x.dtype == torch.half else rms(m, x)), "input's dtype"),
        (lambda: own(lambda m, x: m.seen.append(x) or rms(m, x)), "depends on `seen`"),
        (lambda: own(lambda m, x: (rms(m, x), x)), "more than a tensor"),
        (lambda: own(remember), "changes the module"),
        (lambda: own(in_place), "in place"),
        (lambda: own(rms, (3, WIDTH)), r"shape \[3, 24\]"),
    ],
)
def test_any_other_norm_is_left_alone_and_reported(make, reason):
    model = nn.Sequential(make(), nn.LayerNorm(WIDTH), nn.BatchNorm1d(WIDTH))
    kind, state = type(model[0]), dict(vars(model[0]))
    with pytest.warns(UserWarning, match=f"left 1 .*{kind.__name__}, since .*{reason}"):
        report = patch(model)
    assert (report.patched, list(report.left)) == (["1"], ["0"])
    assert type(model[0]) is kind and vars(model[0]) == state


def test_what_another_library_has_changed_is_left_alone():
    model = nn.Sequential(nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH))
    model[0].forward = lambda x: x
    parametrize.register_parametrization(model[1], "weight", nn.Softplus())
    with pytest.warns(UserWarning, match="wrapped its `forward`.*replaced its class"):
        assert not patch(model).patched


def test_a_model_without_norms_and_no_model_are_told():
    with pytest.warns(UserWarning, match="no norm in this Linear"):
        patch(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="not dict"):
        patch({})


@pytest.fixture
def model():
    return trained(nn.Sequential(*(NORMS[name]() for name in ("LayerNorm", "RMSNorm", "Gemma"))))


def runs_ours(model, x):
    with Watch() as watch:
        y = model(x)
    assert sum(watch.ours.values()) == 3 and not watch.theirs
    return y


def test_parameters_state_and_hooks_stay(model):
    x, calls = torch.randn(2, WIDTH), []
    model[0].register_forward_pre_hook(lambda module, args: (args[0] * 2,))
    model[2].register_forward_hook(lambda module, args, y: y + 1)
    model[2].register_full_backward_hook(lambda *_: calls.append("backward"))
    modules, parameters, state = list(model), list(model.parameters()), model.state_dict()
    kinds, expected = [type(each) for each in model], model(x)
    patch(model)
    assert list(model) == modules and all(map(isinstance, model, kinds))
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    assert list(model.state_dict()) == list(state)
    torch.testing.assert_close(y := runs_ours(model, x), expected)
    y.sum().backward()
    assert calls == ["backward"] and all(each.grad is not None for each in parameters)


def test_later_changes_to_a_norm_count():
    original, x = trained(NORMS["Llama"]()), torch.randn(2, WIDTH)
    patch(patched := copy.deepcopy(original))
    for norm in (original, patched):
        norm.variance_epsilon, norm.weight = 5.0, nn.Parameter(norm.weight * 2)
        parametrize.register_parametrization(norm, "weight", nn.Softplus())
    torch.testing.assert_close(patched(hidden_states=x), original(x))


def test_copies_and_pickles_are_patched_and_have_their_own_weights(model):
    patch(model)
    x, file = torch.randn(2, WIDTH), io.BytesIO()
    torch.save(model, file)
    expected, saved = model(x), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), saved]
    nn.init.zeros_(model[0].weight)
    for each in copies:
        assert torch.equal(runs_ours(each, x), expected)


def test_a_model_moves_between_devices(model):
    x, state = torch.randn(2, WIDTH), copy.deepcopy(model.state_dict())
    expected = model(x)
    patch(model.to("meta"))
    assert model(x.to("meta")).shape == x.shape
    model.to_empty(device="cpu").load_state_dict(state)
    torch.testing.assert_close(runs_ours(model, x), expected)


def test_patching_again_changes_only_the_mode(model):
    first, kinds = patch(model), [type(each) for each in model]
    assert patch(model) == first and [type(each) for each in model] == kinds
    assert patch(model, reproducible=True) == first and repr(model).count("reproducible") == 3
    assert [type(each).__bases__ for each in model] == [kind.__bases__ for kind in kinds]
    patch(model)
    assert [type(each) for each in model] == kinds


def test_in_reproducible_mode_a_row_has_the_same_bits_on_another_vendor(model):
    x = torch.randn(5, WIDTH)
    expected = model(x)
    patch(model, reproducible=True)
    with Watch() as watch:
        whole = model(x)
    assert [arguments[-1] for arguments in watch.calls] == [True] * 3
    torch.testing.assert_close(whole, expected)
    with tilefold.cpu("sim:gfx942"):
        assert torch.equal(model(x[3]), whole[3])


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_autocast_gives_the_class_s_own_dtype(model):
    patch(patched := copy.deepcopy(model))
    x = torch.randn(2, WIDTH).bfloat16()
    with torch.autocast("cpu"):
        for ours, theirs in zip(patched, model, strict=True):
            torch.testing.assert_close(ours(x), theirs(x))


def test_it_compiles_as_one_graph(model):
    patch(model)
    x = torch.randn(2, WIDTH)
    assert torch.equal(torch.compile(model, fullgraph=True, backend="aot_eager")(x), model(x))


@pytest.mark.skipif(not os.environ.get("TILEFOLD_THOROUGH"), reason="needs TILEFOLD_THOROUGH=1")
def test_every_rms_norm_of_transformers_is_right_or_left_alone(tally):
    for file in sorted(Path(transformers.__file__).parent.glob("models/*/modeling_*.py")):
        for name in re.findall(r"^class (\w*(?:RMS|Rms)Norm\w*)", file.read_text(), re.MULTILINE):
            try:
                module = importlib.import_module(
                    f"transformers.models.{file.parent.name}.{file.stem}"
                )
                original = trained(getattr(module, name)(WIDTH))
            except (ImportError, TypeError, AttributeError):
                tally["not built from a width"] += 1
                continue
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                report = patch(patched := copy.deepcopy(original))
            if "" in report.patched:
                assert_same(patched, original, torch.randn(2, WIDTH))
                assert_same(
                    patched.bfloat16(), original.bfloat16(), torch.randn(2, WIDTH).bfloat16()
                )
            tally[report.left.get("", "patched")] += 1
    assert tally["patched"] > tally.total() / 2
