"""Has each input of a Concat written straight into its channels of the result."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import ConcatNode, LayerNode
from caffe_lite.ops.engines.layers.base import ChannelMap
from caffe_lite.ops.engines.layers.convolution import Convolution


def _takes_strided(node: Node | None) -> bool:
    """Whether the node can use an image whose pixels are further apart than its channels."""
    if isinstance(node, LayerNode):
        return not (isinstance(node.layer, Convolution) and node.layer.planar)
    return isinstance(node, ConcatNode)


def concat_in_place(graph: Graph) -> None:
    """An input that has to stay dense, or already lies in another result, is copied."""
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        if not isinstance(node, ConcatNode):
            nodes.append(node)
            continue
        start = 0
        for part in node.inputs:
            written = isinstance(uses.writer.get(part), LayerNode | ConcatNode)
            if part.home or not (written and all(map(_takes_strided, uses.readers[part]))):
                original, part = part, Value(part.spec)
                nodes.append(LayerNode([original], [part], node.place, [ChannelMap.copy_of(*part.spec.shape)]))
            part.home = node.outputs[0], start
            start += part.spec.shape[-1]
    graph.nodes = nodes
