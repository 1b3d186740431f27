"""Common subexpressions: what repeats an earlier operator, as a mask that each layer rebuilds, runs once."""

from __future__ import annotations

from collections.abc import Hashable

from caffe_lite.graph.instructions import SHARING
from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.sizes import MOST_ITEMS, key_of


def _identity(value: Value) -> Hashable:
    """Small constants and tensors of sizes are the same if their items are."""
    spec = value.spec
    if spec.items is not None:
        return spec.dtype, spec.shape, *map(key_of, spec.items)
    if value.is_constant and spec.size <= MOST_ITEMS and spec.dtype != BYTES:
        return spec.dtype, spec.shape, spec.value.tobytes()
    return spec if value.is_constant else value


def _with_arguments_of(node: OperatorNode, others: list[OperatorNode]) -> OperatorNode | None:
    arguments = node.operator.definition.arg
    return next((each for each in others if each.operator.definition.arg == arguments), None)


def merge_duplicates(graph: Graph) -> None:
    """An output of the graph keeps its own node, since it needs memory of its own."""
    firsts: dict[Hashable, list[OperatorNode]] = {}
    same: dict[Value, Value] = {}
    removed: set[Node] = set()
    outputs = set(graph.outputs.values())
    for node in graph.nodes:
        if same:
            node.substitute(same)
        if not (isinstance(node, OperatorNode) and node.is_pure and node.inputs and outputs.isdisjoint(node.outputs)):
            continue
        if node.operator.type in SHARING or not all(y.spec.known for y in node.outputs):
            continue
        alike = firsts.setdefault((node.operator.type, len(node.outputs), *map(_identity, node.inputs)), [])
        if alike and (first := _with_arguments_of(node, alike[:4])):
            same.update(zip(node.outputs, first.outputs))
            removed.add(node)
        else:
            alike.append(node)
    graph.remove(removed)
