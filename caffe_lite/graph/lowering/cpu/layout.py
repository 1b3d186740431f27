"""Keeps images channels-last through the net, and turns the operators on them into layers.

Convolution, pooling and LRN ask for that layout. Operators that work in either follow their inputs, and an image is
transposed only where something needs the other order.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

from caffe_lite.graph.ir import Epilogue, FusedNode, Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.layers import layers_of, with_epilogue
from caffe_lite.graph.lowering.cpu.nodes import (
    ConcatNode,
    IntegerNode,
    InterleaveNode,
    LayerNode,
    PendingLayerNode,
    RepeatNode,
    SliceNode,
    TransposeNode,
)
from caffe_lite.graph.lowering.strided_views import StridedView, through
from caffe_lite.graph.passes.matching import channel_axis, is_float_or_bytes
from caffe_lite.graph.passes.quantized import coding_of
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.broadcast import Broadcasting
from caffe_lite.ops.engines.layers.base import ChannelMap, Layer
from caffe_lite.ops.engines.layers.bytewise import ByteShuffle
from caffe_lite.ops.engines.layers.integer import Dequantization, Quantization, item_by_item, sizes_of
from caffe_lite.ops.math.reductions import ArgMax, OverAxes
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.lrn import LRN
from caffe_lite.ops.nn.pooling import Pool
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.sizes import same_shape, typical

# Their `order` bears on the first input and the first output, and on nothing else.
EITHER_ORDER_AT_ANY_RANK = {"GroupNorm", "InstanceNorm", "Interpolate"}
EITHER_ORDER = EITHER_ORDER_AT_ANY_RANK | {
    "ChannelShuffle",
    "GridSample",
    "PadImage",
    "ResizeNearest",
    "RoIAlign",
    "RoIAlignRotated",
}
FEWEST_CHANNELS = 16  # fewer are faster to reduce or to resize as planes


def to_channels_last(graph: Graph) -> None:
    _Layout(graph).run()


def _is_image(value: Value) -> bool:
    """Of one to three spatial dimensions."""
    return value.spec.rank in (3, 4, 5) and is_float_or_bytes(value)


def _broadcasts_variables(node: OperatorNode) -> bool:
    """By NumPy's rule, which on images holds in either order; squeeze-and-excite's gate does this."""
    by_rule = isinstance(node.operator, Broadcasting) and not node.operator.broadcast
    return by_rule and not any(value.is_constant for value in node.inputs)


def _feeds_convolutions(value: Value, uses: Uses, depth: int = 3) -> bool:
    """Whether nothing else reads it, but for a few operators on the way that would follow its layout."""

    def leads_there(node: Node | None) -> bool:
        head = node.unfused()[0] if isinstance(node, FusedNode) else node
        if not (node and isinstance(head, OperatorNode)):
            return False
        if isinstance(head.operator, Conv | ConvTranspose):
            return not head.operator.channels_last
        follows = head.operator.is_elementwise or head.operator.type == "Concat"
        return follows and depth > 0 and _feeds_convolutions(node.outputs[0], uses, depth - 1)

    return all(map(leads_there, uses.readers[value]))


def _in_other_order(operator: Any, x: Spec) -> Operator | None:
    """The operator that does the same to the channels-last form of its first input."""
    turned = copy.copy(operator)
    if operator.type == "PadTensor":
        places = copies.to_channels_first(x.rank)
        turned.axes = tuple(places[x.axis(axis)] for axis in operator.axes or range(x.rank))
    elif operator.type in (EITHER_ORDER if x.rank == 4 else EITHER_ORDER_AT_ANY_RANK) and not operator.channels_last:
        turned.order = "NHWC"
    else:
        return None
    return cast(Operator, turned)


class _Layout:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.uses = graph, Uses(graph)
        self.nodes: list[Node] = []
        self.twins: dict[Value, Value] = {}  # the channels-last form of a channels-first value
        self.channel_axes: dict[Value, int] = {}  # of the values that were computed channels-last

    def run(self) -> None:
        for node in self.graph.nodes:
            self.visit(node)
        self.graph.nodes = self.nodes

    def visit(self, node: Node) -> None:
        self.node = node
        is_image = node.outputs and _is_image(node.outputs[0]) and self.uses.only_first_is_read(node)
        if isinstance(node, RepeatNode) or (isinstance(node, IntegerNode) and not node.is_product):
            self.integer(node)
        elif pending := (node if isinstance(node, PendingLayerNode) else self.recoding(node)):
            self.place(pending)
        elif isinstance(node, FusedNode):
            if not (is_image and (self.lead(node.head, node.epilogue) if node.head else self.map_channels(node))):
                for part in node.unfused():
                    self.visit(part)
        elif isinstance(node, OperatorNode) and self.can_recode_dynamically(node):
            self.recode_dynamically(node)
        elif isinstance(node, OperatorNode) and self.can_slice(node):
            self.slice(node)
        elif isinstance(node, OperatorNode) and self.can_reduce(node):
            self.reduce(node)
        elif not (is_image and isinstance(node, OperatorNode) and (self.lead(node, Epilogue()) or self.follow(node))):
            self.nodes.append(node)

    def image(self, value: Value, axis: int) -> Value:
        """The channels-last form of a value whose channels are along `axis`."""
        if axis != 1:
            return value
        if value not in self.twins:
            self.twins[value] = self.new_twin(value)
            self.nodes.append(TransposeNode([value], [self.twins[value]], self.node.place, to_last=True))
        return self.twins[value]

    def new_twin(self, value: Value) -> Value:
        return Value(copies.transposed(value.spec, copies.to_channels_last(value.spec.rank)))

    def result(self, axis: int) -> Value:
        """A new value for the channels-last form of the node's output."""
        y = self.node.outputs[0]
        return self.new_twin(y) if axis == 1 else Value(y.spec)

    def finish(self, last: Node, axis: int) -> bool:
        """Adds the node that gives the operator's result. The transposition back goes again if nothing reads it."""
        y = self.node.outputs[0]
        self.channel_axes[y] = axis
        self.nodes.append(last)
        if axis == 1:
            self.twins[y] = last.outputs[0]
            self.nodes.append(TransposeNode(last.outputs[:1], [y], last.place, to_last=False))
        else:
            last.outputs[0] = y
        return True

    def epilogue_node(self, x: Value, epilogue: Epilogue, axis: int) -> LayerNode:
        """On a channels-last image."""
        plain = ChannelMap.copy_of(*x.spec.shape)
        layer = replace(plain, scale=epilogue.scale, shift=epilogue.shift, activation=epilogue.activation)
        residual = [self.image(epilogue.residual, axis)] if epilogue.residual else []
        return LayerNode([x, *residual], [self.result(axis)], self.node.place, [layer])

    def integer(self, node: IntegerNode | RepeatNode) -> None:
        inputs = [self.image(x, node.axis) if x.spec.rank else x for x in node.inputs]
        last: Node = replace(node, inputs=inputs, outputs=[self.result(node.axis)])
        if isinstance(node, IntegerNode) and node.transposed:
            last = self.interleave(node.transposed, last, node.layer)
        self.finish(last, node.axis)

    def place(self, node: PendingLayerNode) -> None:
        axis, layer = self.axis_among(node.inputs) if node.axis is None else node.axis, node.layer
        if axis is None:
            self.nodes.append(LayerNode(node.inputs, node.outputs, node.place, [layer]))
            return
        inputs = [self.image(x, axis) for x in node.inputs]
        if node.itemwise:
            layer = replace(layer, **item_by_item(inputs[0].spec))
        self.finish(LayerNode(inputs, [self.result(axis)], node.place, [layer]), axis)

    def axis_among(self, values: list[Value]) -> int | None:
        """Of the channels of the first that was computed channels-last."""
        return next((self.channel_axes[value] for value in values if value in self.channel_axes), None)

    def lead(self, node: OperatorNode, epilogue: Epilogue) -> bool:
        operator = node.operator
        if not isinstance(operator, Conv | ConvTranspose | Pool | LRN) or not _is_image(node.inputs[0]):
            return False
        if not all(value.is_constant for value in node.inputs[1:]):
            return False
        specs = [value.spec for value in node.inputs]
        axis = channel_axis(operator, specs[0].rank)
        if isinstance(operator, Pool) and node.inputs[0] not in self.twins and operator.keeps_planes(specs[0]):
            return False
        *earlier, layer = layers_of(operator, specs)
        inputs = [self.image(node.inputs[0], axis)]
        for step in earlier:
            self.nodes.append(LayerNode(inputs, [Value(Spec(step.output_shape))], node.place, [step]))
            inputs = self.nodes[-1].outputs[:]
        if isinstance(operator, ConvTranspose):
            epilogue = epilogue.rearranged(partial(operator.for_each_phase, w=specs[1]))
        layer, rest = with_epilogue(layer, epilogue)
        if epilogue.residual and not rest.residual:
            inputs.append(self.image(epilogue.residual, axis))
        last: Node = LayerNode(inputs, [self.result(axis)], node.place, [layer])
        if isinstance(operator, ConvTranspose):
            last = self.interleave(node, last, layer)
        if rest.residual or rest.activation:
            self.nodes.append(last)
            last = self.epilogue_node(last.outputs[0], rest, axis)
        return self.finish(last, axis)

    def interleave(self, transposed: OperatorNode, node: Node, layer: Layer) -> InterleaveNode:
        """Adds the node of a ConvTranspose's layer, and gives the one that puts its result in order."""
        operator: Any = transposed.operator
        specs, y = [value.spec for value in transposed.inputs], node.outputs[0].spec
        phased = Spec(layer.output_shape, y.dtype)

        def build() -> Kernel:
            pipeline = Pipeline([phased], [y])
            operator.interleave(pipeline, specs[0], specs[1], phased, y)
            return pipeline.kernel()

        node.outputs = [Value(phased)]
        self.nodes.append(node)
        return InterleaveNode(node.outputs[:], [Value(y)], node.place, build)

    def map_channels(self, node: FusedNode) -> bool:
        if not any(self.channel_axes.get(value) == node.axis for value in node.inputs):
            return False
        return self.finish(
            self.epilogue_node(self.image(node.inputs[0], node.axis), node.epilogue, node.axis), node.axis
        )

    def recoding(self, node: Node) -> PendingLayerNode | None:
        """A QuantizeLinear or DequantizeLinear on an image that was computed channels-last."""
        if not node.inputs or (axis := self.channel_axes.get(node.inputs[0])) is None:
            return None
        into, out_of = coding_of(node, "QuantizeLinear"), coding_of(node, "DequantizeLinear")
        if not (into or out_of):
            return None
        sizes = sizes_of(ChannelMap.copy_of(*self.image(node.inputs[0], axis).spec.shape))
        layer = Quantization(**sizes, output=into) if into else out_of and Dequantization(**sizes, input=out_of)
        return PendingLayerNode(node.inputs[:1], node.outputs, node.place, layer, axis) if layer else None

    def can_recode_dynamically(self, node: OperatorNode) -> bool:
        """Whether it takes an image that was computed channels-last to or from 8 bits, with one scale for all items."""
        if node.operator.type not in ("DynamicQuantizeLinear", "DequantizeLinear"):
            return False
        return node.inputs[0] in self.channel_axes and not any(value.spec.rank for value in node.inputs[1:])

    def recode_dynamically(self, node: OperatorNode) -> None:
        axis = self.channel_axes[node.inputs[0]]
        inputs, outputs = [self.image(node.inputs[0], axis), *node.inputs[1:]], [self.result(axis), *node.outputs[1:]]
        self.finish(OperatorNode(inputs, outputs, node.place, node.operator), axis)

    def can_slice(self, node: OperatorNode) -> bool:
        if node.operator.type not in ("Split", "StridedSlice") or self.channel_axes.get(x := node.inputs[0]) != 1:
            return False
        return all(_is_image(y) and through(StridedView.of(x), node, x, y) for y in node.outputs)

    def slice(self, node: OperatorNode) -> None:
        x = node.inputs[0]
        whole = StridedView.of(self.twins[x])
        whole = whole._replace(axes=[whole.axes[axis] for axis in copies.to_channels_first(x.spec.rank)])
        for y in node.outputs:
            part = through(whole, node, x, y)
            assert part
            strides = [sum(stride for _, stride in part.axes[axis]) for axis in copies.to_channels_last(x.spec.rank)]
            self.node = Node([x], [y], node.place)
            self.finish(SliceNode([part.source], [self.result(1)], node.place, strides, part.start), 1)

    def can_reduce(self, node: OperatorNode) -> bool:
        """Whether it reduces an image that was computed channels-last over all its pixels, or over its channels."""
        if not isinstance(node.operator, OverAxes | ArgMax) or len(node.outputs) > 1:
            return False
        if self.channel_axes.get(x := node.inputs[0]) != 1:
            return False
        axes = set(node.operator.reduced_axes(x.spec))
        return axes == set(range(2, x.spec.rank)) or (axes == {1} and typical(x.spec.shape[1]) >= FEWEST_CHANNELS)

    def reduce(self, node: OperatorNode) -> None:
        """Without `keepdims`, the axes that are left lie in the same order."""
        operator: Any = node.operator
        x, keeps = node.inputs[0], operator.keepdims
        axes = sorted(map(list(copies.to_channels_last(x.spec.rank)).index, operator.reduced_axes(x.spec)))
        y = self.result(1) if keeps else node.outputs[0]
        along = {"axis": axes[0]} if isinstance(operator, ArgMax) else {"axes": axes}
        last = OperatorNode.of(operator.type, [self.twins[x]], y, node, keepdims=keeps, **along)
        if keeps:
            self.finish(last, 1)
        else:
            self.nodes.append(last)

    def is_better_turned_first(self, node: OperatorNode) -> bool:
        """Whether an image grows on its way to being transposed anyway."""
        x, y = node.inputs[0].spec, node.outputs[0].spec
        grows = typical(x.size) <= typical(y.size) and typical(x.shape[1]) >= FEWEST_CHANNELS
        return grows and _feeds_convolutions(node.outputs[0], self.uses)

    def follow(self, node: OperatorNode) -> bool:
        operator: Any = node.operator
        images = node.inputs[: 1 if operator.type in EITHER_ORDER or operator.type == "PadTensor" else None]
        axis, rank = self.axis_among(images), node.outputs[0].spec.rank
        if axis is None and operator.type in ("Interpolate", "ResizeNearest") and self.is_better_turned_first(node):
            axis = 1
        if axis is None or not all(value.spec.rank == rank and _is_image(value) for value in images):
            return False
        x, y, spare = node.inputs[0], self.result(axis), node.outputs[1:]
        if operator.type == "Concat" and not operator.add_axis and operator.canonical_axis(x.spec) == axis:
            return self.finish(ConcatNode([self.image(value, axis) for value in node.inputs], [y], node.place), axis)
        if operator.type == "ChannelShuffle" and x.spec.dtype != FLOAT32 and channel_axis(operator, rank) == axis:
            layer = ByteShuffle(**item_by_item(y.spec), groups=operator.group)
            return self.finish(LayerNode([self.image(x, axis)], [y], node.place, [layer]), axis)
        if axis == 1 and (turned := _in_other_order(operator, x.spec)):
            inputs = [self.image(x, axis), *node.inputs[1:]]
            return self.finish(OperatorNode(inputs, [y, *spare], node.place, turned), axis)
        alike = all(same_shape(value.spec.shape, x.spec.shape) for value in node.inputs)
        if operator.is_elementwise and not spare and (alike or _broadcasts_variables(node)):
            inputs = [self.image(value, axis) for value in node.inputs]
            return self.finish(OperatorNode(inputs, [y], node.place, operator), axis)
        return False
