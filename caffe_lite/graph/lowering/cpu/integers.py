"""Makes integer layers of the products and convolutions whose input and weights are dequantized from 8 bits.

Each starts with a float result. It takes over the QuantizeLinear after it, and then a sum with another 8-bit tensor.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from caffe_lite.graph.ir import FusedNode, Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import IntegerNode, PendingLayerNode
from caffe_lite.graph.passes.matching import activation_of, channel_axis, feeder, is_plain_sum
from caffe_lite.graph.passes.quantized import coding_of
from caffe_lite.graph.weights import DequantizedWeight
from caffe_lite.ops.engines.layers.base import RELU, Activation
from caffe_lite.ops.engines.layers.bytewise import ByteDepthwise
from caffe_lite.ops.engines.layers.convolution import Filters
from caffe_lite.ops.engines.layers.integer import DEEPEST, Coding, IntegerConvolution, sizes_of
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.schema.dtypes import FLOAT32


def clamps(activation: Activation | None) -> bool:
    return activation is None or (activation.kind in ("relu", "clamp") and activation.low <= activation.high)


def _integer_node(node: Any, uses: Uses) -> IntegerNode | None:
    if not (
        isinstance(node, FusedNode) and node.head and isinstance(head := node.head.operator, Conv | ConvTranspose | FC)
    ):
        return None
    x, w, *bias = node.head.inputs
    before: Any = uses.writer.get(x)
    if not (isinstance(before, OperatorNode) and before.operator.type == "DequantizeLinear"):
        return None
    if before.inputs[1].spec.rank or not (isinstance(w.spec, DequantizedWeight) and all(b.is_constant for b in bias)):
        return None
    transposed = node.head if isinstance(head, ConvTranspose) else None
    by_column = isinstance(head, FC) and head.transposed
    scales = w.spec.scales_along(channel_axis(head, w.spec.rank) if transposed else int(by_column))
    if scales is None or not (w.spec.rank == 2 if isinstance(head, FC) else x.spec.rank <= 4):
        return None
    plain, epilogue, weight = head.layer(*(value.spec for value in node.head.inputs)), node.epilogue, w.spec
    if plain.inputs // plain.groups * plain.y.kernel * plain.x.kernel > DEEPEST:
        return None
    if isinstance(head, ConvTranspose):
        epilogue = epilogue.rearranged(partial(head.for_each_phase, w=weight))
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
    return IntegerNode(
        inputs, node.outputs, node.place, layer, node.axis, isinstance(head, FC), not coding, plain, transposed
    )


def source_of(value: Value, uses: Uses) -> tuple[Value, Coding] | None:
    """The 8-bit tensor that a float one is dequantized from."""
    node = uses.writer.get(value)
    return (node.inputs[0], coding) if node and (coding := coding_of(node, "DequantizeLinear")) else None


def before_clamp(value: Value, uses: Uses) -> tuple[Value, Activation | None]:
    """The value as a clamp of another, or else itself."""
    last = feeder(value, uses, "Relu", "Clip", "ReluN")
    clamp = last and activation_of(last, 0)
    return (last.inputs[0], clamp) if clamp and clamps(clamp) else (value, None)


def sum_before(value: Value, uses: Uses) -> tuple[list[Value], Activation | None] | None:
    """The value as a sum of two tensors of its shape, and a clamp."""
    value, clamp = before_clamp(value, uses)
    add = feeder(value, uses, "Add", "Sum", *([] if clamp else ["SumRelu"]))
    if not (add and len(add.inputs) == 2 and is_plain_sum(add)):
        return None
    return add.inputs, RELU if add.operator.type == "SumRelu" else clamp


def _is_depthwise(node: Node) -> bool:
    return isinstance(node, IntegerNode) and node.plain.is_depthwise and not node.transposed


def _quantized_product(node: IntegerNode, output: Coding, clamp: Activation | None, uses: Uses) -> IntegerNode | None:
    layer = node.layer
    if not clamps(layer.activation) or (clamp and layer.activation):
        return None
    layer = replace(layer, output=output, activation=layer.activation or clamp)
    if not node.adds:
        return replace(node, layer=layer)
    if not (residual := source_of(node.inputs[1], uses)):
        return None
    inputs = [node.inputs[0], residual[0], *node.inputs[2:]]
    return replace(node, inputs=inputs, layer=replace(layer, residual=residual[1]))


def _quantized_sums(terms: list[Value], output: Coding, clamp: Activation | None, uses: Uses) -> Iterator[IntegerNode]:
    """A sum of two 8-bit tensors, as part of each layer that writes one."""
    for term, other in (terms, terms[::-1]):
        own, residual = uses.feeder(term, OperatorNode) and source_of(term, uses), source_of(other, uses)
        node = own and uses.feeder(own[0], IntegerNode)
        if not (own and node and residual) or node.adds or node.layer.activation or _is_depthwise(node):
            continue
        if node.layer.output == own[1] and not node.transposed:
            layer = replace(node.layer, output=output, activation=clamp, own=own[1], residual=residual[1])
            yield replace(node, inputs=[node.inputs[0], residual[0], *node.inputs[1:]], layer=layer)


def _with_quantization(node: Node, uses: Uses) -> IntegerNode | None:
    """The layer that does the work of a QuantizeLinear and of what comes before it."""
    if not (output := coding_of(node, "QuantizeLinear")):
        return None
    x, clamp = before_clamp(node.inputs[0], uses)
    made = None
    if product := uses.feeder(x, IntegerNode):
        made = _quantized_product(product, output, clamp, uses)
    elif added := sum_before(node.inputs[0], uses):
        made = next(_quantized_sums(added[0], output, added[1], uses), None)
    return made and replace(made, outputs=node.outputs)


def _depthwise(node: IntegerNode) -> Node:
    layer, step = node.layer, node.layer.output.scale
    assert layer.bias is not None
    depthwise = ByteDepthwise(
        **sizes_of(layer),
        activation=layer.activation,
        weights=layer.weights().reshape(layer.outputs, layer.y.kernel, layer.x.kernel),
        scale=layer.scales * layer.input.scale / step,
        shift=layer.bias / step,
        input=layer.input,
        output=layer.output,
    )
    return PendingLayerNode(node.inputs, node.outputs, node.place, depthwise, node.axis)


def _final(made: Node, written: Node) -> Node:
    """The depthwise kernel only goes from bytes to bytes."""
    if not (isinstance(made, IntegerNode) and _is_depthwise(made)):
        return made
    return written if made.layer.output.dtype == FLOAT32 or made.adds or made.is_dynamic else _depthwise(made)


def lower_integers(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        made = _integer_node(node, uses) or _with_quantization(node, uses) or node
        uses.writer.update(dict.fromkeys(made.outputs, made))
        nodes.append(_final(made, node))
    graph.nodes = nodes
