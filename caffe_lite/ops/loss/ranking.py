"""Losses for learning to rank, over the pairs of items in each session."""

from __future__ import annotations

from caffe_lite._ext.ops import loss as loops
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


def count_sessions(scores: Spec, labels: Spec, lengths: Spec | None) -> int:
    """Checks the inputs of a ranking loss."""
    for spec in (scores, labels):
        spec.expect(FLOAT32, min_rank=1)
        require(spec.size_from(1) == 1, f"{spec} must be a vector or a column")
    require(labels.size == scores.size, f"{labels} must have as many items as {scores}")
    if lengths is None:
        return 1
    lengths.expect(*INDICES, rank=1)
    return lengths.size


@register()
class PairWiseLoss(Operator):
    """For each session, the mean of log(1 + exp(worse score - better score)) over the pairs whose labels differ.

    `scores` and the float32 `labels` are [N] or [N, 1]. Session i is the next `lengths[i]` items; without `lengths`
    there is one. A session without such a pair has a loss of 0.
    """

    inputs = "scores labels lengths?"
    outputs = "loss"

    def infer(self, scores: Spec, labels: Spec, lengths: Spec | None = None) -> Spec:
        return Spec([count_sessions(scores, labels, lengths)])

    def cpu(self, *_: Spec) -> Kernel:
        return loops.PairLoss(2)


@register()
class LambdaRankNdcg(Operator):
    """LambdaRank: for each session, the logistic loss of each pair, times what swapping it would do to the NDCG.

    Session i is the next `lengths[i]` items of the vectors `scores` and `relevances`. An item's gain is 2 ^ relevance,
    and its discount 1 / log2(rank + 1), where a tie goes to the earlier item. A session without relevance gives zeros.

    `loss` counts each pair in both orders. `lambdas`, which serve as the scores' gradient, count it once and take its
    weight as fixed.
    """

    inputs = "scores relevances lengths"
    outputs = "loss lambdas"
    use_ndcg_as_loss: bool = arg(False, "Makes `loss` the ideal DCG less the scores' DCG.")
    use_idcg_normalization: bool = arg(True, "Whether both outputs are divided by the ideal DCG.")
    use_exp_gain: bool = arg(True, "If not, and only with `use_ndcg_as_loss`, the gain is the relevance itself.")

    def infer(self, scores: Spec, relevances: Spec, lengths: Spec) -> tuple[Spec, Spec]:
        return Spec([count_sessions(scores, relevances, lengths)]), scores

    def cpu(self, *_: Spec) -> Kernel:
        exponential = self.use_exp_gain or not self.use_ndcg_as_loss
        return loops.LambdaRank(self.use_ndcg_as_loss, self.use_idcg_normalization, exponential)
