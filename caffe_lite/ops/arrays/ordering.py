"""Choosing items by their order. Of equal items the earlier comes first, and NaN counts as the largest."""

from __future__ import annotations

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT64, NUMBERS
from caffe_lite.ops.schema.reading import single_value


@register()
class ArgTopK(Operator):
    """The int64 positions of the k largest or smallest items along the last axis, the best first."""

    inputs = "X k"
    outputs = "indices"
    dtype = INT64
    largest: bool = arg(True, "Whether the largest items are the best.")

    def infer(self, x: Spec, count: Spec) -> Spec:
        x.expect(*NUMBERS, min_rank=1)
        k = single_value(count, *INDICES)
        require(0 <= k <= x.shape[-1], f"k is {k}, but must be from 0 to the {x.shape[-1]} items of the axis")
        return Spec([*x.shape[:-1], k], INT64)

    def cpu(self, x: Spec, count: Spec) -> Kernel:
        return arrays.Best(self.largest)

    def flops(self, x: Spec, count: Spec) -> int:
        return x.size


@register()
class UniqueRows(Operator):
    """Groups the equal rows of X [n, ...]. The int64 outputs are each group's first row, each row's group, and each
    group's size. All NaNs count as equal.
    """

    outputs = "firsts groups counts"
    dtype = INT64
    sorted: bool = arg(True, "Whether the groups are in ascending order, or in that of their first rows.")

    def infer(self, x: Spec) -> tuple[Spec, Spec, Spec]:
        x.expect(*NUMBERS, min_rank=1)
        return Spec([None], INT64), Spec(x.shape[:1], INT64), Spec([None], INT64)

    def cpu(self, x: Spec) -> Kernel:
        return arrays.DistinctRows(self.sorted)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class NonMaxSuppression(Operator):
    """Keeps the best of `boxes` [images, n, 4] by `scores` [images, classes, n], for each image and class.

    It takes up to `most` boxes whose scores are above `least_score`, and skips each whose intersection over union with
    one already taken is above `overlap`; these three have one item each. `kept` [count, 3] holds the int64 numbers of
    the image, the class and the box.
    """

    inputs = "boxes scores most overlap least_score?"
    outputs = "kept"
    dtype = INT64
    center_point_box: bool = arg(False, "Whether a box is its centre and its sizes, not two opposite corners.")

    def infer(self, boxes: Spec, scores: Spec, most: Spec, *thresholds: Spec) -> Spec:
        scores.expect(FLOAT32, rank=3)
        boxes.expect(FLOAT32, shape=[scores.shape[0], scores.shape[2], 4])
        for limit in (most, *thresholds):
            limit.expect(*(INDICES if limit is most else [FLOAT32]))
            require(limit.size == 1, f"{limit} must have one item")
        return Spec([None, 3], INT64)

    def cpu(self, *inputs: Spec) -> Kernel:
        return arrays.Suppress(self.center_point_box)

    def flops(self, boxes: Spec, scores: Spec, *limits: Spec) -> int:
        return scores.size
