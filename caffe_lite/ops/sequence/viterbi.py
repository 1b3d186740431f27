"""The best path through a chain of classes, as `crf` decodes it."""

from __future__ import annotations

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32


def _check(scores: Spec) -> None:
    scores.expect(FLOAT32, rank=2)
    require(0 < scores.shape[1] <= 2**24, f"{scores} must have between 1 and 2^24 classes")


@register()
class ViterbiPath(Operator):
    """The int32 class for each step of `scores` [T, classes] that gives the greatest total.

    That adds up the chosen classes' scores, and `transitions[a, b]` wherever class b follows class a. Ties go to the
    first class, from the last step backwards.
    """

    inputs = "scores transitions"
    outputs = "path"

    def infer(self, scores: Spec, transitions: Spec) -> Spec:
        _check(scores)
        transitions.expect(FLOAT32, shape=[scores.shape[1]] * 2)
        return Spec(scores.shape[:1], INT32)

    def cpu(self, *inputs: Spec) -> Kernel:
        return sequence.Viterbi()

    def flops(self, scores: Spec, transitions: Spec) -> int:
        return 2 * scores.shape[0] * transitions.size


@register()
class SwapBestPath(Operator):
    """In each row of `scores` [T, classes], the first greatest changes places with that of the class in `path`."""

    inputs = "scores path"
    outputs = "new_scores"
    updates = {0: 0}

    def infer(self, scores: Spec, path: Spec) -> Spec:
        _check(scores)
        path.expect(*INDICES, shape=scores.shape[:1])
        return scores

    def cpu(self, *inputs: Spec) -> Kernel:
        return sequence.SwapBest()
