"""Lets products and direct convolutions multiply in bfloat16, for a model that asks for it."""

from __future__ import annotations

from dataclasses import replace

from caffe_lite._ext.cpu import has_bfloat_products
from caffe_lite.graph.ir import Graph
from caffe_lite.graph.lowering.cpu.nodes import LayerNode, ProductNode
from caffe_lite.ops.engines.layers.convolution import Convolution


def allow_bfloat16(graph: Graph) -> None:
    """On a CPU without such products, float32 is faster."""
    for node in graph.nodes if has_bfloat_products() else ():
        if isinstance(node, LayerNode | ProductNode):
            node.layers = [
                replace(each, bfloat16=True) if isinstance(each, Convolution) else each for each in node.layers
            ]
