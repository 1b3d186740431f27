"""Turns each FC on constant weights, with its epilogue, into a layer on packed weights."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from caffe_lite.graph.ir import FusedNode, Graph, Node
from caffe_lite.graph.lowering.cpu.nodes import ProductNode
from caffe_lite.graph.weights import DequantizedWeight
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Layer
from caffe_lite.ops.engines.layers.coded_product import CodedProduct
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.integer import sizes_of
from caffe_lite.ops.nn.linear import FC


def _narrow(layer: Convolution, fc: FC, w: Spec) -> Layer:
    """Weights that are dequantized from 8 bits or fewer stay so."""
    depth_axis = 0 if fc.transposed else 1
    if not (
        isinstance(w, DequantizedWeight) and w.is_grouped_along(depth_axis) and w.shape[depth_axis] == layer.inputs
    ):
        return layer
    weights = partial(w.packed_along, depth_axis)
    return CodedProduct(**sizes_of(layer), activation=layer.activation, source=w, weights=weights, bias=layer.bias)


def _rectifies(node: Node) -> bool:
    activation = node.epilogue.activation if isinstance(node, FusedNode) else None
    return activation is not None and activation.kind == "relu"


def lower_products(graph: Graph) -> None:
    rectified = {node.outputs[0] for node in graph.nodes if _rectifies(node)}
    for index, node in enumerate(graph.nodes):
        if not (isinstance(node, FusedNode) and node.head and isinstance(fc := node.head.operator, FC)):
            continue
        x, w, b = node.head.inputs
        if w.is_constant and b.is_constant:
            layer, epilogue = fc.layer(x.spec, w.spec, b.spec), node.epilogue
            bias = layer.bias if epilogue.shift is None else epilogue.shift + layer.bias
            layer = replace(layer, bias=bias, activation=epilogue.activation, rectified=x in rectified)
            graph.nodes[index] = ProductNode(
                [x, *node.inputs[3:]], node.outputs, node.place, [_narrow(layer, fc, w.spec)], fc.type
            )
