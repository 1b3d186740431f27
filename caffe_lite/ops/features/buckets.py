"""Operators that sort values into buckets."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.features.columns import expect_column_lengths, from_tables, require_sorted, split_by
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64, REALS, Array


def _buckets(width: int, boundaries: Array, lengths: Array, columns: Array) -> Kernel:
    for column in columns:
        require(0 <= column < width, f"index {column} is out of range for {width} columns")
    # The first boundary that reaches a value is also the first of the running maxima, which are sorted.
    runs = split_by(lengths, np.fmax(boundaries, -np.inf), "boundaries")
    bounds = np.concatenate([[], *map(np.maximum.accumulate, runs)])
    return features.Buckets(width, columns, lengths, bounds, nan_is_last=True)


def _one_hot_buckets(width: int, boundaries: Array, lengths: Array) -> Kernel:
    require_sorted(split_by(lengths, boundaries.ravel(), "boundaries"), "each column's boundaries")
    return features.BucketsOneHot(width, range(width), lengths.ravel(), boundaries.ravel())


@register()
class Bucketize(Operator):
    """The int32 bucket of each value: the number of boundaries that are below it, which for NaN is 0."""

    boundaries: tuple[float, ...] = arg((), "In ascending order.")

    def check_arguments(self) -> None:
        require_sorted([np.array(self.boundaries)], "boundaries")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return Spec(x.shape, INT32)

    def cpu(self, x: Spec) -> Kernel:
        return features.Buckets(1, [0], [len(self.boundaries)], self.boundaries, nan_is_last=False)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class BatchBucketize(Operator):
    """Buckets for the columns of `data` [N, D] that `indices` [K] names, as int32 [N, K].

    Column `indices[k]` has the next `lengths[k]` boundaries. A value's bucket is the place of the first of them that
    is at least the value, or their number if none is.
    """

    inputs = "data indices boundaries lengths"
    outputs = "buckets"

    def infer(self, data: Spec, indices: Spec, boundaries: Spec, lengths: Spec) -> Spec:
        data.expect(FLOAT32, rank=2)
        indices.expect(*INDICES, rank=1)
        require(boundaries.dtype not in INDICES, f"{boundaries} must be float32: boundaries come before lengths")
        boundaries.expect(FLOAT32, rank=1)
        lengths.expect(*INDICES, shape=indices.shape)
        return Spec([data.shape[0], indices.size], INT32)

    def cpu(self, data: Spec, indices: Spec, boundaries: Spec, lengths: Spec) -> Kernel:
        return from_tables(_buckets, data.shape[1], boundaries, lengths, indices)

    def flops(self, data: Spec, indices: Spec, *others: Spec) -> int:
        return data.shape[0] * indices.size


@register()
class BatchBucketOneHot(Operator):
    """One-hot codes of the buckets of `data` [N, D], side by side: float32 [N, D + the number of boundaries].

    Column d has the next `lengths[d]` ascending boundaries, and one bucket more. A bucket includes its upper boundary;
    a value that equals several boundaries takes the middle one of their buckets.
    """

    inputs = "data lengths boundaries"
    outputs = "one_hot"

    def infer(self, data: Spec, lengths: Spec, boundaries: Spec) -> Spec:
        data.expect(FLOAT32, min_rank=1)
        expect_column_lengths(lengths, data)
        boundaries.expect(FLOAT32)
        return Spec([data.shape[0], boundaries.size + lengths.size])

    def cpu(self, data: Spec, lengths: Spec, boundaries: Spec) -> Kernel:
        return from_tables(_one_hot_buckets, lengths.size, boundaries, lengths)

    def flops(self, data: Spec, *others: Spec) -> int:
        return data.size


@register()
class Histogram(Operator):
    """The int64 counts of the values, from all inputs, in each [edge, next edge). Other values are not counted."""

    inputs = "X+"
    outputs = "counts"
    bin_edges: tuple[float, ...] = arg((), "At least two, each above the one before.")

    def check_arguments(self) -> None:
        edges = self.bin_edges
        rising = len(edges) > 1 and all(edges[at - 1] < edges[at] for at in range(1, len(edges)))
        require(rising, "bin_edges must be at least two values, each above the one before")

    def infer(self, *inputs: Spec) -> Spec:
        for x in inputs:
            x.expect(*REALS)
        return Spec([len(self.bin_edges) - 1], INT64)

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.Histogram(self.bin_edges)

    def flops(self, *inputs: Spec) -> int:
        return sum(x.size for x in inputs)


@register()
class AccumulateHistogram(Operator):
    """The int64 counts of the values in even buckets, for this run and summed over all of the operator's runs.

    Both have `num_buckets + 2` items: first the values below `lower_bound`, and last those from `upper_bound` up.
    NaN is not counted.
    """

    outputs = "counts totals"
    lower_bound: float = arg(0.0, "Where the first bucket starts.")
    upper_bound: float = arg(1.0, "Where the last bucket ends.")
    num_buckets: int = arg(1, "The number of buckets between the two.")

    def check_arguments(self) -> None:
        require(0 < self.num_buckets < 2**31, "num_buckets must be positive, and fit in int32")
        require(self.lower_bound < self.upper_bound, "lower_bound must be below upper_bound")

    @cached_property
    def totals(self) -> Array:
        return np.zeros(self.num_buckets + 2, INT64)

    def infer(self, x: Spec) -> list[Spec]:
        x.expect(FLOAT32)
        return [Spec([self.num_buckets + 2], INT64)] * 2

    def cpu(self, x: Spec) -> Kernel:
        return features.EvenHistogram(self.lower_bound, self.upper_bound, self.totals)

    def flops(self, x: Spec) -> int:
        return x.size

    @property
    def is_pure(self) -> bool:
        return False
