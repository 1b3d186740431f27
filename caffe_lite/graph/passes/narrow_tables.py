"""Gathers from a float16 table before widening, so that the table stays narrow."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.weights import WidenedWeight
from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import CODES, FLOAT16, FLOAT32


def _narrowed(node: Node) -> list[Node]:
    if not (isinstance(node, OperatorNode) and node.operator.type == "Gather" and node.outputs[0].spec.known):
        return [node]
    (table, indices), y = node.inputs, node.outputs[0]
    if not isinstance(table.spec, WidenedWeight):
        return [node]
    rows = Value(Spec(y.spec.shape, FLOAT16, y.spec.name))
    gather = OperatorNode([Value(table.spec.narrow), indices], [rows], node.place, node.operator)
    return [gather, OperatorNode.of("Cast", [rows], y, node, to=CODES[FLOAT32])]


def gather_before_widening(graph: Graph) -> None:
    graph.nodes = [made for node in graph.nodes for made in _narrowed(node)]
