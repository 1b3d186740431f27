"""Gives a convolution the work just before it: a per-channel map, or reading a channels-first input."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from caffe_lite.graph.ir import Graph, Uses
from caffe_lite.graph.lowering.cpu.nodes import IntegerNode, LayerNode, TransposeNode
from caffe_lite.ops.engines.layers.base import ChannelMap
from caffe_lite.ops.engines.layers.convolution import Convolution


def fuse_prologues(graph: Graph) -> None:
    """What the convolution no longer reads is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    for node in graph.nodes:
        if isinstance(node, IntegerNode) and not node.is_product and node.layer.takes_planes:
            writer = uses.writer.get(node.inputs[0])
            if isinstance(writer, TransposeNode) and writer.to_last:
                node.layer, node.inputs[0] = replace(node.layer, from_planes=True), writer.inputs[0]
        if not (isinstance(node, LayerNode) and isinstance(conv := node.layer, Convolution)):
            continue
        writer, feeder = uses.writer.get(node.inputs[0]), uses.feeder(node.inputs[0], LayerNode)
        if isinstance(writer, TransposeNode) and writer.to_last and conv.prefers_planar and conv.sources is None:
            node.layers, node.inputs[0] = [replace(conv, planar=True)], writer.inputs[0]
        elif feeder and isinstance(before := feeder.layer, ChannelMap) and len(feeder.inputs) == 1:
            if not conv.takes_prologue or (before.activation and before.activation.is_curve):
                continue
            if before.scale is None:
                before = replace(before, scale=np.ones(before.inputs), shift=np.zeros(before.inputs))
            node.layers, node.inputs[0] = [replace(conv, prologue=before)], feeder.inputs[0]
