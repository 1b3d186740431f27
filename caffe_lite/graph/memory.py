"""Which of a graph's values share memory, and for how long each buffer is needed. A Frame places them for each size."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from caffe_lite.graph.instructions import SHARING
from caffe_lite.graph.ir import Graph, Node, OperatorNode, Value
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.sizes import same


class MemoryPlan(NamedTuple):
    """Values without a buffer (inputs, outputs, constants, sizes that depend on data) have memory of their own."""

    buffers: dict[Value, int]
    sizes: list[int]  # of each buffer, in bytes
    events: list[int]  # b where buffer b is first needed, and ~b where it is free again


def _overwritable(node: Node) -> list[tuple[Value, Value]]:
    """The outputs that may be written over an input, each with that input."""
    present = [(y, x) for y, x in node.in_place.items() if y < len(node.outputs) and x < len(node.inputs)]
    return [(node.outputs[y], node.inputs[x]) for y, x in present if not (node.outputs[y].home or node.inputs[x].home)]


def _owners(graph: Graph) -> tuple[dict[Value, Value], dict[Value, int]]:
    """For each value in the arena the first value that had its memory, and for those the last node that uses it."""
    outside = set(graph.outputs.values())
    owner: dict[Value, Value] = {}
    for node in graph.nodes:
        if isinstance(node, OperatorNode) and node.operator.type in SHARING:
            continue
        for value in (output.root()[0] for output in node.outputs):
            if value not in outside and value.spec.known and value.spec.dtype != BYTES and not same(value.spec.size, 0):
                owner[value] = value
        if node.is_view and node.inputs[0] in owner and node.outputs[0] in owner:
            owner[node.outputs[0]] = owner[node.inputs[0]]
    last_use = {}
    for index, node in enumerate(graph.nodes):
        last_use.update({owner[root]: index for v in node.inputs + node.outputs if (root := v.root()[0]) in owner})

    def first_owner(value: Value) -> Value | None:
        found = owner.get(value.root()[0])
        return found and owner[found]

    for index, node in enumerate(graph.nodes):
        for y, x in _overwritable(node):
            old = first_owner(x)
            if (
                old is None
                or owner.get(y) is not y
                or x.spec.dtype != y.spec.dtype
                or not same(x.spec.size, y.spec.size)
            ):
                continue
            if last_use[old] == index and list(map(first_owner, node.inputs + node.outputs)).count(old) == 1:
                owner[y], last_use[old] = old, last_use.pop(y)
    return {value: owner[first] for value, first in owner.items()}, last_use


def plan_memory(graph: Graph) -> MemoryPlan:
    owners, last_use = _owners(graph)
    ending = defaultdict(list)
    for value, index in last_use.items():
        ending[index].append(value)
    numbers: dict[Value, int] = {}
    events: list[int] = []
    for index, node in enumerate(graph.nodes):
        for output in node.outputs:
            owner = owners.get(output.root()[0])
            if owner and owner not in numbers:
                numbers[owner] = len(numbers)
                events.append(numbers[owner])
        events += [~numbers[value] for value in ending[index]]
    buffers = {value: numbers[owner] for value, owner in owners.items()}
    return MemoryPlan(buffers, [owner.spec.nbytes for owner in numbers], events)
