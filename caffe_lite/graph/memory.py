"""Lays a graph's values out in one arena, sharing memory between those that are never needed at once."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from caffe_lite.graph.ir import Graph, LayerNode, Node, OperatorNode, TransposeNode, Value
from caffe_lite.graph.segments import SHARING
from caffe_lite.ops.dtypes import BYTES

ALIGNMENT, GPU_ALIGNMENT = 64, 256
_ENDLESS = 1 << 100


@dataclass
class MemoryPlan:
    """Values without an offset (inputs, outputs, constants, sizes that depend on data) have memory of their own."""

    offsets: dict[Value, int]
    nbytes: int

    def nbytes_of(self, values: Iterable[Value]) -> int:
        """Of those that are in the arena."""
        return sum(value.spec.nbytes for value in values if value.root()[0] in self.offsets)


def moves_nothing(node: Node) -> bool:
    """Whether the node's first output has its first input's bytes."""
    if isinstance(node, TransposeNode):
        _, height, width, channels = (node.outputs if node.to_last else node.inputs)[0].spec.shape
        return channels == 1 or height * width == 1
    return isinstance(node, OperatorNode) and node.operator.is_view and node.operator.in_place.get(0) == 0


def _overwritable(node: Node) -> list[tuple[Value, Value]]:
    """The outputs that may be written over an input, each with that input."""
    pairs = {0: 1} if isinstance(node, LayerNode) else {}
    if isinstance(node, OperatorNode):
        pairs = {**node.operator.in_place, **node.operator.updates}
    present = [(y, x) for y, x in pairs.items() if y < len(node.outputs) and x < len(node.inputs)]
    return [(node.outputs[y], node.inputs[x]) for y, x in present if not (node.outputs[y].home or node.inputs[x].home)]


def _owners(graph: Graph) -> tuple[dict[Value, Value], dict[Value, int]]:
    """For each value in the arena the first value that had its memory, and for those the last node that uses it."""
    outside = set(graph.outputs.values())
    owner: dict[Value, Value] = {}
    for node in graph.nodes:
        if isinstance(node, OperatorNode) and node.operator.type in SHARING:
            continue
        for value in (output.root()[0] for output in node.outputs):
            if value not in outside and value.spec.known and value.spec.dtype != BYTES and value.spec.size:
                owner[value] = value
        if moves_nothing(node) and node.inputs[0] in owner and node.outputs[0] in owner:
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
            if old is None or owner.get(y) is not y or (x.spec.size, x.spec.dtype) != (y.spec.size, y.spec.dtype):
                continue
            if last_use[old] == index and list(map(first_owner, node.inputs + node.outputs)).count(old) == 1:
                owner[y], last_use[old] = old, last_use.pop(y)
    return {value: owner[first] for value, first in owner.items()}, last_use


class _Gaps:
    """The free spans of an endless arena, in order."""

    def __init__(self) -> None:
        self._spans = [(0, _ENDLESS)]

    def take(self, size: int) -> tuple[int, int]:
        at, (start, end) = next((at, gap) for at, gap in enumerate(self._spans) if gap[1] - gap[0] >= size)
        self._spans[at : at + 1] = [(start + size, end)] if start + size < end else []
        return start, start + size

    def free(self, start: int, end: int) -> None:
        first = last = bisect.bisect(self._spans, (start, end))
        if first and self._spans[first - 1][1] == start:
            first -= 1
            start = self._spans[first][0]
        if self._spans[last][0] == end:
            end = self._spans[last][1]
            last += 1
        self._spans[first:last] = [(start, end)]


def plan_memory(graph: Graph, alignment: int = ALIGNMENT) -> MemoryPlan:
    """Each value takes the lowest gap that fits, which tends to be memory that is still in cache."""
    owners, last_use = _owners(graph)
    ending = defaultdict(list)
    for value, index in last_use.items():
        ending[index].append(value)
    spans: dict[Value, tuple[int, int]] = {}
    gaps = _Gaps()
    for index, node in enumerate(graph.nodes):
        for output in node.outputs:
            owner = owners.get(output.root()[0])
            if owner and owner not in spans:
                spans[owner] = gaps.take(-(-owner.spec.nbytes // alignment) * alignment)
        for value in ending[index]:
            gaps.free(*spans[value])
    offsets = {value: spans[owner][0] for value, owner in owners.items()}
    return MemoryPlan(offsets, max((end for _, end in spans.values()), default=0))
