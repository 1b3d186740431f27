"""Losses that are zero past a margin."""

from __future__ import annotations

from caffe_lite._ext.ops.loss import Hinge
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


def check_scores(*inputs: Spec) -> None:
    """The last input holds the labels."""
    *scores, labels = inputs
    for spec in scores:
        spec.expect(FLOAT32)
    labels.expect(*INDICES)
    for spec in inputs:
        require(spec.size == inputs[0].size, f"{spec} must have as many items as {inputs[0]}")


class MarginLoss(Operator):
    """The inputs are scores and then integer labels, all with as many items. The loss has the first one's shape."""

    outputs = "loss"
    in_place = {0: 0}
    margin: float

    def infer(self, *inputs: Spec) -> Spec:
        check_scores(*inputs)
        return inputs[0]

    def cpu(self, *inputs: Spec) -> Kernel:
        return Hinge(self.margin)

    def flops(self, *inputs: Spec) -> int:
        return inputs[0].size


@register()
class MarginRankingCriterion(MarginLoss):
    """max(0, margin - Y * (X1 - X2)) for each item, where Y is 1 if X1 should be the larger and -1 if X2 should."""

    inputs = "X1 X2 Y"
    margin: float = arg(1.0, "The lead at which the loss reaches zero.")


@register()
class CosineEmbeddingCriterion(MarginLoss):
    """For each similarity S: 1 - S where the label Y is 1, and max(0, S - margin) elsewhere."""

    inputs = "S Y"
    margin: float = arg(0.0, "The similarity up to which a dissimilar pair costs nothing.")
