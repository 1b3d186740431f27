"""Running layers inside an operator, whose tensors may be channels-first."""

from __future__ import annotations

import math

from caffe_lite.ops import copies
from caffe_lite.ops.layers.base import Layer, chain
from caffe_lite.ops.pipeline import Pipeline
from caffe_lite.ops.spec import Spec


def _same_either_way(x: Spec) -> bool:
    return x.shape[1] == 1 or math.prod(x.shape[2:]) == 1


def read_channels_last(pipeline: Pipeline, x: Spec, channels_last: bool) -> Spec:
    """`x` as a channels-last operand, transposed if need be."""
    if channels_last:
        return x
    axes = copies.to_channels_last(x.rank)
    moved = copies.transposed(x, axes)
    if _same_either_way(x):
        return x.viewed(*moved.shape)
    pipeline.add(copies.transpose(x, axes), [x], [moved])
    return moved


def write_layer(pipeline: Pipeline, layer: Layer, x: Spec, y: Spec, channels_last: bool) -> None:
    """Runs a layer on `x`, and leaves its result in `y`, in `y`'s order."""
    if channels_last or _same_either_way(y):
        pipeline.add(chain([layer]), [x], [y])
        return
    result = copies.transposed(y, copies.to_channels_last(y.rank))
    pipeline.add(chain([layer]), [x], [result])
    pipeline.add(copies.transpose(result, copies.to_channels_first(y.rank)), [result], [y])
