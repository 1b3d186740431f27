"""float16 and bfloat16, which are computed in float32 and not rounded between nodes.

A float16 result is a Cast of its float32 form. Later nodes read that form, so most of these Casts are pruned. No tensor
holds bfloat16: such a value is a float32 term throughout.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from caffe_lite.onnx.draft import Body, Term
from caffe_lite.onnx.importing.builder import NetDraft
from caffe_lite.ops.schema.dtypes import CODES, FLOAT16, FLOAT32, FLOAT64, DType

Inputs = Sequence[Term | None]

FEWEST_KEPT = 1 << 12  # items; a smaller weight is widened at once
_STEPS = ("Ceil", "Floor", "Round", "Sign")
_BLIND = ("Shape", "Size", "IsNaN")  # to rounding
_GELU_FACTORS = (math.sqrt(2), math.sqrt(0.5), math.sqrt(2 / math.pi), 0.044715)


def _is_half(x: Term | None) -> bool:
    return x is not None and x.element == FLOAT16 and x.is_tensor


def _is_large_weight(x: Term) -> bool:
    return x.array is not None and x.array.ndim > 1 and x.array.size >= FEWEST_KEPT


def _with_digits(number: float, digits: int) -> float:
    """Rounded to so many binary ones."""
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 2**digits), exponent - digits)


def _with_shape_of(x: Term, y: Term) -> Term:
    if x.shape is not None or y.shape is None:
        y.shape, y.choices = x.shape, x.choices
    return y


class NarrowFloats:
    """A Cast to a narrow type is rounded for the readers that could tell: casts, comparisons and step functions."""

    def __init__(self, net: NetDraft) -> None:
        self.net = net
        self.bfloats: set[Term] = set()
        self._computed: dict[Term, Term] = {}  # the float32 forms of float16 results
        self._widened: dict[tuple[Term, Body], Term] = {}
        self._cast: set[Term] = set()  # what such a Cast gave, perhaps moved about since

    def wide(self, x: Term) -> Term:
        if not _is_half(x):
            return x
        if x in self._computed:
            y = self._computed[x]
            y.name = y.name or x.name
            return _with_shape_of(x, y)
        return self._as_stored(x)

    def _as_stored(self, x: Term) -> Term:
        """A large weight's Cast is left to the compiler, whose kernels can read the narrow form."""
        b = self.net
        if (x, b.body) not in self._widened:
            if _is_large_weight(x):
                y = b.emit("Cast", [x], Term(b, FLOAT32, x.shape, is_deferred=True), to=CODES[FLOAT32])
            else:
                y = _with_shape_of(x, b.cast(x, FLOAT32))
            self._widened[x, b.body] = y
        return self._widened[x, b.body]

    def narrow(self, y: Term) -> Term:
        """As float16."""
        if y.element is None or y.element == FLOAT16:
            return y
        half = _with_shape_of(y, self.net.cast(y, FLOAT16))
        self._computed[half] = _with_shape_of(y, self.net.cast(y, FLOAT32))
        return half

    def _rounded(self, x: Term) -> Term:
        if _is_half(x):
            return self._as_stored(x)
        exact = self.net.cast(x, FLOAT64)
        scaled = exact * float(2**45 + 1)  # Veltkamp's split leaves 8 of the 53 bits
        head = self.net.cast(scaled - (scaled - exact), FLOAT32)
        return _with_shape_of(x, self.net.where(self.net.NE(head, head), x, head))

    def cast(self, x: Term, dtype: DType, *, to_bfloat: bool) -> Term:
        """A Cast that the model asks for."""
        b = self.net
        if x.dtype == dtype and (x in self.bfloats) == to_bfloat:
            return x
        source = self._rounded(x) if x in self._cast else self.wide(x)
        if dtype == FLOAT16:
            y = b.cast(source, dtype) if source.array is not None else self.narrow(source)
        elif dtype == FLOAT32 == source.dtype and (to_bfloat or source in self.bfloats):
            y = b.Copy(source)
        else:
            y = b.cast(source, dtype)
        if to_bfloat:
            y = y if y.array is None else self._rounded(y)
            self.bfloats.add(y)
        if (to_bfloat or dtype == FLOAT16) and y.array is None:
            self._cast.add(y)
        return _with_shape_of(x, y)

    def _factor(self, x: Term) -> Term:
        """One of Gelu's constants gets back the digits that it lost, so that the compiler recognises the function."""
        if x.array is not None and x.array.size == 1 and (_is_half(x) or x in self.bfloats):
            for exact in _GELU_FACTORS:
                if x.array.item() == _with_digits(exact, 11 if _is_half(x) else 8):
                    return self.net.constant(np.full(x.array.shape, exact, FLOAT32))
        return self.wide(x)

    def operands(self, kind: str, inputs: Inputs, result: Term | None, *, moves: bool) -> Inputs:
        """What a rule is given. One that `moves` items takes float16, so a weight or a growing cache stays narrow."""
        if not (self._cast or self.bfloats or any(map(_is_half, inputs))):
            return inputs
        if kind in ("Mul", "Div"):
            return [x and self._factor(x) for x in inputs]
        halves = [x for x in inputs if x and _is_half(x)]
        if moves and halves:
            has_cache = kind == "Concat" and any(x.array is None and x not in self._computed for x in halves)
            if has_cache or any(map(_is_large_weight, halves)) or not (_is_half(result) or kind in _BLIND):
                return inputs
        gives_floats = result is not None and result.element in (FLOAT16, FLOAT32)
        can_tell = kind in _STEPS or not (gives_floats or kind in _BLIND)
        return [x and (self._rounded(x) if can_tell and x in self._cast else self.wide(x)) for x in inputs]

    def note(self, inputs: Inputs, results: Sequence[Term], *, moves: bool) -> None:
        """Passes on what is known of a node's inputs."""
        new = [y for y in results if y not in inputs]
        if not self.bfloats.isdisjoint(inputs):
            self.bfloats.update(y for y in new if y.element == FLOAT32)
        if moves and not self._cast.isdisjoint(inputs):
            self._cast.update(y for y in new if _is_half(y) or (y in self.bfloats and y.is_tensor))
