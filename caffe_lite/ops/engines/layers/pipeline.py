"""Running layers inside an operator, whose tensors may be channels-first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.layers.base import Layer, chain
from caffe_lite.ops.engines.pipeline import Pipeline
from caffe_lite.ops.schema.sizes import same
from caffe_lite.ops.schema.spec import Spec


def _same_either_way(x: Spec) -> bool:
    return same(x.shape[1], 1) or same(math.prod(x.shape[2:]), 1)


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


@contextmanager
def channels_last_result(pipeline: Pipeline, y: Spec, channels_last: bool) -> Iterator[Spec]:
    """A channels-last operand to write, which afterwards is transposed into `y` if need be."""
    result = y if channels_last else copies.transposed(y, copies.to_channels_last(y.rank))
    if channels_last or _same_either_way(y):
        yield y.viewed(*result.shape)
    else:
        yield result
        pipeline.add(copies.transpose(result, copies.to_channels_first(y.rank)), [result], [y])


def write_layers(pipeline: Pipeline, layers: Sequence[Layer], x: Spec, y: Spec, channels_last: bool) -> None:
    """Runs a chain on `x`, and leaves its result in `y`, in `y`'s order."""
    with channels_last_result(pipeline, y, channels_last) as result:
        pipeline.add(chain(layers), [x, *layers[-1].operands], [result])
