"""Turns each FC on constant weights, with its epilogue, into a layer on packed weights."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from caffe_lite.graph.ir import Epilogue, FusedNode, Graph, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import ProductNode
from caffe_lite.graph.weights import DequantizedWeight
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Layer
from caffe_lite.ops.engines.layers.coded_product import CodedProduct
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.integer import sizes_of
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.schema.sizes import present

FEWEST_UNCACHED = 1 << 24  # weights of a graph
KEEP_ZEROS = ("MaxPool", "MaxPool2D", "Transpose", "NHWC2NCHW", "NCHW2NHWC")  # many of them, at least


def _narrow(layer: Convolution, fc: FC, w: Spec) -> Layer:
    """Weights that are dequantized from 8 bits or fewer stay so."""
    depth_axis = 0 if fc.transposed else 1
    if not (
        isinstance(w, DequantizedWeight) and w.is_grouped_along(depth_axis) and w.shape[depth_axis] == layer.inputs
    ):
        return layer
    weights = partial(w.packed_along, depth_axis)
    return CodedProduct(**sizes_of(layer), activation=layer.activation, source=w, weights=weights, bias=layer.bias)


def _rectified_values(graph: Graph) -> set[Value]:
    """Those that a Relu has left with many zeros."""
    found: set[Value] = set()
    for node in graph.nodes:
        epilogue = node.epilogue if isinstance(node, FusedNode) else Epilogue()
        head = node.head if isinstance(node, FusedNode) and not node.parts else node
        keeps = isinstance(head, OperatorNode) and (head.is_view or head.operator.type in KEEP_ZEROS)
        if (keeps and node.inputs[0] in found) or (epilogue.activation and epilogue.activation.kind == "relu"):
            found.add(node.outputs[0])
    return found


def _decodes_one_sequence(graph: Graph) -> bool:
    """Whether it extends a cache of keys or values, so that later calls will bring a single token."""
    caches = {value for value in graph.inputs.values() if value.spec.known and value.spec.rank == 4}
    for node in graph.nodes:
        operator: Any = isinstance(node, OperatorNode) and node.operator
        if operator and operator.type == "Concat" and operator.axis in (2, -2) and node.inputs[0] in caches:
            return present(node.inputs[0].spec.shape[0]) == 1
    return False


def _is_uncached(graph: Graph) -> bool:
    return sum(value.spec.size for value in set(graph.values()) if value.is_constant) >= FEWEST_UNCACHED


def lower_products(graph: Graph) -> None:
    rectified, streamed = _rectified_values(graph), _decodes_one_sequence(graph) and _is_uncached(graph)
    for index, node in enumerate(graph.nodes):
        if not (isinstance(node, FusedNode) and node.head and isinstance(fc := node.head.operator, FC)):
            continue
        x, w, b = node.head.inputs
        if w.is_constant and b.is_constant:
            layer, epilogue = fc.layer(x.spec, w.spec, b.spec), node.epilogue
            if epilogue.scale is not None and epilogue.shift is not None:
                scales = None if (epilogue.scale == 1).all() else epilogue.scale
                layer = replace(layer, scales=scales, bias=epilogue.shift + epilogue.scale * layer.bias)
            layer = replace(layer, activation=epilogue.activation, rectified=x in rectified, streamed=streamed)
            graph.nodes[index] = ProductNode(
                [x, *node.inputs[3:]], node.outputs, node.place, [_narrow(layer, fc, w.spec)], fc.type
            )
