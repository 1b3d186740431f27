"""Gives quantized models one form: float operators between DequantizeLinear and QuantizeLinear.

Operators that only move items go outside the pair, and so move bytes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.dead_code import remove_dead_nodes
from caffe_lite.graph.passes.matching import channel_axis, feeder, is_float
from caffe_lite.graph.weights import DequantizedWeight, Weight
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.engines.layers.integer import Coding
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.sizes import same_shape
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto.arguments import make_operator

# They take any dtype, and only move the items of their first input.
MOVERS = {
    "ChannelShuffle",
    "ExpandDims",
    "Flatten",
    "NCHW2NHWC",
    "NHWC2NCHW",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "StridedSlice",
    "Transpose",
}


def coding_of(node: Any, kind: str) -> Coding | None:
    """Of a QuantizeLinear or DequantizeLinear with one constant, positive scale."""
    if not (isinstance(node, OperatorNode) and node.operator.type == kind):
        return None
    _, scale, zero = node.inputs
    if scale.spec.rank or not (scale.is_constant and zero.is_constant and 1e-30 < scale.spec.value < 1e30):
        return None
    return Coding(zero.spec.dtype, scale.spec.value.item(), zero.spec.value.item())


def retyped(value: Value, coding: Coding) -> Value:
    """A new value of the same shape."""
    return Value(Spec(value.spec.shape, coding.dtype, value.spec.name))


def applied(node: Any, x: Value, y: Value) -> OperatorNode:
    """The same operator from another first input to another output."""
    return OperatorNode([x, *node.inputs[1:]], [y], node.place, node.operator)


def _moved_before_dequantizing(node: Any, uses: Uses) -> list[Node] | None:
    before = uses.writer.get(node.inputs[0])
    moved = node.outputs[: None if node.operator.type == "Split" else 1]
    if not (before and (coding := coding_of(before, "DequantizeLinear")) and all(map(is_float, moved))):
        return None
    levels = [retyped(y, coding) for y in moved]
    inputs, outputs = [before.inputs[0], *node.inputs[1:]], [*levels, *node.outputs[len(moved) :]]
    return [replace(node, inputs=inputs, outputs=outputs), *(applied(before, *pair) for pair in zip(levels, moved))]


def _joined_after_quantizing(node: Node, coding: Coding, uses: Uses) -> list[Node] | None:
    """A clamp between the two goes along."""
    clamp = feeder(node.inputs[0], uses, "Relu", "Clip", "ReluN")
    concat = feeder((clamp or node).inputs[0], uses, "Concat")
    if not (concat and all(is_float(x) and not x.is_constant for x in concat.inputs)):
        return None
    clamps = [applied(clamp, x, Value(Spec(x.spec.shape))) for x in concat.inputs] if clamp else []
    parts = [applied(node, x, retyped(x, coding)) for x in [part.outputs[0] for part in clamps] or concat.inputs]
    outputs = [*node.outputs, *(Value(spare.spec) for spare in concat.outputs[1:])]
    return [*clamps, *parts, replace(concat, inputs=[part.outputs[0] for part in parts], outputs=outputs)]


def _scales(factor: Value, uses: Uses) -> tuple[Value, Value] | None:
    """A product's factor as the scale of its input, a scalar, and the constant one of its weights."""
    if factor.is_constant:
        return Value.constant(np.ones(())), factor
    node = uses.writer.get(factor)
    if not (isinstance(node, OperatorNode) and node.operator.type == "Mul"):
        return None
    return next(((a, b) for a, b in (node.inputs, node.inputs[::-1]) if not a.spec.rank and b.is_constant), None)


def _dequantized(weights: Weight, scales: Array, zeros: Array, axis: int) -> Value:
    scales, zeros = (np.resize(values, weights.shape[axis]) for values in (scales, zeros))
    operator = registry.create(make_operator("DequantizeLinear", ["x", "scale", "zero"], ["y"], {"axis": axis}))
    inputs = [weights, Weight(tensor_of(scales)), Weight(tensor_of(zeros))]
    key = "dequantized", scales.tobytes(), zeros.tobytes()
    return Value(weights.keep(key, lambda: DequantizedWeight(operator, inputs, weights.name)))


def _as_float_layer(product: Any, x_scale: Value, w_scales: Value, y: Value) -> list[Node] | None:
    """MatMulInteger or ConvInteger, times scales that differ only by output channel."""
    (levels, w, x_zero, w_zero), operator, rank = product.inputs, product.operator, y.spec.rank
    is_matrix = operator.type == "MatMulInteger"
    axis = rank - 1 if is_matrix else channel_axis(operator, rank)
    by_channel = rank > 1 and w_scales.spec.size == padded(w_scales.spec.shape, rank)[axis]
    if not (isinstance(w.spec, Weight) and w_zero.is_constant and by_channel):
        return None
    weights = _dequantized(w.spec, w_scales.spec.value, w_zero.spec.value, int(is_matrix))
    x = Value(Spec(levels.spec.shape, name=levels.spec.name))
    inputs = [x, weights, Value.constant(np.zeros(y.spec.shape[axis]))]
    if is_matrix:
        layer = OperatorNode.of("FCTransposed", inputs, y, product, axis=axis)
    else:
        definition = make_operator("Conv", [value.spec.name for value in inputs], [y.spec.name])
        definition.arg.extend(operator.definition.arg)
        layer = OperatorNode(inputs, [y], product.place, registry.create(definition))
    return [OperatorNode.of("DequantizeLinear", [levels, x_scale, x_zero], x, product), layer]


def _scaled_product(node: Any, uses: Uses) -> list[Node] | None:
    """An integer product, a Cast and a Mul by the scales, as dynamic quantization writes an FC or a convolution."""
    y = node.outputs[0]
    for sums, factor in (node.inputs, node.inputs[::-1]):
        cast = feeder(sums, uses, "Cast")
        product = cast and feeder(cast.inputs[0], uses, "MatMulInteger", "ConvInteger")
        if product and same_shape(sums.spec.shape, y.spec.shape) and (scales := _scales(factor, uses)):
            return _as_float_layer(product, *scales, y)
    return None


def _rewritten(node: Any, uses: Uses) -> list[Node] | None:
    if node.operator.type == "Mul" and node.outputs[0].spec.dtype == FLOAT32 and not node.operator.broadcast:
        return _scaled_product(node, uses)
    if node.operator.type in MOVERS:
        return _moved_before_dequantizing(node, uses)
    if coding := coding_of(node, "QuantizeLinear"):
        before = uses.writer.get(node.inputs[0])
        if before and coding == coding_of(before, "DequantizeLinear"):
            return [OperatorNode.of("Copy", before.inputs[:1], node.outputs[0], node)]
        return _joined_after_quantizing(node, coding, uses)
    return None


def rewrite_quantized(graph: Graph) -> None:
    uses = Uses(graph)
    nodes: list[Node] = []
    waiting = graph.nodes[::-1]
    while waiting:
        node = waiting.pop()
        if made := _rewritten(node, uses):
            waiting += made[::-1]
        else:
            nodes.append(node)
            uses.writer.update(dict.fromkeys(node.outputs, node))
    graph.nodes = nodes
    remove_dead_nodes(graph)
