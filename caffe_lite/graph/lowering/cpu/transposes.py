"""Skips pairs of transpositions that undo each other, as where a net turns an image channels-last by itself."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import TransposeNode
from caffe_lite.ops.tensor.strided import Transpose


def _axes(node: Node) -> Sequence[int] | None:
    if isinstance(node, TransposeNode):
        return node.axes
    if isinstance(node, OperatorNode) and isinstance(node.operator, Transpose) and node.inputs[0].spec.known:
        return node.operator.permutation(node.inputs[0].spec)
    return None


def cancel_transposes(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    sources: dict[Value, tuple[Value, Sequence[int]]] = {}  # of each transposed value
    same: dict[Value, Value] = {}
    for node in graph.nodes:
        if (axes := _axes(node)) is None:
            continue
        x, y = same.get(node.inputs[0], node.inputs[0]), node.outputs[0]
        source, before = sources.get(x, (x, range(len(axes))))
        if all(before[axis] == place for place, axis in enumerate(axes)):
            same[y] = source
        else:
            sources[y] = x, axes
    graph.substitute(same)
