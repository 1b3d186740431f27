"""Operators that cut a detector's training targets or features down to match another tensor."""

from __future__ import annotations

from caffe_lite._ext.ops import detection
from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.schema.dtypes import INDICES, NUMBERS


def narrowed(a: Spec, b: Spec) -> Spec:
    a.expect(*NUMBERS)
    for spec in (a, b):
        require(spec.rank in (3, 4), f"{spec} must have 3 or 4 dimensions")
    shared = 2 if a.rank == b.rank == 4 else 1
    require(a.shape[:shared] == b.shape[:shared], f"{a} and {b} must have the same images and channels")
    require(a.shape[-2] >= b.shape[-2] and a.shape[-1] >= b.shape[-1], f"{b} must be no higher or wider than {a}")
    return Spec([*a.shape[:-2], *b.shape[-2:]], a.dtype)


def sampled(x: Spec, labels: Spec) -> Spec:
    x.expect(*NUMBERS, min_rank=1)
    labels.expect(*INDICES, min_rank=1)
    require(labels.shape[0] == labels.size == x.shape[0], f"{labels} must have one item for each row of {x}")
    return Spec([None, *x.shape[1:]], x.dtype)


@register()
class SpatialNarrowAs(Operator):
    """The top left corner of `A` that is as high and wide as `B`. Each is [N, C, H, W] or [N, H, W]."""

    inputs = "A B"

    def infer(self, a: Spec, b: Spec) -> Spec:
        return narrowed(a, b)

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        y = narrowed(a, b)
        return StridedCopy(y.shape, a.strides, y.strides)


@register()
class SampleAs(Operator):
    """The rows of `X` [N, ...] whose integer `labels` [N] are positive."""

    inputs = "X labels"

    def infer(self, x: Spec, labels: Spec) -> Spec:
        return sampled(x, labels)

    def cpu(self, x: Spec, labels: Spec) -> Kernel:
        return detection.LabelledRows()
