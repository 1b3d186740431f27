"""Lets products and direct convolutions use faster arithmetic: Winograd's inner product, and bfloat16 on request."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from caffe_lite._ext.cpu import has_bfloat_products, has_separate_adders
from caffe_lite._ext.ops.layers import CAN_BALANCE
from caffe_lite.graph.ir import Graph
from caffe_lite.graph.lowering.cpu.nodes import LayerNode, ProductNode
from caffe_lite.ops.engines.layers.convolution import Convolution

MAY_PAIR = CAN_BALANCE and has_separate_adders()


def _change_convolutions(graph: Graph, **fields: Any) -> None:
    for node in graph.nodes:
        if isinstance(node, LayerNode | ProductNode):
            node.layers = [replace(each, **fields) if isinstance(each, Convolution) else each for each in node.layers]


def allow_pairs(graph: Graph) -> None:
    if MAY_PAIR:
        _change_convolutions(graph, pairs=True)


def allow_bfloat16(graph: Graph) -> None:
    """On a CPU without such products, float32 is faster."""
    if has_bfloat_products():
        _change_convolutions(graph, bfloat16=True)
