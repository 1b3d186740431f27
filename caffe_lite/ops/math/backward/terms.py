"""The checks and the pipeline stages that the family's gradients share."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.ops.engines import Map, Sizes
from caffe_lite._ext.ops.math import WideMap
from caffe_lite._ext.ops.tensor import Cast
from caffe_lite.ops import Pipeline, Spec
from caffe_lite.ops.engines.broadcast import broadcast, broadcast_shape, with_constant
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INT64
from caffe_lite.ops.schema.sizes import is_fixed, same


def differ_by_ones(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes are the same, give or take dimensions of 1."""
    return [size for size in a if size != 1] == [size for size in b if size != 1]


def repeated_axes(whole: Spec, part: Spec) -> list[int]:
    """Those along which `part`, which has the same rank, broadcasts to `whole`."""
    return [axis for axis in range(whole.rank) if part.shape[axis] != whole.shape[axis]]


def apply(pipeline: Pipeline, function: str, a: Spec, b: Spec, target: Spec | None = None) -> Spec:
    """Adds a function of ops/engines/broadcast.py, and gives its result: `target`, or else a temporary."""
    target = target or Spec(broadcast_shape(a.shape, b.shape), a.dtype)
    pipeline.add(broadcast(function, a.shape, b.shape), [a, b], [target])
    return target


def shares(pipeline: Pipeline, whole: Spec, count: int) -> Spec:
    """`whole` divided by a positive size."""
    if same(count, 1):
        return whole
    divided = Spec(whole.shape, whole.dtype)
    if is_fixed(count):
        pipeline.add(with_constant("div", whole, count), [whole], [divided])
        return divided
    size, divisor = Spec([], INT64), Spec([], whole.dtype)
    pipeline.add(Sizes([count]), [], [size])
    pipeline.add(Cast(), [size], [divisor])
    return apply(pipeline, "div", whole, divisor, divided)


def negate(pipeline: Pipeline, source: Spec, target: Spec) -> None:
    pipeline.add((Map if source.dtype == FLOAT32 else WideMap)("scale", -1), [source], [target])


def where_equal(pipeline: Pipeline, x: Spec, y: Spec, dy: Spec, dx: Spec) -> None:
    """dx = dy where x equals y, and else 0. y and dy broadcast to the shape of x."""
    if x.dtype == FLOAT32:
        apply(pipeline, "gated", apply(pipeline, "matches", x, y, dx), dy, dx)
    else:
        pipeline.add(Cast(), [apply(pipeline, "eq", x, y, Spec(x.shape, BOOL))], [dx])
        apply(pipeline, "mul", dx, dy, dx)
