"""Removes what changes nothing: operators that only copy, such as Dropout in test mode, and results never read."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.ops.schema.sizes import same_shape


def _copies(node: Node) -> bool:
    """Whether its output is its input, if they have one shape."""
    return isinstance(node, OperatorNode) and (node.operator.is_view or node.operator.type == "Expand")


def remove_identities(graph: Graph) -> None:
    uses = Uses(graph)
    same: dict[Value, Value] = {}
    removed: set[Node] = set()
    for node in graph.nodes:
        if _copies(node) and uses.only_first_is_read(node):
            x, y = node.inputs[0], node.outputs[0]
            if y.spec.known and x.spec.dtype == y.spec.dtype and same_shape(x.spec.shape, y.spec.shape):
                same[y] = same.get(x, x)
                removed.add(node)
    graph.remove(removed)
    graph.substitute(same)


def remove_dead_nodes(graph: Graph) -> None:
    needed = set(graph.outputs.values())
    dead: set[Node] = set()
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs) and node.is_pure:
            dead.add(node)
        else:
            needed.update(node.inputs)
    graph.remove(dead)
