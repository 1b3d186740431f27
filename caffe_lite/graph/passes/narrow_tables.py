"""Gathers from a table of float16s or of 8-bit levels before widening, so that the table stays narrow."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.weights import DequantizedWeight, WidenedWeight
from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import CODES, FLOAT32


def _narrowed(node: Node) -> list[Node]:
    if not (isinstance(node, OperatorNode) and node.operator.type == "Gather" and node.outputs[0].spec.known):
        return [node]
    (table, indices), y = node.inputs, node.outputs[0]
    narrow: Spec
    if isinstance(table.spec, WidenedWeight):
        narrow = table.spec.narrow
        rows = Value(Spec(y.spec.shape, narrow.dtype, y.spec.name))
        widening = OperatorNode.of("Cast", [rows], y, node, to=CODES[FLOAT32])
    elif isinstance(table.spec, DequantizedWeight) and not table.spec.inputs[1].rank:
        narrow, *coding = table.spec.inputs
        rows = Value(Spec(y.spec.shape, narrow.dtype, y.spec.name))
        widening = OperatorNode.of("DequantizeLinear", [rows, *map(Value, coding)], y, node)
    else:
        return [node]
    return [OperatorNode([Value(narrow), indices], [rows], node.place, node.operator), widening]


def gather_before_widening(graph: Graph) -> None:
    graph.nodes = [made for node in graph.nodes for made in _narrowed(node)]
