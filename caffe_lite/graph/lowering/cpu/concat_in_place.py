"""Has each input of a Concat written straight into its channels of the result."""

from __future__ import annotations

from caffe_lite.graph.ir import Graph, Node, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import ConcatNode, IntegerNode, LayerNode
from caffe_lite.ops.engines.layers.base import ChannelMap
from caffe_lite.ops.engines.layers.bytewise import ByteTable
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.integer import sizes_of
from caffe_lite.ops.schema.dtypes import FLOAT32


def _takes_strided(node: Node | None) -> bool:
    """Whether the node can use an image whose pixels are further apart than its channels."""
    if isinstance(node, LayerNode):
        return not (isinstance(node.layer, Convolution) and node.layer.planar)
    if isinstance(node, IntegerNode):
        return not (node.is_product or node.layer.from_planes)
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
            written = isinstance(writer := uses.writer.get(part), LayerNode | ConcatNode) or (
                isinstance(writer, IntegerNode) and not writer.is_product
            )
            if part.home or not (written and all(map(_takes_strided, uses.readers[part]))):
                original, part = part, Value(part.spec)
                copy = ChannelMap.copy_of(*part.spec.shape)
                layer = copy if part.spec.dtype == FLOAT32 else ByteTable(**sizes_of(copy))
                nodes.append(LayerNode([original], [part], node.place, [layer]))
            part.home = node.outputs[0], start
            start += part.spec.shape[-1]
    graph.nodes = nodes
