"""Chains layers, so that a large image between them exists only as a few rows that stay in cache."""

from __future__ import annotations

import math

from caffe_lite._ext.cpu import get_num_threads
from caffe_lite._ext.ops.layers import MAX_LINKS
from caffe_lite.graph.ir import Graph, Node, Uses
from caffe_lite.graph.lowering.cpu.nodes import LayerNode
from caffe_lite.ops.engines.layers.base import Layer, Unfolding
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.sizes import same_shape, typical

# In floats.
SMALLEST_IMAGE = 48 << 10  # a smaller one stays in cache anyway
MOST_WEIGHTS = 64 << 10  # every band reads them all again

TALLEST_WINDOW = 5
FEWEST_ROWS = 3  # for each thread, which repeats the rows that it shares with the next


def _is_light(layer: Layer) -> bool:
    """Whether moving its data costs more than its arithmetic."""
    return not isinstance(layer, Convolution) or layer.is_depthwise or layer.repeats_channels or layer.planar


def _weights(layer: Layer) -> int:
    if not isinstance(layer, Convolution):
        return 0
    direct = layer.outputs * layer.inputs // layer.groups * layer.y.kernel * layer.x.kernel
    return direct if layer.is_direct or layer.is_lanewise else 4 * direct


def _links(layer: Layer) -> int:
    """A planar layer may need one more, but can only come first."""
    return 2 if isinstance(layer, Convolution) and layer.repeats_channels else 1


def _worth_chaining(before: list[Layer], after: Layer) -> bool:
    """At the typical sizes: chained or not, the results are the same."""
    if isinstance(before[-1], Unfolding):
        return True
    if not (_is_light(before[-1]) or _is_light(after)) or typical(after.y.span) > TALLEST_WINDOW:
        return False
    if isinstance(after, Convolution) and after.gains_by_pairs:
        return False
    if not same_shape(before[-1].output_shape[:3], (after.batch, after.y.size, after.x.size)):  # two views of it
        return False
    if typical(after.batch * after.y.steps) < FEWEST_ROWS * get_num_threads():
        return False
    small = typical(math.prod(before[-1].output_shape)) < SMALLEST_IMAGE
    layers = [*before, after]
    return not small and sum(map(_links, layers)) < MAX_LINKS and sum(map(_weights, layers)) <= MOST_WEIGHTS


def chain_in_bands(graph: Graph) -> None:
    uses = Uses(graph)
    absorbed: set[Node] = set()
    for node in graph.nodes:
        if not isinstance(node, LayerNode) or node.inputs[0].home or node.inputs[0].spec.dtype != FLOAT32:
            continue
        comes_first = isinstance(node.layer, Unfolding) or (isinstance(node.layer, Convolution) and node.layer.planar)
        feeder = uses.feeder(node.inputs[0], LayerNode)
        if feeder and len(feeder.inputs) == 1 and not comes_first and _worth_chaining(feeder.layers, node.layer):
            node.layers, node.inputs[0], node.place = feeder.layers + node.layers, feeder.inputs[0], feeder.place
            absorbed.add(feeder)
    graph.remove(absorbed)
