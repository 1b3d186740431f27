"""Has Max and Min broadcast their operands themselves, instead of reading expanded copies."""

from __future__ import annotations

from dataclasses import dataclass

from caffe_lite.graph.ir import Graph, OperatorNode, Value
from caffe_lite.graph.lowering.cpu.nodes import KernelNode
from caffe_lite.ops import Kernel
from caffe_lite.ops.engines.broadcast import broadcast, broadcast_shape
from caffe_lite.ops.schema.sizes import same_shape


@dataclass(eq=False)
class BroadcastNode(KernelNode):
    operator_type: str

    @property
    def kind(self) -> str:
        return self.operator_type

    def kernel(self) -> Kernel:
        return broadcast(self.operator_type.lower(), *(value.spec.shape for value in self.inputs))


def skip_expansions(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    sources: dict[Value, Value] = {}  # of each expanded value
    for at, node in enumerate(graph.nodes):
        if not isinstance(node, OperatorNode) or not all(y.spec.known for y in node.outputs):
            continue
        if node.operator.type == "Expand":
            sources[node.outputs[0]] = node.inputs[0]
        elif node.operator.type in ("Max", "Min") and len(node.inputs) == 2 and sources.keys() & node.inputs:
            a, b = inputs = [sources.get(x, x) for x in node.inputs]
            if same_shape(broadcast_shape(a.spec.shape, b.spec.shape), node.outputs[0].spec.shape):
                graph.nodes[at] = BroadcastNode(inputs, node.outputs, node.place, node.operator.type)
