"""Sums and extremes over any set of axes.

The output has X's dtype. The terms, where `b` is a second input:

    sum square max min                   float32, float64, int32, int64
    abs norm                             float32; the sum of |x|, and the root of the sum of squares
    deviation                            float32; the sum of (x - b)^2, with a `b` for each output
    product distance squared_distance    float32; the sum of x * b, |x - b| or (x - b)^2, with `b` shaped as X
"""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import groupby

import numpy as np

from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite._ext.ops.math import Reduce
from caffe_lite.ops import Kernel, Pipeline, Spec

_PAIRED = ("product", "distance", "squared_distance")


def reduced(x: Spec, axes: Collection[int], *, keepdims: bool = True) -> Spec:
    return Spec([1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes], x.dtype)


def reduce(term: str, x: Spec, axes: Collection[int], *, mean: bool = False, scale: float = 1) -> Kernel:
    """The kernel that reduces X over these axes, which count from the front. Only floats can be scaled.

    Its inputs are X, and `b` for the terms that have one, and no others. Over no items, `max` and `min` give the
    dtype's lowest and highest values, and the others zero.
    """
    if x.size == 0:
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        return Constant(np.array({"max": limits.min, "min": limits.max}.get(term, 0), x.dtype))
    sizes, pending = _merged(x, axes)
    y = reduced(x, axes)
    items = math.prod(sizes[axis] for axis in pending) if mean else 1
    if len(pending) == 1:
        return _along(term, sizes, pending[0], items, scale)
    # One pass for each run of axes, the longest first. Later passes combine the totals of the earlier ones.
    operands = [Spec(sizes, x.dtype)]
    if term in (*_PAIRED, "deviation"):
        operands.append(Spec(sizes if term in _PAIRED else y.shape))
    pipeline = Pipeline(operands, [y])
    pending.sort(key=lambda axis: -sizes[axis])
    if term == "deviation":
        operands[1] = _repeated(pipeline, operands[1], reduced(operands[0], pending[:1]), pending)
    for axis in pending:
        last = axis == pending[-1]
        totals = y if last else reduced(operands[0], [axis])
        *sources, target = (
            spec.viewed(spec.size) for spec in (*operands, totals)
        )  # X may have more axes than a tensor
        # A mean of floats divides in each pass, so that no total in between overflows.
        divisor = sizes[axis] if mean and x.dtype.kind == "f" else items if last else 1
        kernel = _along(term, operands[0].shape, axis, divisor, scale if last else 1)
        pipeline.add(kernel, sources, [target])
        operands, term = [totals], term if term in ("max", "min", "norm") else "sum"
    return pipeline.kernel()


def _merged(x: Spec, axes: Collection[int]) -> tuple[tuple[int, ...], list[int]]:
    """X's shape without ones and with neighbours of one kind merged, and the one or more axes of that to reduce."""
    first, end = min(axes, default=0), max(axes, default=-1) + 1
    if end - first == len(set(axes)):  # one run, whichever sizes are 1
        return (x.size_to(first), math.prod(x.shape[first:end]), x.size_from(end)), [1]
    long_axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    runs = [(gone, math.prod(x.shape[axis] for axis in run)) for gone, run in groupby(long_axes, axes.__contains__)]
    if not any(gone for gone, _ in runs):
        runs.insert(0, (True, 1))
    return tuple(size for _, size in runs), [axis for axis, (gone, _) in enumerate(runs) if gone]


def _along(term: str, shape: tuple[int, ...], axis: int, items: int, scale: float) -> Kernel:
    return Reduce(term, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]), items, scale)


def _repeated(pipeline: Pipeline, source: Spec, target: Spec, axes: Collection[int]) -> Spec:
    """Fills `target` from `source`, which is the same but for these axes."""
    strides = [stride * (axis not in axes) for axis, stride in enumerate(reduced(target, axes).strides)]
    pipeline.add(StridedCopy(target.shape, strides, target.strides), [source], [target])
    return target
