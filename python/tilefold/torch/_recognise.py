"""Finds out whether a module computes an RMSNorm, by running its `forward` on symbols.

Models define their own classes, and those of one name differ: Gemma's scales by `1 + weight`. So
neither a name nor a test on numbers decides here, only the expression that `forward` builds. Casts to
the dtype of the input or the weight, or to a wide float, only round; they give the result's dtype.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import torch
from torch import nn

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_BOOKKEEPING = frozenset(vars(nn.Module()))

# An operation and its operands, as `("mean", ("mul", _X, _X))`. Those of a sum or a product are sorted.
_Term = tuple[Any, ...]
_X: _Term = ("input",)


class Differs(Exception):
    """Says why a module is not known to be a norm."""


class Rms(NamedTuple):
    """`x * rsqrt(mean(x * x) + eps) * scale` along the last dim."""

    eps: str | float
    """The attribute that holds it, or a literal."""
    weight: str | None
    """The parameter that the scale is made of."""
    adds_one: bool
    """Whether the scale is `1 + weight`."""
    results: tuple[tuple[bool, torch.dtype | None], ...] = ()
    """For each of `_FLOATS` as the weight's: whether the input's dtype is promoted, and with which."""

    def result(self, x: torch.dtype, weight: torch.dtype) -> torch.dtype:
        """The dtype that the module gives."""
        follows_input, other = self.results[_FLOATS.index(weight)]
        if other is None:
            return x
        return torch.promote_types(x, other) if follows_input else other


class _Unknown:
    """Something that may change between calls, and so must decide nothing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: object) -> NoReturn:
        raise Differs(f"it depends on {self._name}")

    __bool__ = __eq__ = __getattr__ = __getitem__ = __call__ = _refuse


_INPUT_DTYPE = _Unknown("the input's dtype")


@dataclasses.dataclass(frozen=True, eq=False)
class _Symbol:
    """A tensor or a number. Its dtype is the promotion of `other`, if any, and perhaps the input's."""

    term: _Term
    follows_input: bool = False
    other: torch.dtype | None = None
    casts: frozenset[torch.dtype] = frozenset()
    """The dtypes that it or its operands were converted to, but for the input's."""

    @property
    def dtype(self) -> object:
        if self.follows_input and self.other is not None:
            raise Differs("it uses the dtype of a mixed expression")
        return _INPUT_DTYPE if self.follows_input else self.other

    def __getattr__(self, name: str) -> Callable[..., "_Symbol"]:
        return functools.partial(_operation(name), self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> "_Symbol":
        return _operation(function.__name__)(*args, **(kwargs or {}))

    def __add__(self, other: object) -> "_Symbol":
        return _combine("add", self, other)

    def __mul__(self, other: object) -> "_Symbol":
        return _combine("mul", self, other)

    def __truediv__(self, other: object) -> "_Symbol":
        return _divide(self, other)

    def __pow__(self, exponent: object) -> "_Symbol":
        return _power(self, exponent)

    def _branch(self, *_: object) -> NoReturn:
        raise Differs("it branches on a value")

    def _overwrite(self, _: object) -> NoReturn:
        raise Differs("it works in place")

    __radd__, __rmul__ = __add__, __mul__
    __iadd__ = __imul__ = __itruediv__ = __ipow__ = _overwrite
    __bool__ = __eq__ = _branch

    def becomes(self, *term: object) -> "_Symbol":
        return dataclasses.replace(self, term=term)


def _combine(name: str, *operands: object) -> _Symbol:
    terms: list[_Term] = []
    follows_input, others, casts = False, [], frozenset[torch.dtype]()
    for each in operands:
        if isinstance(each, int | float):
            terms.append(("literal", each))
        elif isinstance(each, _Symbol):
            terms += each.term[1:] if each.term[0] == name else [each.term]
            follows_input |= each.follows_input
            casts |= each.casts
            others += [] if each.other is None else [each.other]
        else:
            raise Differs("it computes with more than its input, its parameters and numbers")
    other = functools.reduce(torch.promote_types, others) if others else None
    return _Symbol((name, *sorted(terms, key=repr)), follows_input, other, casts)


def _divide(x: _Symbol, divisor: object) -> _Symbol:
    if not isinstance(divisor, _Symbol) or divisor.term[0] != "sqrt":
        raise Differs("it divides by something other than a square root")
    return x * divisor.becomes("rsqrt", divisor.term[1])


def _power(x: _Symbol, exponent: object) -> _Symbol:
    if exponent not in (2, 0.5, -0.5):
        raise Differs(f"it takes the power {exponent}")
    return x * x if exponent == 2 else x.becomes("sqrt" if exponent == 0.5 else "rsqrt", x.term)


def _mean(x: _Symbol, dim: object = None, keepdim: bool = False) -> _Symbol:
    if dim not in (-1, (-1,), [-1]) or not keepdim:
        raise Differs("its mean is not along the last dim")
    return x.becomes("mean", x.term)


def _cast(x: _Symbol, dtype: object) -> _Symbol:
    if dtype is _INPUT_DTYPE:
        return _Symbol(x.term, True, None, x.casts)
    if not isinstance(dtype, torch.dtype):
        raise Differs("it converts more than a dtype")
    return _Symbol(x.term, False, dtype, x.casts | {dtype})


_OPERATIONS: dict[str, Callable[..., _Symbol]] = {
    "add": lambda x, other: _combine("add", x, other),
    "mul": lambda x, other: _combine("mul", x, other),
    "div": _divide,
    "pow": _power,
    "square": lambda x: _power(x, 2),
    "sqrt": lambda x: _power(x, 0.5),
    "rsqrt": lambda x: _power(x, -0.5),
    "mean": _mean,
    "to": _cast,
    "float": lambda x: _cast(x, torch.float32),
    "type_as": lambda x, other: _cast(x, other.dtype),
}


def _operation(name: str) -> Callable[..., _Symbol]:
    if name not in _OPERATIONS:
        raise Differs(f"it uses `{name}`")
    return _OPERATIONS[name]


def _run(module: nn.Module, kind: type[nn.Module], dtype: torch.dtype) -> _Symbol:
    """What `kind.forward` makes of a copy of `module` whose parameters are symbols of `dtype`."""
    stand_in = object.__new__(kind)
    state = vars(stand_in)
    for name, value in vars(module).items():
        is_setting = value is None or isinstance(value, int | str | tuple)
        if isinstance(value, float):
            state[name] = _Symbol(("attribute", name))
        elif name != "training" and (is_setting or name in _BOOKKEEPING):
            state[name] = value
        else:
            state[name] = _Unknown(f"`{name}`")
    state["_parameters"] = {
        name: None if each is None else _Symbol(("parameter", name), False, dtype)
        for name, each in module._parameters.items()
    }
    before = dict(state)
    try:
        y = kind.forward(stand_in, _Symbol(_X, True))
    except Differs:
        raise
    except Exception as error:
        raise Differs(f"its `forward` does more than multiply, add and average: {error}") from error
    if state.keys() != before.keys() or any(state[name] is not before[name] for name in state):
        raise Differs("its `forward` changes the module")
    if not isinstance(y, _Symbol):
        raise Differs("it returns more than a tensor")
    if coarse := y.casts - {dtype, torch.float32, torch.float64}:
        raise Differs(f"it rounds to {min(map(str, coarse))}")
    return y


def _formula(term: _Term) -> Rms:
    # Operands are sorted by the names of their operations.
    match term:
        case ("mul", ("input",), root):
            weight, adds_one = None, False
        case ("mul", ("input",), ("parameter", weight), root):
            adds_one = False
        case ("mul", ("add", ("literal", 1), ("parameter", weight)), ("input",), root):
            adds_one = True
        case _:
            root = None
    match root:
        case ("rsqrt", ("add", ("attribute" | "literal", eps), ("mean", ("mul", x, y)))) if (
            x == y == _X
        ):
            return Rms(eps, weight, adds_one)
    raise Differs("its arithmetic is not an RMSNorm's")


def recognise(module: nn.Module, kind: type[nn.Module]) -> Rms:
    """What `kind.forward` computes for `module`. Raises `Differs` unless that is an RMSNorm."""
    if len(inspect.signature(kind.forward).parameters) != 2:
        raise Differs("its `forward` takes more than one argument")
    if module._modules or module._buffers:
        raise Differs("it has modules or buffers of its own")
    ends = [_run(module, kind, dtype) for dtype in _FLOATS]
    formula, *others = (_formula(y.term) for y in ends)
    if any(other != formula for other in others):
        raise Differs("it depends on the weight's dtype")
    if formula.weight is not None:
        weight = module.get_parameter(formula.weight)
        if weight.dim() != 1 or weight.numel() == 1:
            raise Differs(f"its weight has the shape {list(weight.shape)}, not that of a row")
    return formula._replace(results=tuple((y.follows_input, y.other) for y in ends))
