"""Averages before a pointwise convolution instead of after it. Both are linear, and fewer pixels are convolved."""

from __future__ import annotations

from dataclasses import replace

from caffe_lite.graph.ir import Graph, Uses
from caffe_lite.graph.lowering.cpu.nodes import LayerNode
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Axis, Pooling
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.schema.sizes import typical


def _keeps_a_constant(pool: Pooling) -> bool:
    """Whether the average of an image that is the same everywhere, as the bias is, comes out the same."""
    axes = pool.y, pool.x
    if pool.count_padding:
        return not any(axis.padded for axis in axes)
    return all(axis.always_meets_image for axis in axes)


def pool_before_convolving(graph: Graph) -> None:
    uses = Uses(graph)
    for node in graph.nodes:
        if not (isinstance(node, LayerNode) and isinstance(pool := node.layer, Pooling) and pool.average):
            continue
        feeder = uses.feeder(node.inputs[0], LayerNode)
        if not (feeder and isinstance(conv := feeder.layer, Convolution) and len(feeder.inputs) == 1):
            continue
        linear = conv.is_pointwise and conv.y.stride == conv.x.stride == 1 and not conv.activation
        shrinks = typical(pool.y.steps * pool.x.steps) < typical(pool.y.size * pool.x.size)
        if linear and shrinks and _keeps_a_constant(pool):
            first = replace(pool, inputs=conv.inputs, outputs=conv.inputs, activation=None)
            y, x = Axis.plain(pool.y.steps), Axis.plain(pool.x.steps)
            feeder.layers, node.layers = [first], [replace(conv, y=y, x=x, activation=pool.activation)]
            feeder.place, node.place = node.place, feeder.place
            feeder.outputs[0].spec = Spec([*node.outputs[0].spec.shape[:-1], conv.inputs])
