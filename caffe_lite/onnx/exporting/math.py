"""Export rules for the math family, and for the distances between rows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import RULES, Graph, as_is, exports
from caffe_lite.onnx.exporting.layers import moments
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT32, INT64, UINT8

_SAME = ("Abs", "Reciprocal", "Floor", "Ceil", "Exp", "Log", "Erf", "Sqrt", "Not", "Sinh", "Cosh")
_ANGLES = ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan")

RULES.update({kind: as_is(kind) for kind in (*_SAME, *_ANGLES)})
RULES.update(
    RoundToEven=as_is("Round"),
    Negative=as_is("Neg"),
    Sqr=lambda g, op, x: x * x,
    Cube=lambda g, op, x: x * x * x,
    Rsqrt=lambda g, op, x: 1 / g.Sqrt(x),
    Cbrt=lambda g, op, x: g.Sign(x) * g.Pow(g.Abs(x), 1 / 3),
    Sign=lambda g, op, x: g.cast(g.Greater(x, 0), x.dtype) - g.cast(g.Less(x, 0), x.dtype),
    Scale=lambda g, op, x: x * op.scale,
    ScaleBlobs=lambda g, op, *inputs: [x * op.scale for x in inputs],
    ReplaceNaN=lambda g, op, x: g.Where(g.IsNaN(x), op.value, x),
    IsNaN=lambda g, op, x: g.cast(g.IsNaN(x), UINT8),
    Clip=lambda g, op, x: g.Clip(x, op.min, op.max),
    Mod=lambda g, op, x: g.Mod(x, op.divisor) if op.sign_follow_divisor else x - x / op.divisor * op.divisor,
    RowMul=lambda g, op, x, w: x * g.along(w, 0, x.rank),
    Max=as_is("Max"),
    Min=as_is("Min"),
)


@exports("Log1p")
def log_one_plus(g: Graph, op: Any, x: Term) -> Term:
    """The second term makes up for what rounding 1 + x lost."""
    total = x + 1
    inside = g.And(g.Greater(total, 0), g.Less(total, 2))
    return g.Log(total) + g.Where(inside, (x - (total - 1)) / total, 0)


@exports("Logit")
def logit(g: Graph, op: Any, x: Term) -> Term:
    p = g.Clip(x, op.eps, 1 - op.eps)
    return g.Log(p / (1 - p))


@exports("Sum", "SumInt")
def add_up(g: Graph, op: Any, *terms: Term) -> Term:
    return functools.reduce(g.Add, terms)


@exports("Mean")
def mean(g: Graph, op: Any, *terms: Term) -> Term:
    return add_up(g, op, *terms) / len(terms)


@exports("SumRelu")
def rectified_sum(g: Graph, op: Any, *terms: Term) -> Term:
    total = add_up(g, op, *terms)
    return g.Relu(total) if total.dtype == FLOAT32 else g.Max(total, 0)


@exports("WeightedSum")
def weighted_sum(g: Graph, op: Any, *inputs: Term) -> Term:
    tensors = [inputs[0], *(g.reshape_like(x, inputs[0]) for x in inputs[2::2])]
    return add_up(g, op, *(x * g.reshape(weight, []) for x, weight in zip(tensors, inputs[1::2])))


@exports("SquareRootDivide")
def root_divide(g: Graph, op: Any, x: Term, scale: Term) -> Term:
    scale = g.cast(scale, FLOAT32)
    return x / g.along(g.Where(g.Equal(scale, 0), 1, g.Sqrt(scale)), 0, x.rank)


def _placed(g: Graph, op: Any, a: Term, b: Term) -> Term:
    """B, shaped so that NumPy's broadcasting does what the legacy kind does."""
    if all(size == 1 for size in b.dims) or b.rank > a.rank:
        return g.reshape(b, [])
    spare = a.rank - b.rank
    axis = op.order.index(op.axis_str) if op.axis_str else spare if op.axis == -1 else op.axis
    need(0 <= axis <= spare, f"axis {axis} leaves no room for its second input")
    return g.unsqueeze(b, range(b.rank, a.rank - axis))


_COMPARISONS = {"LT": "Less", "LE": "LessOrEqual", "GT": "Greater", "GE": "GreaterOrEqual"}


@exports("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
@exports("EQ", "NE", *_COMPARISONS)
def binary(g: Graph, op: Any, a: Term, b: Term | None = None) -> Term:
    if b is None:
        return g.Pow(a, op.exponent)
    kind, b = op.type, _placed(g, op, a, b) if op.broadcast else b
    if kind in ("EQ", "NE"):
        return g.Equal(a, b) if kind == "EQ" else g.Not(g.Equal(a, b))
    if a.dtype == BOOL and kind in _COMPARISONS:
        a, b = g.cast(a, INT32), g.cast(b, INT32)
    return g.node(_COMPARISONS.get(kind, kind.removeprefix("Bitwise") if a.dtype == BOOL else kind), [a, b], 1)[0]


@exports("SumReduceLike")
def sum_like(g: Graph, op: Any, a: Term, b: Term) -> Term:
    need(b.is_fixed, "its second input needs a fixed size")
    sizes = _placed(g, op, a, b).dims
    axes = [axis for axis, size in enumerate((1,) * (a.rank - len(sizes)) + sizes) if size == 1]
    return g.reshape_like(g.reduce("Sum", a, axes), b)


class _Ranked:
    """What the reductions' schemas ask of a Spec, for a term whose sizes may vary."""

    def __init__(self, x: Term) -> None:
        self.rank, self.axis = x.rank, x.axis

    def expect(self, **_: int) -> None:
        """ONNX checks the axes."""


_TERMS = {"sum": "Sum", "max": "Max", "min": "Min", "abs": "L1", "norm": "L2", "square": "SumSquare"}


def extreme(g: Graph, kind: str, x: Term, axes: Sequence[int], empty: float, *, keepdims: bool = False) -> Term:
    """The Max or Min. Over no items it is `empty`, where ONNX would give an infinity."""
    y = g.reduce(kind, x, axes, keepdims=keepdims)
    if all(x.dims[axis] for axis in axes):
        return y
    count = g.reshape(g.vector([g.product(g.size(x, axis) for axis in axes)]), [])
    return g.Where(g.Equal(count, 0), np.array(empty, x.dtype), y)


@exports("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "Moments")
@exports("SumElements", "SumSqrElements", "SumElementsInt", "ReduceTailSum", "RowwiseMax", "ColwiseMax")
def reduction(g: Graph, op: Any, x: Term) -> Term | list[Term]:
    axes = sorted(op.reduced_axes(_Ranked(x)))
    if op.type == "Moments":
        return moments(g, x, axes, keepdims=op.keepdims)
    if op.average:
        return g.reduce("Mean", x * x if op.term == "square" else x, axes, keepdims=op.keepdims)
    if op.term in ("max", "min") and x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        empty = limits.min if op.term == "max" else limits.max
        return extreme(g, _TERMS[op.term], x, axes, float(empty), keepdims=op.keepdims)
    return g.reduce(_TERMS[op.term], x, axes, keepdims=op.keepdims)


RULES.update({kind: as_is(kind, axis="axis", keepdims="keepdims") for kind in ("ArgMax", "ArgMin")})


def masked_reduction(g: Graph, kind: str, x: Term, mask: Term, counts: Term, axis: int) -> Term:
    """The Sum, Mean or Max along an axis of the items that `mask` lets in, of which there are `counts`; else zero."""
    if kind == "Max":
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return g.Where(g.Equal(counts, 0), 0, g.reduce("Max", g.Where(mask, x, lowest), [axis]))
    total = g.reduce("Sum", g.Where(mask, x, 0), [axis])
    return total / g.cast(g.Max(counts, 1), x.dtype) if kind == "Mean" else total


@exports(*(f"Reduce{end}{kind}" for end in ("Front", "Back") for kind in ("Sum", "Mean", "Max")))
def end_reduction(g: Graph, op: Any, x: Term, lengths: Term | None = None) -> Term:
    axes, kind = op.axes(_Ranked(x)), "Mean" if op.mean else _TERMS[op.term]
    if lengths is None and kind == "Mean" and x.dtype.kind == "i":
        return g.cast(g.reduce("Sum", g.cast(x, INT64), axes) / _scalar(g, [g.size(x, at) for at in axes]), x.dtype)
    if lengths is None and kind == "Max":
        return extreme(g, kind, x, axes, 0)
    if lengths is None:
        return g.reduce("Sum" if 0 in x.dims else kind, x, axes)
    (axis,), sizes = axes, g.sizes(x)
    counts = g.reshape(g.cast(lengths, INT64), sizes[:axis] + sizes[axis + 1 :])
    mask = g.Less(g.along(g.count_to(sizes[axis]), axis, x.rank), g.Unsqueeze(counts, [axis]))
    return masked_reduction(g, kind, x, mask, counts, axis)


def _scalar(g: Graph, sizes: Any) -> Term:
    """Their product, or 1 if that is 0."""
    return g.Max(g.reshape(g.vector([g.product(sizes)]), []), 1)


@exports("ReduceFrontWeightedSum")
def weighted_front(g: Graph, op: Any, x: Term, weights: Term) -> Term:
    return g.reduce("Sum", x * g.unsqueeze(weights, range(weights.rank, x.rank)), range(op.num_reduce_dim))


@exports("DotProduct", "L1Distance", "SquaredL2Distance", "CosineSimilarity")
def between_rows(g: Graph, op: Any, x: Term, y: Term) -> Term:
    x, y = g.matrix(x, min(x.rank, 1)), g.matrix(y, min(y.rank, 1))
    if op.type.endswith("Distance"):
        return g.reduce("L1", x - y, [1]) if op.type == "L1Distance" else g.reduce("SumSquare", x - y, [1]) * 0.5
    dots = g.reduce("Sum", x * y, [1])
    if op.type == "DotProduct":
        return dots
    return dots / g.Max(g.reduce("L2", x, [1]), 1e-6) / g.Max(g.reduce("L2", y, [1]), 1e-6)
