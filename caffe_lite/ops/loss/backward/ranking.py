"""The gradients of the ranking losses."""

from __future__ import annotations

from caffe_lite._ext.ops import loss as loops
from caffe_lite.ops import Kernel, Operator, Spec
from caffe_lite.ops.loss.ranking import count_sessions
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("PairWiseLoss")
class PairWiseLossGradient(Operator):
    """The gradient of PairWiseLoss."""

    inputs = "scores labels dloss lengths?"
    outputs = "dscores"

    def infer(self, scores: Spec, labels: Spec, dloss: Spec, lengths: Spec | None = None) -> Spec:
        dloss.expect(FLOAT32, shape=[count_sessions(scores, labels, lengths)])
        return scores

    def cpu(self, *_: Spec) -> Kernel:
        return loops.PairLossGradient(3)


@gradient_of("LambdaRankNdcg")
class LambdaRankNdcgGradient(Operator):
    """Each of the lambdas times its session's item of `dloss`."""

    inputs = "scores lengths lambdas dloss"
    outputs = "dscores"

    def infer(self, scores: Spec, lengths: Spec, lambdas: Spec, dloss: Spec) -> Spec:
        dloss.expect(FLOAT32, shape=[count_sessions(scores, lambdas, lengths)])
        return scores

    def cpu(self, *_: Spec) -> Kernel:
        return loops.ScaleSessions()

    def flops(self, scores: Spec, *_: Spec) -> int:
        return scores.size
