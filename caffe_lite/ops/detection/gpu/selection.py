"""SpatialNarrowAs and SampleAs, and their gradients."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops import Operator, Spec, require
from caffe_lite.ops.execution.gpu_arguments import divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.tensor.gpu.moves import strided_copy


@on_gpu("SpatialNarrowAs")
def narrow(op: Operator, plan: Launches, a: Spec, b: Spec) -> None:
    y = plan.outputs[0]
    strided_copy(plan, a, y, y.shape, a.strides, y.strides)


@on_gpu("SpatialNarrowAsGradient")
def narrow_gradient(op: Operator, plan: Launches, a: Spec, b: Spec, dy: Spec) -> None:
    plan.zero(da := plan.outputs[0])
    strided_copy(plan, dy, da, dy.shape, dy.strides, da.strides)


def _positive_rows(plan: Launches, labels: Spec) -> Array:
    """The host waits for the labels, as it would for their count."""
    return np.flatnonzero(np.array(plan.read(labels)) > 0).astype(np.int64)


def _take_rows(plan: Launches, y: Spec, x: Spec, sources: Array) -> None:
    if y.size:
        words = y.nbytes // 4
        launch_each(plan, "detection", "take_rows", words, divisor(words // len(sources)), y, x, plan.table(sources))


@on_gpu("SampleAs")
def sample(op: Operator, plan: Launches, x: Spec, labels: Spec) -> None:
    rows = _positive_rows(plan, labels)
    _take_rows(plan, plan.size_output(0, len(rows)), x, rows)


@on_gpu("SampleAsGradient")
def sample_gradient(op: Operator, plan: Launches, x: Spec, labels: Spec, dy: Spec) -> None:
    rows = _positive_rows(plan, labels)
    require(len(rows) == dy.shape[0], f"{dy.name!r}: it has {dy.shape[0]} rows, but {len(rows)} labels are positive")
    sources = np.full(labels.size, -1, np.int64)
    sources[rows] = range(len(rows))
    _take_rows(plan, plan.outputs[0], dy, sources)
