"""Export rules for quantization, fake and real."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import RULES, Graph, as_is, exports
from caffe_lite.onnx.exporting.math import extreme
from caffe_lite.onnx.exporting.windows import channels_first, in_either_order, window_of
from caffe_lite.ops.schema.dtypes import FLOAT32, INT8, UINT8

_LEAST_STEP = float(np.finfo(FLOAT32).tiny)

RULES.update(
    QuantizeLinear=as_is("QuantizeLinear"),
    DynamicQuantizeLinear=lambda g, op, x: g.node("DynamicQuantizeLinear", [x], 3),
    MatMulInteger=as_is("MatMulInteger"),
)


@exports("DequantizeLinear")
def dequantize(g: Graph, op: Any, x: Term, scale: Term, zero: Term) -> Term:
    """Opset 18 has no blocks."""
    if not op.block_size:
        return g.DequantizeLinear(x, scale, zero, axis=op.axis if scale.rank else None)
    blocks = g.count_to(g.size(x, op.axis)) / op.block_size
    scale, zero = (g.Gather(g.cast(each, FLOAT32), blocks, axis=op.axis) for each in (scale, zero))
    return (g.cast(x, FLOAT32) - zero) * scale


@exports("ConvInteger")
@in_either_order
def integer_conv(g: Graph, op: Any, x: Term, w: Term, x_zero: Term, w_zero: Term) -> Term:
    w = channels_first(g, op, w)
    x, settings = window_of(g, op, x, [w.fixed(axis) for axis in range(2, w.rank)])
    if not w_zero.rank:
        return g.ConvInteger(x, w, x_zero, w_zero, group=op.group, **settings)
    zeros = g.Expand(g.along(w_zero, 0, w.rank), g.vector(g.sizes(w)))  # ONNX Runtime takes only one zero point
    sums, offsets = (g.ConvInteger(x, filters, x_zero, group=op.group, **settings) for filters in (w, zeros))
    return sums - offsets


def _spread(g: Graph, op: Any, values: Term, x: Term) -> Term:
    return g.reshape(values, []) if op.axis is None else g.along(values, x.axis(op.axis), x.rank)


def _through_integers(g: Graph, op: Any, x: Term, steps: Any) -> Term:
    """The pair of nodes that other runtimes turn into integer arithmetic."""
    low, high = op.levels
    zeros, axis = np.zeros(steps.shape, INT8 if op.signed else UINT8), None if op.axis is None else x.axis(op.axis)
    if low != np.iinfo(zeros.dtype).min:
        x = g.Max(x, _spread(g, op, g.constant(steps * np.float32(low)), x))
    if high != np.iinfo(zeros.dtype).max:
        x = g.Min(x, _spread(g, op, g.constant(steps * np.float32(high)), x))
    return g.DequantizeLinear(g.QuantizeLinear(x, steps, zeros, axis=axis), steps, zeros, axis=axis)


@exports("FakeQuantize")
def fake_quantize(g: Graph, op: Any, x: Term, limit: Term | None = None) -> list[Term]:
    low, high = op.levels
    if limit is None:
        sizes = g.Abs(x)
        others = [axis for axis in range(x.rank) if op.axis is None or axis != x.axis(op.axis)]
        limit = g.reshape(extreme(g, "Max", g.Where(g.Less(sizes, np.inf), sizes, 0.0), others, 0), [-1])
    else:
        need(not op.measures, "a moving average can be expressed only with is_test")
    if limit.array is not None and op.dequantize and op.bits <= 8:
        steps = np.asarray(limit.array.reshape(() if op.axis is None else -1) / np.float32(high))
        if np.all(steps >= _LEAST_STEP):
            return [_through_integers(g, op, x, steps), limit]
    step = _spread(g, op, limit, x) / high
    divisor = g.Where(g.Less(step, _LEAST_STEP), 1.0, step)
    levels = g.Round(g.Clip(x / divisor, low, high)) * g.cast(g.GreaterOrEqual(step, _LEAST_STEP), FLOAT32)
    return [levels * step if op.dequantize else levels, limit]


@exports("FakeDequantize")
def fake_dequantize(g: Graph, op: Any, x: Term, limit: Term) -> Term:
    return g.Mul(x, _spread(g, op, limit, x) / op.levels[1])
