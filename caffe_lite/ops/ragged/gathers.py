"""Choosing and repeating rows by lengths and ranges."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64, Array


@register()
class LengthsTile(Operator):
    """Repeats row i of `data` `lengths[i]` times."""

    inputs = "data lengths"
    outputs = "tiled"

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        data.expect(min_rank=1)
        lengths.expect(*INDICES, shape=data.shape[:1])
        return Spec([None, *data.shape[1:]], data.dtype)

    def cpu(self, data: Spec, lengths: Spec) -> Kernel:
        return ragged.Tile()


@register()
class LengthsGather(Operator):
    """The segments of `items` [rows, ...] that `indices` names, end to end."""

    inputs = "items lengths indices"
    outputs = "gathered"

    def infer(self, items: Spec, lengths: Spec, indices: Spec) -> Spec:
        items.expect(min_rank=1)
        lengths.expect(*INDICES, rank=1)
        indices.expect(*INDICES, rank=1)
        return Spec([None, *items.shape[1:]], items.dtype)

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.GatherSegments()


def _check_ranges(data: Spec, ranges: Spec) -> None:
    data.expect(rank=1)
    ranges.expect(*INDICES, rank=3)
    ranges.expect(shape=[*ranges.shape[:2], 2])


@register()
class GatherRanges(Operator):
    """The ranges of a vector end to end, and as int32 [examples] how many items each example took.

    `ranges` [examples, features, 2] holds starts and lengths.
    """

    inputs = "data ranges"
    outputs = "gathered lengths"

    def infer(self, data: Spec, ranges: Spec) -> list[Spec]:
        _check_ranges(data, ranges)
        return [Spec([None], data.dtype), Spec(ranges.shape[:1], INT32)]

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.GatherRanges()


@register()
class GatherRangesToDense(Operator):
    """For each feature j, its ranges of a vector as a matrix [examples, lengths[j]].

    `ranges` [examples, features, 2] holds starts and lengths. With `keys`, one for each item of `data`, every row is
    in the order of its keys. An empty range, or one of another length, gives zeros; too many of those, over all the
    operator's runs, are an error.
    """

    inputs = "data ranges keys?"
    outputs = "dense+"

    lengths: tuple[int, ...] = arg(REQUIRED, "The length of each feature's ranges.")
    min_observation: int = arg(10000, "The ratios are taken of at least this many examples.")
    max_mismatched_ratio: float = arg(0.01, "The share of a feature's ranges that may have another length.")
    max_empty_ratio: float = arg(1.0, "The share of a feature's ranges that may be empty.")

    def check_arguments(self) -> None:
        require(len(self.lengths) == self.output_count, "lengths needs one item for each output")
        require(min(self.lengths) > 0, f"lengths must be positive, not {list(self.lengths)}")

    @cached_property
    def tally(self) -> Array:
        return np.zeros(1 + 2 * self.output_count, INT64)

    def infer(self, data: Spec, ranges: Spec, keys: Spec | None = None) -> list[Spec]:
        _check_ranges(data, ranges)
        require(ranges.shape[1] == self.output_count, f"{ranges} must have a feature for each output")
        if keys is not None:
            keys.expect(*INDICES, shape=data.shape)
        return [Spec([ranges.shape[0], length], data.dtype) for length in self.lengths]

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.RangesToDense(self.tally, self.min_observation, self.max_mismatched_ratio, self.max_empty_ratio)


@register()
class LengthsTopK(Operator):
    """The k largest items of each of the n segments of `data`, largest first, and their places in it, as [n, k].

    Of equal items the earlier comes first, and NaN is above all. A short segment is padded with 0, at place -1.
    """

    inputs = "data lengths"
    outputs = "values places"

    k: int = arg(REQUIRED, "How many to keep.")

    def check_arguments(self) -> None:
        require(self.k > 0, f"k must be positive, not {self.k}")

    def infer(self, data: Spec, lengths: Spec) -> list[Spec]:
        data.expect(FLOAT32)
        lengths.expect(INT32, rank=1)
        return [Spec([lengths.size, self.k]), Spec([lengths.size, self.k], INT32)]

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.SegmentTopK()

    def flops(self, data: Spec, lengths: Spec) -> int:
        return data.size
