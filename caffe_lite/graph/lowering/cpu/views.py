"""Makes one ViewNode of a chain of changes of shape. It needs no tensor of sizes, since its output's type has them."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import ViewNode
from caffe_lite.ops.schema.dtypes import BYTES


def lower_views(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    sources: dict[Value, Value] = {}
    for index, node in enumerate(graph.nodes):
        if not (isinstance(node, OperatorNode) and node.is_view and node.is_pure and uses.only_first_is_read(node)):
            continue
        x, y = node.inputs[0], node.outputs[0]
        if y.spec.known and y.spec.dtype != BYTES:
            sources[y] = sources.get(x, x)
            graph.nodes[index] = ViewNode([sources[y]], [y], node.place, node.operator.type)
