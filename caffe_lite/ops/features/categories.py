"""Operators that sort values into categories."""

from __future__ import annotations

import itertools
import math

from caffe_lite._ext.ops import features
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64


@register()
class StumpFunc(Operator):
    """`low_value` where X is at most the threshold, and `high_value` elsewhere."""

    in_place = {0: 0}
    threshold: float = arg(0.0, "The greatest value that is low.")
    low_value: float = arg(0.0, "The result up to the threshold.")
    high_value: float = arg(0.0, "The result above it, and for NaN.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return features.Stump(self.threshold, self.low_value, self.high_value)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class StumpFuncIndex(Operator):
    """The flat int64 positions at which X is at most the threshold, and the others."""

    outputs = "low high"
    threshold: float = arg(0.0, "The greatest value that is low.")

    def infer(self, x: Spec) -> list[Spec]:
        x.expect(FLOAT32)
        return [Spec([None], INT64)] * 2

    def cpu(self, x: Spec) -> Kernel:
        return features.PositionsByKey(self.threshold)


@register()
class KeySplit(Operator):
    """Output k has the flat int32 positions at which `keys` is k."""

    inputs = "keys"
    outputs = "positions+"
    categorical_limit: int = arg(REQUIRED, "The keys are below this, and there are as many outputs.")

    def check_arguments(self) -> None:
        limit = self.categorical_limit
        require(limit == self.output_count, f"categorical_limit is {limit}, but it has {self.output_count} outputs")

    def infer(self, keys: Spec) -> list[Spec]:
        keys.expect(*INDICES)
        require(keys.size < 2**31, f"{keys} is too large for int32 positions")
        return [Spec([None], INT32)] * self.output_count

    def cpu(self, keys: Spec) -> Kernel:
        return features.PositionsByKey()


@register()
class NGramFromCategorical(Operator):
    """One int64 id for each row of X [N, D], from the categories in some of its columns.

    A value's category is the place of its integer part in its column's vocabulary, or 0 if it is not there. The
    categories are the id's digits, the first column's lowest.
    """

    outputs = "ids"
    col_ids: tuple[int, ...] = arg(REQUIRED, "The columns.")
    categorical_limits: tuple[int, ...] = arg(REQUIRED, "The size of each one's vocabulary.")
    vals: tuple[int, ...] = arg(REQUIRED, "The vocabularies, end to end.")

    def check_arguments(self) -> None:
        limits = self.categorical_limits
        require(len(limits) == len(self.col_ids) > 0, "col_ids and categorical_limits need an item for each column")
        require(
            min(limits) > 0 and sum(limits) == len(self.vals), "categorical_limits must be the lengths of vals' runs"
        )
        require(sum(map(math.log2, limits)) < 63, "the ids would be too large for int64")
        require(all(-(2**31) <= value < 2**31 for value in self.vals), "vals must fit int32")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, min_rank=1)
        require(min(self.col_ids) >= 0 and max(self.col_ids) < x.size_from(1), f"col_ids are out of range for {x}")
        return Spec(x.shape[:1], INT64)

    def cpu(self, x: Spec) -> Kernel:
        keys, unit, values = [], 1, iter(self.vals)
        terms: list[int] = []
        for column, limit in enumerate(self.categorical_limits):
            keys += [(column << 32) + value for value in itertools.islice(values, limit)]
            terms += range(0, limit * unit, unit)
            unit *= limit
        return features.CrossCategories(keys, terms, self.col_ids)
