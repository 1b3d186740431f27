"""Reductions over groups of rows: a grid of groupings and reducers, each with or without a lookup first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Cost, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, INDICES

_RESULTS = {
    "Sum": "The sum",
    "WeightedSum": "The sum, each row times its item of `weights`,",
    "Mean": "The mean",
    "WeightedMean": "The mean, each row times its item of `weights`,",
    "Max": "The elementwise maximum",
    "LogSumExp": "The logarithm of the sum of the exponentials",
    "LogMeanExp": "The logarithm of the mean of the exponentials",
}
SUMS = ("Sum", "WeightedSum", "Mean")


class Reduction(Operator):
    """A subclass is one way to group rows; `define` makes its operators."""

    grouping: ClassVar[str]  # the name of the input that groups the rows
    grouping_doc: ClassVar[str]
    data_doc: ClassVar[str] = "`data` [rows, ...] is float32, or float16 for a sum or a mean."
    extra_inputs: ClassVar[tuple[str, ...]] = ()
    engine: ClassVar[type[ragged.Segments]]
    reducer: ClassVar[str]
    # Which inputs these are; 0 where there is none.
    weights: ClassVar[int] = 0
    indices: ClassVar[int] = 0
    outputs = "reduced"

    @classmethod
    def define(cls, name: str, reducer: str, *, sparse: bool, **attributes: object) -> None:
        """Registers a subclass with these class attributes; a `sparse` one looks its rows up by `indices`."""
        weighted = reducer.startswith("Weighted")
        inputs = ["data", *["weights"] * weighted, *["indices"] * sparse, cls.grouping]
        uncounted = {"lengths", "data"} if sparse else {"lengths"}  # the others have an item for each reduced row
        rows = "the rows of `data` that `indices` [n] names" if sparse else "the rows of `data`"
        summary = f"{_RESULTS[reducer]} of each segment of {rows}, as float32 [segments, ...]."
        members = {
            "__doc__": f"{summary}\n\n{attributes.get('data_doc', cls.data_doc)}\n{cls.grouping_doc}",
            "inputs": " ".join([*inputs, *cls.extra_inputs]),
            "reducer": reducer.removeprefix("Weighted"),
            "weights": inputs.index("weights") if weighted else 0,
            "indices": inputs.index("indices") if sparse else 0,
            "ragged": tuple(at for at, each in enumerate(inputs) if each not in uncounted),
            "parameters": (0,) if sparse else (),
        }
        register()(type(name, (cls,), members | attributes))

    def rows(self, data: Spec) -> tuple[str, tuple[int, ...]]:
        """Checks the data, and gives the format and the shape of a row."""
        data.expect(*((FLOAT32, FLOAT16) if self.reducer in SUMS else (FLOAT32,)), min_rank=1)
        return data.dtype.name, data.shape[1:]

    def segment_count(self, groups: Spec, positions: int) -> int | None:
        groups.expect(shape=[positions])
        return None

    def check_weights(self, weights: Spec, positions: int) -> None:
        weights.expect(FLOAT32, shape=[positions])

    def infer(self, *inputs: Spec) -> Spec:
        _, row = self.rows(inputs[0])
        if self.indices:
            inputs[self.indices].expect(*INDICES, rank=1)
        positions = inputs[self.indices].shape[0]
        if self.weights:
            self.check_weights(inputs[self.weights], positions)
        inputs[-1].expect(*INDICES, rank=1)
        return Spec([self.segment_count(inputs[-1], positions), *row])

    def plan(self, data: Spec) -> tuple[str, str, int, int, int]:
        row_format, row = self.rows(data)
        return self.reducer, row_format, math.prod(row), self.weights, self.indices

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.engine(*self.plan(inputs[0]))

    def flops(self, *inputs: Spec) -> int:
        return inputs[self.indices].shape[0] * math.prod(self.rows(inputs[0])[1]) * (2 if self.weights else 1)

    def cost(self, inputs: Sequence[Spec]) -> Cost:
        """A lookup reads only the rows that it names."""
        cost, data = super().cost(inputs), inputs[0]
        read = inputs[self.indices].shape[0] * data.size_from(1) * data.dtype.itemsize
        return cost._replace(bytes_read=cost.bytes_read - data.nbytes + read)


class LengthsReduction(Reduction):
    grouping = "lengths"
    grouping_doc = "Segment i is the next `lengths[i]` rows, and all must be used. An empty segment gives zeros."
    engine: ClassVar[type[ragged.Segments]] = ragged.ByLengths

    def segment_count(self, groups: Spec, positions: int) -> int | None:
        return groups.size


class SortedReduction(Reduction):
    grouping = "segment_ids"
    grouping_doc = "`segment_ids` gives each row's segment; they start at 0 and rise without gaps."
    engine = ragged.BySortedIds


class UnsortedReduction(Reduction):
    grouping = "segment_ids"
    grouping_doc = "`segment_ids` gives each row's segment, in any order. An empty segment gives zeros."

    num_segments: int = arg(-1, "The number of segments; -1 for one more than the largest id.")

    def check_arguments(self) -> None:
        require(self.num_segments >= -1, f"num_segments must be -1 or more, not {self.num_segments}")

    def segment_count(self, groups: Spec, positions: int) -> int | None:
        super().segment_count(groups, positions)
        return None if self.num_segments < 0 else self.num_segments

    def cpu(self, *inputs: Spec) -> Kernel:
        return ragged.ByUnsortedIds(self.num_segments, *self.plan(inputs[0]))


@register()
class SparseLengthsPositionalWeightedSum(LengthsReduction):
    """SparseLengthsWeightedSum, where item j of every segment has the weight `weights[j]`."""

    inputs = "data weights indices lengths"
    engine = ragged.ByLengthsAndPlace
    reducer = "Sum"
    weights, indices = 1, 2
    parameters = (0, 1)

    def check_weights(self, weights: Spec, positions: int) -> None:
        weights.expect(FLOAT32, rank=1)


for _prefix, _base, _reducers in [
    ("Lengths", LengthsReduction, (*SUMS, "Max")),
    ("SortedSegment", SortedReduction, SUMS),
    ("UnsortedSegment", UnsortedReduction, SUMS),
]:
    for _reducer in _reducers:
        _base.define(f"{_prefix}{_reducer}", _reducer, sparse=False)
        _base.define(f"Sparse{_prefix}{_reducer}", _reducer, sparse=True)
for _reducer in ("Sum", "Mean", "Max", "LogSumExp", "LogMeanExp"):
    SortedReduction.define(f"SortedSegmentRange{_reducer}", _reducer, sparse=False)
