"""Gives each product, convolution and pool an Epilogue: the per-channel maps, residual and activation that follow it.

This is the only fusion of that kind. A device's lowering takes as much of an epilogue as its kernels can do.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from caffe_lite.graph.ir import Epilogue, FusedNode, Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.passes.matching import activation_of, affine_of, channel_axis, is_float, is_plain_sum
from caffe_lite.graph.weights import Weight
from caffe_lite.ops.engines.layers.base import RELU, Activation
from caffe_lite.ops.nn.conv_transpose import ConvTranspose
from caffe_lite.ops.nn.convolution import Conv
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.nn.pooling import Pool
from caffe_lite.ops.nn.window import ImageOperator

MOST_SCALED_WEIGHTS = 1 << 20


def _folds_into_product(node: OperatorNode, product: OperatorNode) -> bool:
    """Scaled weights are held beside the model's own, so only a batch norm after a small float matrix is worth it."""
    weights = product.inputs[1].spec
    return node.operator.type == "SpatialBN" and type(weights) is Weight and weights.size <= MOST_SCALED_WEIGHTS


def _scaled(activation: Activation, node: OperatorNode, axis: int) -> Activation | None:
    """A HardSwish takes the maps after it that are the same for all channels."""
    if activation.kind != "hard_swish" or not (affine := affine_of(node, axis)):
        return None
    _, scale, shift = affine
    if np.ptp(scale) or np.ptp(shift) or not 1e-9 < abs(activation.scale * scale[0]) < 1e9:
        return None
    return replace(activation, scale=activation.scale * scale[0], shift=activation.shift * scale[0] + shift[0])


def _extended(fused: FusedNode, node: OperatorNode, x: Value) -> Epilogue | None:
    """The epilogue with one more operator, which reads its result `x`; None if the order of the terms forbids that."""
    epilogue, head = fused.epilogue, fused.head.operator if fused.head else None
    if epilogue.activation and (scaled := _scaled(epilogue.activation, node, fused.axis)):
        return replace(epilogue, activation=scaled)
    if epilogue.activation or getattr(head, "activation", None):
        return None
    if x is node.inputs[0] and (activation := activation_of(node, fused.axis)):
        return replace(epilogue, activation=activation)
    if epilogue.residual or isinstance(head, Pool):
        return None
    if len(node.inputs) == 2 and is_plain_sum(node) and not isinstance(head, ConvTranspose):
        activation = RELU if node.operator.type == "SumRelu" else None
        return replace(epilogue, residual=node.inputs[node.inputs[0] is x], activation=activation)
    if fused.head and not all(value.is_constant for value in fused.head.inputs[1:]):
        return None
    if not (affine := affine_of(node, fused.axis)) or affine[0] is not x:
        return None
    _, scale, shift = affine
    if fused.head and isinstance(head, FC) and np.any(scale != 1) and not _folds_into_product(node, fused.head):
        return None
    if epilogue.scale is None or epilogue.shift is None:
        return Epilogue(scale, shift)
    return Epilogue(epilogue.scale * scale, epilogue.shift * scale + shift)


def _absorb(fused: FusedNode, node: OperatorNode, x: Value) -> bool:
    if (epilogue := _extended(fused, node, x)) is None:
        return False
    if epilogue.residual and not fused.epilogue.residual:
        fused.inputs = [*fused.inputs, epilogue.residual]
    fused.parts.append((node, epilogue))
    fused.outputs = node.outputs[:1]
    return True


class _Fusion:
    """A fused node stands where its last operator stood, so that the residual has been computed."""

    def __init__(self, graph: Graph) -> None:
        self.uses = Uses(graph)
        self.nodes: dict[Node, int] = {}  # in order, each with the time at which it was added
        self.axes: dict[Value, int] = {}  # where the channels of images are
        for time, node in enumerate(graph.nodes):
            assert isinstance(node, OperatorNode)
            self.note_axis(node)
            fusable = node.outputs and is_float(node.outputs[0]) and self.uses.only_first_is_read(node)
            made = (fusable and (self.extend(node) or self.move_before_concat(node) or self.begin(node))) or node
            self.nodes.pop(made, None)
            self.nodes[made] = time
            self.uses.writer.update(dict.fromkeys(made.outputs, made))

    def note_axis(self, node: OperatorNode) -> None:
        if not node.outputs or not (y := node.outputs[0]).spec.known or y.spec.rank < 2:
            return
        if isinstance(node.operator, ImageOperator):
            self.axes[y] = channel_axis(node.operator, y.spec.rank)
        elif node.operator.is_elementwise or node.operator.type in ("Concat", "SumRelu", "Scale"):
            alike = [self.axes[x] for x in node.inputs if x in self.axes and x.spec.rank == y.spec.rank]
            self.axes.update({y: alike[0]} if alike else {})

    def extend(self, node: OperatorNode) -> FusedNode | None:
        feeders = [(fused, x) for x in node.inputs if (fused := self.uses.feeder(x, FusedNode))]
        # The latest one's input is still in cache.
        for fused, x in sorted(feeders, key=lambda pair: -self.nodes[pair[0]]):
            if _absorb(fused, node, x):
                return fused
        return None

    def move_before_concat(self, node: OperatorNode) -> Node | None:
        """An activation of a Concat's result goes into the epilogues of its inputs. Gives the Concat."""
        concat = len(node.inputs) == 1 and self.uses.feeder(node.inputs[0], OperatorNode)
        if not concat or concat.operator.type != "Concat":
            return None
        parts = [self.uses.feeder(x, FusedNode) for x in concat.inputs]
        copies = [OperatorNode([x], [Value(x.spec)], node.place, node.operator) for x in concat.inputs]
        for fused, copy in zip(parts, copies):
            if not (fused and activation_of(copy, fused.axis) and _extended(fused, copy, copy.inputs[0])):
                return None
        for fused, copy in zip(filter(None, parts), copies):
            _absorb(fused, copy, copy.inputs[0])
        concat.inputs, concat.outputs[0] = [copy.outputs[0] for copy in copies], node.outputs[0]
        return concat

    def begin(self, node: OperatorNode) -> FusedNode | None:
        operator, y = node.operator, node.outputs[0]
        if isinstance(operator, Conv | ConvTranspose | Pool | FC) and all(map(is_float, node.inputs)):
            axis = y.spec.rank - 1 if isinstance(operator, FC) else self.axes[y]
            return FusedNode(node.inputs, [y], node.place, node, axis)
        x = next((x for x in node.inputs if not x.is_constant), None)
        if x and y in self.axes and is_float(x):
            fused = FusedNode([x], [x], node.place, None, self.axes[y])
            return fused if x.spec.rank == y.spec.rank and _absorb(fused, node, x) else None
        return None


def fuse_epilogues(graph: Graph) -> None:
    graph.nodes = list(_Fusion(graph).nodes)
