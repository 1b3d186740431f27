"""Import rules for elementwise arithmetic, comparisons and logic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import Function, NetDraft, as_is, imports, read_one, table
from caffe_lite.ops.schema.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INDICES,
    INT64,
    NUMBERS,
    REALS,
    DType,
)

_FUNCTIONS = ("Exp", "Log", "Log1p", "Erf", "Floor", "Ceil", "Sinh", "Cosh", "Tanh")
_ANGLES = ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")
_COMPARISONS = {"Equal": "EQ", "Less": "LT", "LessOrEqual": "LE", "Greater": "GT", "GreaterOrEqual": "GE"}


def apply(kind: str, b: NetDraft, x: Term) -> Term:
    """A function that has an operator for float32 and a name in C."""
    return b.DoubleFunction(x, function=kind.lower()) if x.dtype == FLOAT64 else b.node(kind, [x], 1)[0]


def _composed(kind: str, in_float32: Callable[[NetDraft, Term], Term]) -> Function:
    """For one that has no operator for float32."""
    return lambda b, x: apply(kind, b, x) if x.dtype == FLOAT64 else in_float32(b, x)


def _inverse_sinh(b: NetDraft, x: Term) -> Term:
    """In a form that neither cancels near zero nor overflows in a square."""
    size = b.Abs(x)
    inverse = 1 / size
    return b.Sign(x) * b.Log1p(size + size / (inverse + b.Sqrt(b.Sqr(inverse) + 1)))


def _exp_minus_one(b: NetDraft, x: Term) -> Term:
    return b.where(b.LT(b.Abs(x), 1), b.Sinh(x * 0.5) * b.Exp(x * 0.5) * 2, b.Exp(x) - 1)


def magnitude(b: NetDraft, x: Term) -> Term:
    return apply("Abs", b, x) if x.dtype in REALS else x * b.Sign(x)


table(REALS, **{kind: functools.partial(apply, kind) for kind in (*_FUNCTIONS, *_ANGLES)})
table(NUMBERS, **{kind: as_is(kind) for kind in ("Add", "Sub", "Mul", "Div")})
table((*NUMBERS, BOOL), **{kind: as_is(own) for kind, own in _COMPARISONS.items()})
table((BOOL,), **{kind: as_is(kind) for kind in ("Not", "And", "Or", "Xor")})
table(INDICES, **{f"Bitwise{kind}": as_is(f"Bitwise{kind}") for kind in ("And", "Or", "Xor")})
table(INDICES, BitwiseNot=lambda b, x: b.BitwiseXor(x, -1))
table(
    REALS,
    Asinh=_composed("Asinh", _inverse_sinh),
    Acosh=_composed("Acosh", lambda b, x: b.Log1p(x - 1 + b.Sqrt(x - 1) * b.Sqrt(x + 1))),
    Atanh=_composed("Atanh", lambda b, x: (b.Log1p(x) - b.Log1p(b.Negative(x))) * 0.5),
    Expm1=_composed("Expm1", _exp_minus_one),
    Sqrt=as_is("Sqrt"),
    Reciprocal=lambda b, x: 1 / x,
    IsNaN=lambda b, x: b.NE(x, x),
    Sum=lambda b, *terms: functools.reduce(b.Add, terms),
    Mean=lambda b, *terms: functools.reduce(b.Add, terms) / len(terms),
)
table(
    NUMBERS,
    Neg=as_is("Negative"),
    Sign=lambda b, x: b.Sign(x) if x.dtype in INDICES else b.where(b.EQ(x, x), b.Sign(x), x),
    Abs=magnitude,
    Max=lambda b, *terms: b.Max(*b.broadcast(*terms)),
    Min=lambda b, *terms: b.Min(*b.broadcast(*terms)),
)


@imports("Round", REALS)
def round_to_even(b: NetDraft, x: Term) -> Term:
    """Adding a number that leaves no bits for a fraction rounds to the nearest, and ties to even."""
    if x.dtype == FLOAT32:
        return b.RoundToEven(x)
    whole = 2.0 ** np.finfo(x.dtype).nmant
    shift = b.Sign(x) * whole
    return b.where(b.LT(x * b.Sign(x), whole), x + shift - shift, x)


@imports("IsInf", REALS)
def is_infinite(b: NetDraft, x: Term, *, detect_negative: int = 1, detect_positive: int = 1) -> Term:
    if detect_negative and detect_positive and x.dtype == FLOAT32:
        return b.EQ(b.Abs(x), math.inf)
    return b.Or(b.EQ(x, math.inf if detect_positive else math.nan), b.EQ(x, -math.inf if detect_negative else math.nan))


@imports("Mod", NUMBERS)
def remainder(b: NetDraft, x: Term, divisor: Term, *, fmod: int = 0) -> Term:
    if x.dtype in REALS:
        return b.Remainder(*b.broadcast(x, divisor), sign_follow_divisor=not fmod)
    if divisor.array is not None and divisor.shape == () and divisor.array:
        return b.Mod(x, divisor=read_one(divisor, "divisor"), sign_follow_divisor=not fmod)
    rest = x - x / divisor * divisor
    return rest if fmod else b.where(b.LT(b.Sign(rest) * b.Sign(divisor), 0), rest + divisor, rest)


@imports("BitShift", INDICES)
def shift(b: NetDraft, x: Term, bits: Term, *, direction: str) -> Term:
    need(direction in ("LEFT", "RIGHT"), f"unsupported direction {direction!r}")
    return b.BitShift(*b.broadcast(x, bits), left=direction == "LEFT")


@imports("Pow", NUMBERS)
def power(b: NetDraft, x: Term, exponent: Term) -> Term:
    """Other mixed dtypes than integers meet in float64."""
    if x.dtype in INDICES and exponent.dtype.kind in "iu":
        return b.IntegerPow(*b.broadcast(x, b.cast(exponent, INT64)))
    if x.dtype == exponent.dtype == FLOAT32 and exponent.array is not None and exponent.shape == ():
        return b.Pow(x, exponent=read_one(exponent, "exponent"))
    dtype = x.dtype if x.dtype == exponent.dtype else FLOAT64
    return b.Pow(b.cast(x, dtype), b.cast(exponent, dtype))


@imports("Clip", NUMBERS)
def clip(b: NetDraft, x: Term, min: Any = None, max: Any = None) -> Term:
    if x.dtype == FLOAT32 and not any(isinstance(bound, Term) and bound.array is None for bound in (min, max)):
        return b.Clip(x, min=read_one(min, "min"), max=read_one(max, "max"))
    for limit, bound in ((b.Max, min), (b.Min, max)):
        x = x if bound is None else limit(*b.broadcast(x, bound))
    return x


def saturated(b: NetDraft, x: Term, dtype: DType) -> Term:
    """Floats within the range of a narrow integer dtype."""
    return b.Clip(x, min=np.iinfo(dtype).min, max=np.iinfo(dtype).max)
