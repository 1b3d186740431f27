"""Operators that draw items by weight, or drop ids at random."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64


@register()
class WeightedSample(RandomOperator):
    """Draws an int32 position [N, 1] in each row of `weights` [N, K], with a probability in proportion to its weight.

    `drawn` has the items of `values` [N, K] at those positions. A row of zeros gives position 0, and empty weights
    give empty vectors.
    """

    inputs = "weights values?"
    outputs = "positions drawn?"

    def check_arguments(self) -> None:
        require(self.input_count == self.output_count, "it takes as many outputs as inputs")

    def infer(self, weights: Spec, *values: Spec) -> list[Spec]:
        weights.expect(FLOAT32, rank=2)
        require(weights.shape[1] < 2**31, f"the rows of {weights} are too long for int32 positions")
        for spec in values:
            spec.expect(FLOAT32, shape=weights.shape)
        shape = [weights.shape[0], 1] if weights.size else [0]
        return [Spec(shape, INT32), Spec(shape)]

    def cpu(self, *_: Spec) -> Kernel:
        return features.DrawFromRows(self.stream)

    def flops(self, weights: Spec, *_: Spec) -> int:
        return weights.size


@register()
class WeightedMultiSampling(RandomOperator):
    """Draws int32 positions in a vector of weights, which is given as their running `totals`. The last need not be 1.

    The output has `num_samples` items, or the shape of `like`. Without weights it is an empty vector.
    """

    inputs = "totals like?"
    outputs = "positions"
    num_samples: int | None = arg(None, "How many to draw; 0 by default.")

    def check_arguments(self) -> None:
        require(self.num_samples is None or self.input_count == 1, "give num_samples or a second input, not both")
        require((self.num_samples or 0) >= 0, f"num_samples must be 0 or more, not {self.num_samples}")

    def infer(self, totals: Spec, like: Spec | None = None) -> Spec:
        totals.expect(FLOAT32, rank=1)
        require(totals.size < 2**31, f"{totals} is too long for int32 positions")
        shape = [self.num_samples or 0] if like is None else like.shape
        return Spec(shape if totals.size else [0], INT32)

    def cpu(self, totals: Spec, *_: Spec) -> Kernel:
        """Totals that stay the same are checked once, so that a run takes the time of its draws alone."""
        is_fixed = totals.is_constant and not totals.changing
        rises = is_fixed and totals.derive("rises", lambda values: bool(np.all(values[:-1] <= values[1:])))
        return features.DrawFromTotals(self.stream, not rises)


class IdDropout(RandomOperator):
    inputs = "ids lengths"
    outputs = "new_ids new_lengths"
    by_item: ClassVar[bool]
    ratio: float = arg(0.0, "The probability of a replacement.")
    replacement_value: int = arg(0, "The id that stands in.")

    def check_arguments(self) -> None:
        require(0 <= self.ratio <= 1, f"ratio must be from 0 to 1, not {self.ratio:g}")

    def infer(self, ids: Spec, lengths: Spec) -> tuple[Spec, Spec]:
        ids.expect(INT64, rank=1)
        lengths.expect(*INDICES, rank=1)
        return ids if self.by_item else Spec([None], INT64), lengths

    def cpu(self, *_: Spec) -> Kernel:
        return features.DropIds(self.stream, self.ratio, self.replacement_value, self.by_item)


@register()
class SparseDropoutWithReplacement(IdDropout):
    """Replaces whole lists of int64 ids at random, empty ones too, each by a list of just `replacement_value`."""

    by_item = False


@register()
class SparseItemwiseDropoutWithReplacement(IdDropout):
    """Replaces single int64 ids at random by `replacement_value`. The lengths stay as they are."""

    by_item = True
