"""Has Max, Min and Where broadcast their operands themselves, instead of reading expanded copies."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby

from caffe_lite._ext.ops.tensor import ChooseBroadcast
from caffe_lite.graph.ir import Graph, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.ops import Kernel, Spec
from caffe_lite.ops.engines.broadcast import broadcast, broadcast_shape, padded
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.sizes import same, same_shape, typical

SHORTEST_ROW = 64  # items; shorter ones are chosen faster from expanded copies


@dataclass(eq=False)
class BroadcastNode(KernelNode):
    operator_type: str

    @property
    def kind(self) -> str:
        return self.operator_type

    def kernel(self) -> Kernel:
        return broadcast(self.operator_type.lower(), *(value.spec.shape for value in self.inputs))


@dataclass(eq=False)
class WhereNode(KernelNode):
    shape: list[int]
    strides: list[list[int]]

    def kernel(self) -> Kernel:
        return ChooseBroadcast(self.shape, self.strides)


def _where_of(node: OperatorNode, inputs: list[Value]) -> WhereNode | None:
    """Neighbouring axes along which the same inputs repeat are merged."""
    y = node.outputs[0].spec
    shapes = [padded(x.spec.shape, y.rank) for x in inputs]
    axes = [
        (size, [not same(shape[at], 1) for shape in shapes]) for at, size in enumerate(y.shape) if not same(size, 1)
    ]
    if not all(same(n, 1) or same(n, size) for shape in shapes for n, size in zip(shape, y.shape)):
        return None
    runs = [(math.prod(size for size, _ in run), moves) for moves, run in groupby(axes, lambda axis: axis[1])]
    if not runs or typical(runs[-1][0]) < SHORTEST_ROW or y.dtype == BYTES:
        return None
    strides = []
    for index in range(len(inputs)):
        own = Spec([size if moves[index] else 1 for size, moves in runs])
        strides.append([stride if moves[index] else 0 for stride, (_, moves) in zip(own.strides, runs)])
    return WhereNode(inputs, node.outputs, node.place, [size for size, _ in runs], strides)


def skip_expansions(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    sources: dict[Value, Value] = {}  # of each expanded value
    for at, node in enumerate(graph.nodes):
        if not isinstance(node, OperatorNode) or not all(y.spec.known for y in node.outputs):
            continue
        if node.operator.type == "Expand":
            sources[node.outputs[0]] = sources.get(node.inputs[0], node.inputs[0])
        elif node.operator.type == "Where" and sources.keys() & node.inputs:
            if all(same_shape(x.spec.shape, node.outputs[0].spec.shape) for x in node.inputs):
                graph.nodes[at] = _where_of(node, [sources.get(x, x) for x in node.inputs]) or node
        elif node.operator.type in ("Max", "Min") and len(node.inputs) == 2 and sources.keys() & node.inputs:
            a, b = inputs = [sources.get(x, x) for x in node.inputs]
            if same_shape(broadcast_shape(a.spec.shape, b.spec.shape), node.outputs[0].spec.shape):
                graph.nodes[at] = BroadcastNode(inputs, node.outputs, node.place, node.operator.type)
