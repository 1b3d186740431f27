"""Turns each FC on constant weights, with its epilogue, into a layer on packed weights."""

from __future__ import annotations

from dataclasses import replace

from caffe_lite.graph.ir import FusedNode, Graph
from caffe_lite.graph.lowering.cpu.nodes import ProductNode
from caffe_lite.ops.nn.linear import FC


def lower_products(graph: Graph) -> None:
    for index, node in enumerate(graph.nodes):
        if not (isinstance(node, FusedNode) and node.head and isinstance(fc := node.head.operator, FC)):
            continue
        x, w, b = node.head.inputs
        if w.is_constant and b.is_constant:
            layer, epilogue = fc.layer(x.spec, w.spec, b.spec), node.epilogue
            bias = layer.bias if epilogue.shift is None else epilogue.shift + layer.bias
            layer = replace(layer, bias=bias, activation=epilogue.activation)
            graph.nodes[index] = ProductNode([x, *node.inputs[3:]], node.outputs, node.place, [layer], fc.type)
