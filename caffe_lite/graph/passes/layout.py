"""Keeps images channels-last through the net, and turns the operators on them into layers.

Convolution, pooling and LRN ask for that layout. Operators that work in either follow their inputs, and an image is
transposed only where something needs the other order.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from caffe_lite.graph.ir import Graph, JoinNode, KernelNode, LayerNode, Node, OperatorNode, TransposeNode, Uses, Value
from caffe_lite.graph.passes.patterns import activation_of, affine_of, is_float, is_plain_sum
from caffe_lite.ops import Pipeline, Spec, copies
from caffe_lite.ops.broadcast import Broadcasting
from caffe_lite.ops.layers.base import RELU, ChannelMap, Layer
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.lrn import LRN
from caffe_lite.ops.nn.pooling import Pool

# Their `order` bears on the first input and the first output, and on nothing else.
EITHER_ORDER = {
    "ChannelShuffle",
    "GridSample",
    "GroupNorm",
    "InstanceNorm",
    "Interpolate",
    "PadImage",
    "ResizeNearest",
    "RoIAlign",
    "RoIAlignRotated",
}


def to_channels_last(graph: Graph) -> None:
    _Layout(graph).run()


def _is_image(value: Value) -> bool:
    return is_float(value) and value.spec.rank == 4


def _broadcasts_variables(node: OperatorNode) -> bool:
    """By NumPy's rule, which on images holds in either order; squeeze-and-excite's gate does this."""
    by_rule = isinstance(node.operator, Broadcasting) and not node.operator.broadcast
    return by_rule and not any(value.is_constant for value in node.inputs)


class _Layout:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.uses = graph, Uses(graph)
        self.nodes: list[Node] = []
        self.twins: dict[Value, Value] = {}  # the channels-last form of a channels-first value
        self.channel_axes: dict[Value, int] = {}  # of the values that were computed channels-last

    def run(self) -> None:
        for node in self.graph.nodes:
            assert isinstance(node, OperatorNode)
            self.node = node
            known = all(value.spec.known for value in node.inputs)
            candidate = known and node.outputs and _is_image(node.outputs[0]) and self.uses.only_first_is_read(node)
            if not (candidate and (self.lead(node) or self.follow(node))):
                self.nodes.append(node)
        self.graph.nodes = self.nodes

    def image(self, value: Value, axis: int) -> Value:
        """The channels-last form of a value whose channels are along `axis`."""
        if axis == 3:
            return value
        if value not in self.twins:
            self.twins[value] = Value(copies.transposed(value.spec, copies.to_channels_last(4)))
            self.nodes.append(TransposeNode([value], [self.twins[value]], self.node.place, to_last=True))
        return self.twins[value]

    def finish(self, last: Node, axis: int) -> bool:
        """Adds the node that gives the operator's result. The transposition back goes again if nothing reads it."""
        y = self.node.outputs[0]
        self.channel_axes[y] = axis
        self.nodes.append(last)
        if axis == 3:
            last.outputs[0] = y
        else:
            self.twins[y] = last.outputs[0]
            self.nodes.append(TransposeNode(last.outputs[:1], [y], last.place, to_last=False))
        return True

    def result(self, axis: int) -> Value:
        y = self.node.outputs[0].spec
        return Value(y if axis == 3 else copies.transposed(y, copies.to_channels_last(4)))

    def layer_node(self, layer: Layer, *images: Value) -> LayerNode:
        return LayerNode(list(images), [Value(Spec(layer.output_shape))], self.node.place, [layer])

    def lead(self, node: OperatorNode) -> bool:
        operator = node.operator
        if not isinstance(operator, Conv | ConvTranspose | Pool | LRN) or not _is_image(x := node.inputs[0]):
            return False
        if not all(value.is_constant for value in node.inputs[1:]):
            return False
        axis, specs = 3 if operator.channels_last else 1, [value.spec for value in node.inputs]
        last: Node = self.layer_node(operator.layer(*specs), self.image(x, axis))
        if isinstance(operator, ConvTranspose):
            self.nodes.append(last)
            phased, y = last.outputs[0], self.result(axis)
            pipeline = Pipeline([phased.spec], [y.spec])
            operator.interleave(pipeline, specs[0], specs[1], phased.spec, y.spec)
            last = KernelNode([phased], [y], node.place, pipeline.kernel())
        return self.finish(last, axis)

    def follow(self, node: OperatorNode) -> bool:
        operator: Any = node.operator
        axis = next((self.channel_axes[value] for value in node.inputs if value in self.channel_axes), None)
        if axis is None:
            return False
        x, y = node.inputs[0], self.result(axis)
        identity = ChannelMap.copy_of(*y.spec.shape)
        if x in self.channel_axes and (activation := activation_of(node, axis)):
            return self.finish(self.layer_node(replace(identity, activation=activation), self.image(x, axis)), axis)
        if affine := affine_of(node, axis):
            layer = replace(identity, scale=affine[1], shift=affine[2])
            return self.finish(self.layer_node(layer, self.image(affine[0], axis)), axis)
        if not all(map(_is_image, node.inputs[: 1 if operator.type in EITHER_ORDER else None])):
            return False
        if is_plain_sum(node):
            total, *middle, final = (self.image(value, axis) for value in node.inputs)
            for term in middle:
                self.nodes.append(self.layer_node(identity, total, term))
                total = self.nodes[-1].outputs[0]
            layer = replace(identity, activation=RELU if operator.type == "SumRelu" else None)
            return self.finish(self.layer_node(layer, total, final), axis)
        if operator.type == "Concat" and not operator.add_axis and operator.canonical_axis(x.spec) == axis:
            return self.finish(JoinNode([self.image(value, axis) for value in node.inputs], [y], node.place), axis)
        spare = node.outputs[1:]
        if operator.type in EITHER_ORDER and axis == 1 and not operator.channels_last:
            operator = copy.copy(operator)
            operator.order = "NHWC"
            inputs = [self.image(x, axis), *node.inputs[1:]]
            return self.finish(OperatorNode(inputs, [y, *spare], node.place, operator), axis)
        alike = len({value.spec.shape for value in node.inputs}) == 1
        if operator.is_elementwise and not spare and (alike or _broadcasts_variables(node)):
            inputs = [self.image(value, axis) for value in node.inputs]
            return self.finish(OperatorNode(inputs, [y], node.place, operator), axis)
        return False
