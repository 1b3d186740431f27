"""Decoders for connectionist temporal classification."""

from __future__ import annotations

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32


def _check(scores: Spec, lengths: Spec | None) -> None:
    scores.expect(FLOAT32, rank=3)
    require(0 < scores.shape[2] <= 2**24, f"{scores} must have between 1 and 2^24 classes")
    require(scores.shape[0] < 2**31, f"{scores} has too many time steps for int32 lengths")
    if lengths:
        lengths.expect(*INDICES)
        require(lengths.size == scores.shape[1], f"{lengths} must have an item for each example of {scores}")


@register()
class CTCGreedyDecoder(Operator):
    """Takes the best class at each step of `scores` [T, N, classes], and drops the blanks, which are class 0.

    Example n has `lengths[n]` steps, by default all, and gets the next `label_counts[n]` of the int32 `labels`.
    Of tied classes the first wins.
    """

    inputs = "scores lengths?"
    outputs = "label_counts labels"
    merge_repeated: bool = arg(True, "Whether a run of one class counts once. A blank always ends a run.")

    def infer(self, scores: Spec, lengths: Spec | None = None) -> list[Spec]:
        _check(scores, lengths)
        return [Spec(scores.shape[1:2], INT32), Spec([None], INT32)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return sequence.GreedyDecoder(self.merge_repeated)

    def flops(self, scores: Spec, lengths: Spec | None = None) -> int:
        return scores.size


@register()
class CTCBeamSearchDecoder(Operator):
    """The likeliest label sequences for `probabilities` [T, N, classes], by prefix beam search; class 0 is the blank.

    Example n has `lengths[n]` steps, by default all. `label_counts` and `likelihoods` have `num_candidates` items for
    each example, best first, and the counts divide the int32 `labels`. Candidates that don't exist are empty and have
    likelihood 0. Of tied sequences the first in dictionary order wins.
    """

    inputs = "probabilities lengths?"
    outputs = "label_counts labels likelihoods?"
    beam_width: int = arg(10, "How many prefixes are carried to the next step.")
    prune_threshold: float = arg(0.001, "Only classes above this probability are tried, unless there are none.")
    num_candidates: int = arg(1, "How many sequences each example gets.")

    def check_arguments(self) -> None:
        require(self.beam_width > 0 and self.num_candidates > 0, "beam_width and num_candidates must be positive")

    def _width(self, probabilities: Spec) -> int:
        """No beam holds more prefixes than there are paths."""
        steps, _, classes = probabilities.shape
        paths = 1
        for step in range(64):
            if paths >= self.beam_width or step >= steps:
                break
            paths *= int(classes)
        return min(self.beam_width, paths)

    def infer(self, probabilities: Spec, lengths: Spec | None = None) -> list[Spec]:
        _check(probabilities, lengths)
        steps, batch, classes = probabilities.shape
        require(self._width(probabilities) * (steps + 1) * classes < 2**52, "beam_width is too large")
        results = [batch * self.num_candidates]
        return [Spec(results, INT32), Spec([None], INT32), Spec(results)]

    def cpu(self, probabilities: Spec, lengths: Spec | None = None) -> Kernel:
        return sequence.BeamDecoder(self._width(probabilities), self.prune_threshold, self.num_candidates)

    def flops(self, probabilities: Spec, lengths: Spec | None = None) -> int:
        return 2 * probabilities.size * self._width(probabilities)
