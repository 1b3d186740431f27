"""Removes what changes nothing: operators that only copy, such as Dropout in test mode, and results never read."""

from __future__ import annotations

from typing import Any

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.ops.schema.sizes import same, same_shape


def _copies(node: Node) -> bool:
    """Whether its output is its input, if they have one shape."""
    operator: Any = node.operator if isinstance(node, OperatorNode) else None
    if operator and operator.type == "StridedSlice" and node.outputs[0].spec.known:
        return all(same(run.step, 1) for run in operator.runs(*(value.spec for value in node.inputs)))
    if operator and operator.type == "ChannelShuffle":
        return bool(operator.group == 1)
    return bool(operator and (operator.is_view or operator.type == "Expand"))


def remove_identities(graph: Graph) -> None:
    uses = Uses(graph)
    originals: dict[Value, Value] = {}
    removed: set[Node] = set()
    for node in graph.nodes:
        if _copies(node) and uses.only_first_is_read(node):
            x, y = node.inputs[0], node.outputs[0]
            if y.spec.known and x.spec.dtype == y.spec.dtype and same_shape(x.spec.shape, y.spec.shape):
                originals[y] = originals.get(x, x)
                removed.add(node)
    graph.remove(removed)
    graph.substitute(originals)


def remove_dead_nodes(graph: Graph) -> None:
    needed = set(graph.outputs.values())
    dead: set[Node] = set()
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs) and node.is_pure:
            dead.add(node)
        else:
            needed.update(node.inputs)
    graph.remove(dead)
