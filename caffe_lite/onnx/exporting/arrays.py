"""Export rules for the arrays family, whose operators are mostly ONNX's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import RULES, Graph, as_is, exports
from caffe_lite.ops.schema.dtypes import INT32, INT64

RULES.update(
    NonZero=as_is("NonZero"),
    IntegerMatMul=as_is("MatMul"),
    ScatterND=lambda g, op, x, indices, values: g.ScatterND(x, g.cast(indices, INT64), values, reduction=op.reduction),
    GatherElements=lambda g, op, x, indices: g.GatherElements(x, indices, axis=op.axis),
    ScatterElements=lambda g, op, *inputs: g.ScatterElements(*inputs, axis=op.axis, reduction=op.reduction),
    CumSum=lambda g, op, x: g.CumSum(x, np.int64(op.axis), exclusive=int(op.exclusive), reverse=int(op.reverse)),
    ReduceProd=lambda g, op, x: g.ReduceProd(x, op.axes or None, keepdims=int(op.keepdims)),
)


@exports("IntegerPow")
def integer_power(g: Graph, op: Any, base: Term, exponent: Term) -> Term:
    need(base.dtype == INT32, "runtimes may round an int64 power")
    return g.Pow(base, exponent)


@exports("GatherND")
def gather_tuples(g: Graph, op: Any, x: Term, indices: Term) -> Term:
    indices.fixed(-1)  # refuses a free length, which would decide the result's rank
    return g.GatherND(x, g.cast(indices, INT64), batch_dims=op.batch_dims)


@exports("CumProd")
def running_product(g: Graph, op: Any, x: Term) -> Term:
    """Opset 18 lacks it. Each round doubles the number of items that a product covers."""
    size = x.fixed(axis := x.axis(op.axis))

    def shifted(y: Term, distance: int) -> Term:
        padded = g.Pad(y, [0, distance] if op.reverse else [distance, 0], 1, [axis])
        start = distance if op.reverse else 0
        return g.Slice(padded, [start], [start + size], [axis])

    y = shifted(x, 1) if op.exclusive else x
    for power in range(max(size - 1, 0).bit_length()):
        y = y * shifted(y, 1 << power)
    return y
