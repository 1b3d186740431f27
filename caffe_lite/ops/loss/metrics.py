"""Measures of a whole batch."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import loss as loops
from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.loss.entropy import check_classes
from caffe_lite.ops.math.reductions import Reduction
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT32, INT64


@register()
class AveragedLoss(Reduction):
    """The mean of all of X, as a scalar; zero if X is empty."""

    dtypes = (FLOAT32,)
    average = True


@register()
class Perplexity(Reduction):
    """exp(-mean(ln X)) as a scalar, where X holds the probabilities that a model gave to the true labels."""

    dtypes = (FLOAT32,)

    def cpu(self, x: Spec) -> Kernel:
        logs, y = Spec([x.size]), Spec(())
        pipeline = Pipeline([x], [y])
        pipeline.add(Map("log"), [x], [logs])
        pipeline.add(reduce("sum", logs, [0], mean=True, scale=-1), [logs], [y])
        pipeline.add(Map("exp"), [y], [y])
        return pipeline.kernel()


class Ranking(Operator):
    """The base of the measures of where the true label's score ranks."""

    inputs = "scores labels"

    def check(self, scores: Spec, labels: Spec) -> None:
        scores.expect(FLOAT32, rank=2)
        check_classes(scores, labels)

    def flops(self, scores: Spec, labels: Spec) -> int:
        return scores.size


@register()
class Accuracy(Ranking):
    """scores [N, D], labels [N] -> a scalar: the share of rows whose label is among the `top_k` best scores.

    A tie goes to the earlier class, and a label whose score is NaN is a miss. With no rows the result is NaN.
    """

    outputs = "accuracy"
    top_k: int = arg(1, "How many of the best scores count as a hit.")

    def infer(self, scores: Spec, labels: Spec) -> Spec:
        self.check(scores, labels)
        return Spec(())

    def cpu(self, scores: Spec, labels: Spec) -> Kernel:
        return loops.Accuracy(self.top_k)


@register()
class MultiClassAccuracy(Ranking):
    """scores [N, D], labels [N] -> accuracies [D], int32 amounts [D].

    For each class: the share of its rows in which it has the best score (0 if it has no rows), and their number.
    """

    outputs = "accuracies amounts"

    def infer(self, scores: Spec, labels: Spec) -> tuple[Spec, Spec]:
        self.check(scores, labels)
        return Spec(scores.shape[1:]), Spec(scores.shape[1:], INT32)

    def cpu(self, scores: Spec, labels: Spec) -> Kernel:
        return loops.ClassAccuracy()


@register()
class APMeter(Operator):
    """scores [N, D], labels [N, D] of 0 or 1 -> each class's average precision [D] over the operator's latest rows.

    A tie goes to the earlier row. A class without a label of 1 gives 0.
    """

    inputs = "scores labels"
    outputs = "precisions"
    buffer_size: int = arg(1000, "How many rows it keeps, from this run and those before.")
    _meter: tuple[int, Kernel] | None = None  # with its number of classes

    def check_arguments(self) -> None:
        require(0 < self.buffer_size < 2**31, f"buffer_size must be positive and fit int32, not {self.buffer_size}")

    def infer(self, scores: Spec, labels: Spec) -> Spec:
        scores.expect(FLOAT32, rank=2)
        labels.expect(*INDICES, shape=scores.shape)
        return Spec(scores.shape[1:])

    def cpu(self, scores: Spec, labels: Spec) -> Kernel:
        if self._meter is None:
            rankings = np.zeros((int(scores.shape[1]), self.buffer_size, 2), INT64)
            self._meter = len(rankings), loops.AveragePrecision(rankings)
        classes, kernel = self._meter
        require(scores.shape[1] == classes, f"{scores} must have {classes} classes, as in the runs before")
        return kernel

    @property
    def is_pure(self) -> bool:
        return False
