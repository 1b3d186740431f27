"""Makes integer layers of the products and convolutions whose input and weights are dequantized from 8 bits.

Each starts with a float result. It takes over the QuantizeLinear after it, and then a sum with another 8-bit tensor.
Whatever else lies between a DequantizeLinear and a QuantizeLinear is computed in float, as written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from caffe_lite.graph.ir import FusedNode, Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import IntegerNode, PendingLayerNode
from caffe_lite.graph.passes.matching import activation_of, feeder, is_plain_sum
from caffe_lite.graph.passes.quantized import coding_of
from caffe_lite.graph.weights import DequantizedWeight
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Activation, ChannelMap
from caffe_lite.ops.engines.layers.convolution import Filters
from caffe_lite.ops.engines.layers.integer import (
    DEEPEST,
    DEEPEST_IN_FLOAT,
    Coding,
    Dequantization,
    IntegerConvolution,
    Quantization,
    sizes_of,
)
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.schema.dtypes import FLOAT32


def _clamps(activation: Activation | None) -> bool:
    return activation is None or (activation.kind in ("relu", "clamp") and activation.low <= activation.high)


def _integer_node(node: Any, uses: Uses) -> IntegerNode | None:
    if not (isinstance(node, FusedNode) and node.head and isinstance(head := node.head.operator, Conv | FC)):
        return None
    x, w, *bias = node.head.inputs
    before: Any = uses.writer.get(x)
    if not (isinstance(before, OperatorNode) and before.operator.type == "DequantizeLinear"):
        return None
    if before.inputs[1].spec.rank or not (isinstance(w.spec, DequantizedWeight) and all(b.is_constant for b in bias)):
        return None
    by_column = isinstance(head, FC) and head.transposed
    scales = w.spec.scales_along(1 if by_column else 0)
    if scales is None or not (w.spec.rank == 2 if isinstance(head, FC) else x.spec.rank <= 4):
        return None
    plain, epilogue, weight = head.layer(*(value.spec for value in node.head.inputs)), node.epilogue, w.spec
    if weight.size // plain.outputs > (DEEPEST_IN_FLOAT if plain.is_depthwise else DEEPEST):
        return None
    scales, shifts = np.resize(scales, plain.outputs), 0 if plain.bias is None else plain.bias
    if epilogue.scale is not None and epilogue.shift is not None:
        scales, shifts = scales * epilogue.scale, shifts * epilogue.scale + epilogue.shift
    filters, coding = plain.filters, coding_of(before, "DequantizeLinear")
    assert isinstance(filters, Filters)
    layer = IntegerConvolution(
        **sizes_of(plain),
        activation=epilogue.activation or plain.activation,
        source=weight,
        key=filters.key,
        weights=lambda: filters.arrange(weight.centred()),
        groups=plain.groups,
        scales=scales,
        bias=np.resize(shifts, plain.outputs),
        input=coding or Coding(before.inputs[0].spec.dtype),
    )
    inputs = [before.inputs[0], *filter(None, [epilogue.residual]), *([] if coding else before.inputs[1:])]
    return IntegerNode(inputs, node.outputs, node.place, layer, node.axis, isinstance(head, FC), not coding, plain)


def _source(value: Value, uses: Uses) -> tuple[Value, Coding] | None:
    """The 8-bit tensor that a float one is dequantized from."""
    node = uses.writer.get(value)
    return (node.inputs[0], coding) if node and (coding := coding_of(node, "DequantizeLinear")) else None


def _quantized_product(node: IntegerNode, output: Coding, clamp: Activation | None, uses: Uses) -> IntegerNode | None:
    layer = node.layer
    if not _clamps(layer.activation) or (clamp and layer.activation):
        return None
    layer = replace(layer, output=output, activation=layer.activation or clamp)
    if not node.adds:
        return replace(node, layer=layer)
    if not (residual := _source(node.inputs[1], uses)):
        return None
    inputs = [node.inputs[0], residual[0], *node.inputs[2:]]
    return replace(node, inputs=inputs, layer=replace(layer, residual=residual[1]))


def _quantized_sums(add: Node, output: Coding, clamp: Activation | None, uses: Uses) -> Iterator[IntegerNode]:
    """A sum of two 8-bit tensors, as part of each layer that writes one."""
    for term, other in (add.inputs, add.inputs[::-1]):
        own, residual = uses.feeder(term, OperatorNode) and _source(term, uses), _source(other, uses)
        node = own and uses.feeder(own[0], IntegerNode)
        if not (own and node and residual) or node.adds or node.layer.activation or node.plain.is_depthwise:
            continue
        if node.layer.output == own[1]:
            layer = replace(node.layer, output=output, activation=clamp, own=own[1], residual=residual[1])
            yield replace(node, inputs=[node.inputs[0], residual[0], *node.inputs[1:]], layer=layer)


def _with_quantization(node: Node, uses: Uses) -> IntegerNode | None:
    """The layer that does the work of a QuantizeLinear and of what comes before it."""
    if not (output := coding_of(node, "QuantizeLinear")):
        return None
    x, clamp = node.inputs[0], None
    if (last := feeder(x, uses, "Relu", "Clip", "ReluN")) and (clamp := activation_of(last, 0)) and _clamps(clamp):
        x = last.inputs[0]
    made = None
    if product := uses.feeder(x, IntegerNode):
        made = _quantized_product(product, output, clamp, uses)
    elif (add := feeder(x, uses, "Add", "Sum")) and len(add.inputs) == 2 and is_plain_sum(add):
        made = next(_quantized_sums(add, output, clamp, uses), None)
    return made and replace(made, outputs=node.outputs)


def _depthwise(node: IntegerNode) -> list[Node]:
    """The float kernel sums these few integers exactly. The three layers pass bands of rows to each other."""
    layer, x, y, filters = node.layer, node.inputs[0], node.outputs[0], node.plain.filters
    assert isinstance(filters, Filters) and isinstance(layer.source, DequantizedWeight) and layer.bias is not None
    before = sizes_of(ChannelMap.copy_of(layer.batch, layer.y.size, layer.x.size, layer.inputs))
    after, step = sizes_of(ChannelMap.copy_of(*layer.output_shape)), layer.output.scale
    scale, shift = layer.scales * layer.input.scale / step, layer.bias / step
    steps = [
        Dequantization(**before, input=layer.input._replace(scale=1)),
        replace(node.plain, filters=replace(filters, source=layer.source.centred_floats), bias=None, activation=None),
        Quantization(**after, activation=layer.activation, output=layer.output, scale=scale, shift=shift),
    ]
    values = [x, Value(Spec(x.spec.shape)), Value(Spec(y.spec.shape)), y]
    return [PendingLayerNode([a], [b], node.place, step, node.axis) for step, a, b in zip(steps, values, values[1:])]


def _final(made: Node, written: Node) -> list[Node]:
    if not (isinstance(made, IntegerNode) and made.plain.is_depthwise):
        return [made]
    return [written] if made.layer.output.dtype == FLOAT32 or made.adds or made.is_dynamic else _depthwise(made)


def lower_integers(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        made = _integer_node(node, uses) or _with_quantization(node, uses) or node
        uses.writer.update(dict.fromkeys(made.outputs, made))
        nodes += _final(made, node)
    graph.nodes = nodes
