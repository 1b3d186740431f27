"""The gradients of losses that are zero past a margin."""

from __future__ import annotations

from caffe_lite._ext.ops.loss import HingeGradient
from caffe_lite.ops import Kernel, Operator, Spec, arg, require
from caffe_lite.ops.loss.margins import check_scores
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of


class MarginLossGradient(Operator):
    margin: float

    def infer(self, *inputs: Spec) -> list[Spec]:
        *scores, labels, dloss = inputs
        check_scores(*scores, labels)
        dloss.expect(FLOAT32)
        require(dloss.size == labels.size, f"{dloss} must have as many items as {labels}")
        return scores

    def cpu(self, *inputs: Spec) -> Kernel:
        return HingeGradient(self.margin)

    def flops(self, *inputs: Spec) -> int:
        return inputs[0].size


@gradient_of("MarginRankingCriterion")
class MarginRankingCriterionGradient(MarginLossGradient):
    """The gradients of MarginRankingCriterion."""

    inputs = "X1 X2 Y dloss"
    outputs = "dX1 dX2"
    margin: float = arg(1.0, "As in MarginRankingCriterion.")


@gradient_of("CosineEmbeddingCriterion")
class CosineEmbeddingCriterionGradient(MarginLossGradient):
    """The gradient of CosineEmbeddingCriterion."""

    inputs = "S Y dloss"
    outputs = "dS"
    margin: float = arg(0.0, "As in CosineEmbeddingCriterion.")
