"""Gives a convolution or a quantization the work before it: a per-channel map, or reading a channels-first input."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from caffe_lite.graph.ir import Graph, Uses
from caffe_lite.graph.lowering.cpu.integers import clamps
from caffe_lite.graph.lowering.cpu.nodes import IntegerNode, LayerNode, TransposeNode
from caffe_lite.ops.engines.layers.base import ChannelMap
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.integer import Quantization


def _read_planes(node: IntegerNode, uses: Uses) -> None:
    writer = uses.writer.get(node.inputs[0])
    if isinstance(writer, TransposeNode) and writer.to_last and node.layer.takes_planes and not node.is_product:
        node.layer, node.inputs[0] = replace(node.layer, from_planes=True), writer.inputs[0]


def _map_while_quantizing(node: LayerNode, layer: Quantization, uses: Uses) -> None:
    feeder, step = uses.feeder(node.inputs[0], LayerNode), layer.output.scale
    if not (feeder and isinstance(before := feeder.layer, ChannelMap) and len(feeder.inputs) == 1):
        return
    if before.scale is not None and before.shift is not None and clamps(before.activation):
        layer = replace(layer, scale=before.scale / step, shift=before.shift / step, activation=before.activation)
        node.layers, node.inputs[0] = [layer], feeder.inputs[0]


def fuse_prologues(graph: Graph) -> None:
    """What is no longer read is left for `remove_dead_nodes`."""
    uses = Uses(graph)
    for node in graph.nodes:
        if isinstance(node, IntegerNode):
            _read_planes(node, uses)
        elif isinstance(node, LayerNode) and isinstance(node.layer, Quantization):
            _map_while_quantizing(node, node.layer, uses)
        if not (isinstance(node, LayerNode) and isinstance(conv := node.layer, Convolution)):
            continue
        writer, feeder = uses.writer.get(node.inputs[0]), uses.feeder(node.inputs[0], LayerNode)
        takes_planes = conv.prefers_planar and conv.sources is None and node.inputs[0].spec.rank <= 4
        if isinstance(writer, TransposeNode) and writer.to_last and takes_planes:
            node.layers, node.inputs[0] = [replace(conv, planar=True)], writer.inputs[0]
        elif feeder and isinstance(before := feeder.layer, ChannelMap) and len(feeder.inputs) == 1:
            if not conv.takes_prologue or (before.activation and before.activation.is_curve):
                continue
            if conv.gains_by_pairs and not before.activation:  # with a prologue it would neither pair nor find zeros
                continue
            if before.scale is None:
                before = replace(before, scale=np.ones(before.inputs), shift=np.zeros(before.inputs))
            node.layers, node.inputs[0] = [replace(conv, prologue=before)], feeder.inputs[0]
