"""Has each input of a Concat written straight into its channels of the result."""

from __future__ import annotations

from dataclasses import replace

from caffe_lite.graph.ir import Graph, JoinNode, LayerNode, Node, Uses, Value
from caffe_lite.ops.layers.base import ChannelMap
from caffe_lite.ops.layers.convolution import Convolution


def activate_before_joining(graph: Graph) -> None:
    """Moves an activation from a Concat's result to its inputs, where it fuses into what makes them."""
    uses = Uses(graph)
    nodes: list[Node] = []
    moved: set[Node] = set()
    for node in graph.nodes:
        layer = node.layer if isinstance(node, LayerNode) and len(node.inputs) == 1 else None
        activation = layer.activation if isinstance(layer, ChannelMap) and layer.scale is None else None
        join = uses.feeder(node.inputs[0], JoinNode) if activation and activation.slopes is None else None
        if join and all(uses.feeder(part, LayerNode) for part in join.inputs):
            maps = [replace(ChannelMap.copy_of(*part.spec.shape), activation=activation) for part in join.inputs]
            added = [LayerNode([x], [Value(x.spec)], node.place, [each]) for x, each in zip(join.inputs, maps)]
            nodes += [*added, JoinNode([each.outputs[0] for each in added], node.outputs, join.place)]
            moved.add(join)
        else:
            nodes.append(node)
    graph.nodes = [node for node in nodes if node not in moved]


def _takes_strided(node: Node | None) -> bool:
    """Whether the node can use an image whose pixels are further apart than its channels."""
    if isinstance(node, LayerNode):
        return not (isinstance(node.layer, Convolution) and node.layer.planar)
    return isinstance(node, JoinNode)


def join_in_place(graph: Graph) -> None:
    """An input that has to stay dense, or already lies in another result, is copied."""
    uses = Uses(graph)
    nodes: list[Node] = []
    for node in graph.nodes:
        if not isinstance(node, JoinNode):
            nodes.append(node)
            continue
        start = 0
        for part in node.inputs:
            written = isinstance(uses.writer.get(part), LayerNode | JoinNode)
            if part.home or not (written and all(map(_takes_strided, uses.readers[part]))):
                original, part = part, Value(part.spec)
                nodes.append(LayerNode([original], [part], node.place, [ChannelMap.copy_of(*part.spec.shape)]))
            part.home = node.outputs[0], start
            start += part.spec.shape[3]
    graph.nodes = nodes
