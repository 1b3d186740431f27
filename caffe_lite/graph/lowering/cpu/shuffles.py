"""Folds ChannelShuffle away.

The shuffle is carried through the layers that keep channels apart, by permuting their weights, until a direct
convolution takes it into the table that says where each of its inputs lies.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from caffe_lite.graph.ir import Graph, Node, OperatorNode, Uses, Value
from caffe_lite.graph.lowering.cpu.nodes import LayerNode
from caffe_lite.ops.engines.layers.base import ChannelMap, Layer, Pooling
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.sizes import is_fixed


def _reordered(layer: Layer, order: Array) -> Layer:
    """The layer whose output channel i is this one's channel order[i]."""

    def pick(values: Array | None) -> Array | None:
        return None if values is None else values[order]

    if layer.activation:
        layer = replace(layer, activation=replace(layer.activation, slopes=pick(layer.activation.slopes)))
    if isinstance(layer, Convolution):
        filters = layer.filters.then(order.tobytes(), lambda weights: weights[order])
        return replace(layer, filters=filters, scales=pick(layer.scales), bias=pick(layer.bias))
    return replace(layer, scale=pick(layer.scale), shift=pick(layer.shift)) if isinstance(layer, ChannelMap) else layer


def _path_to_convolution(value: Value, uses: Uses) -> list[LayerNode]:
    """The layers from a shuffle's output to the convolution that can absorb it; empty if there is none."""
    path = []
    while len(uses.readers[value]) == 1 and isinstance(node := uses.readers[value][0], LayerNode):
        path.append(node)
        layer = node.layer
        if isinstance(layer, Convolution) and not layer.is_depthwise:
            return path if layer.is_direct and layer.sources is None and node.inputs[0] is value else []
        if len(node.inputs) > 1 or not isinstance(layer, Convolution | ChannelMap | Pooling):
            break
        value = node.outputs[0]
    return []


def fold_shuffles(graph: Graph) -> None:
    uses = Uses(graph)
    unshuffled: dict[Value, Value] = {}
    folded: set[Node] = set()
    for node in graph.nodes:
        operator: Any = isinstance(node, OperatorNode) and node.operator
        if not (operator and operator.type == "ChannelShuffle" and operator.channels_last):
            continue
        x, y = node.inputs[0], node.outputs[0]
        if not y.spec.known or y.spec.rank != 4 or not is_fixed(y.spec.shape[3]):
            continue
        sources = np.arange(y.spec.shape[3]).reshape(operator.group, y.spec.shape[3] // operator.group).T.ravel()
        if operator.group not in (1, len(sources)):
            if not (path := _path_to_convolution(y, uses)):
                continue
            for step in path[:-1]:
                step.layers = [_reordered(step.layer, np.argsort(sources))]
            absorber = path[-1].layer
            assert isinstance(absorber, Convolution)
            path[-1].layers = [replace(absorber, sources=sources)]
        unshuffled[y] = unshuffled.get(x, x)
        folded.add(node)
    graph.remove(folded)
    graph.substitute(unshuffled)
