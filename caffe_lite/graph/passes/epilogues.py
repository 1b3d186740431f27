"""Folds per-channel maps, residuals and activations into the layer before them."""

from __future__ import annotations

from dataclasses import replace

from caffe_lite.graph.ir import Graph, LayerNode, Node, Uses
from caffe_lite.ops.layers.base import ChannelMap, Layer, Pooling
from caffe_lite.ops.layers.convolution import Convolution


def _merged(before: Layer, has_residual: bool, after: ChannelMap, adds_residual: bool) -> Layer | None:
    """One layer that does both, where the order scale, bias, residual, activation allows."""
    if before.activation or (has_residual and (adds_residual or after.scale is not None)):
        return None
    scale, shift = after.scale, after.shift
    if isinstance(before, Convolution) and not (adds_residual and before.is_lanewise):
        if scale is not None:
            bias = shift if before.bias is None else before.bias * scale + shift
            before = replace(before, scales=scale if before.scales is None else before.scales * scale, bias=bias)
    elif isinstance(before, ChannelMap):
        if scale is not None and before.scale is not None:
            scale, shift = before.scale * scale, before.shift * scale + shift
        if scale is not None:
            before = replace(before, scale=scale, shift=shift)
    elif not isinstance(before, Pooling) or adds_residual or scale is not None:
        return None
    return replace(before, activation=after.activation)


def fuse_epilogues(graph: Graph) -> None:
    uses = Uses(graph)
    order = {node: index for index, node in enumerate(graph.nodes)}
    absorbed: set[Node] = set()
    for node in graph.nodes:
        if not (isinstance(node, LayerNode) and isinstance(after := node.layer, ChannelMap)):
            continue
        feeders = [feeder for value in node.inputs if (feeder := uses.feeder(value, LayerNode))]
        for feeder in sorted(feeders, key=order.__getitem__, reverse=True):  # the latest one's input is still in cache
            others = [value for value in node.inputs if value is not feeder.outputs[0]]
            if layer := _merged(feeder.layer, len(feeder.inputs) > 1, after, bool(others)):
                node.layers, node.inputs, node.place = [layer], feeder.inputs + others, feeder.place
                absorbed.add(feeder)
                break
    graph.remove(absorbed)
