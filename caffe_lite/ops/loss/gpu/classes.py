"""The classifiers' losses with their gradients, and Accuracy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, integers, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.backward import reduction
from caffe_lite.ops.math.gpu.engines import launch_lines, launch_reduction, reduce, split_axes
from caffe_lite.ops.math.gpu.reductions import over_axes
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.tensor.gpu.moves import fill

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.loss.backward.softmax import SoftmaxAndLossGradient
    from caffe_lite.ops.loss.metrics import Accuracy
    from caffe_lite.ops.loss.softmax import SoftmaxAndLoss


def _labels(plan: Launches, labels: Spec, weights: Spec | None = None, skips: bool = False) -> Struct:
    check = plan.check(labels, "label {} is out of range for {} classes")
    return integers(labels), labels if labels.dtype == FLOAT32 else None, weights, skips, check


def _weighted_mean(
    op: Any, plan: Launches, x: Spec, y: Spec, losses: Spec | None, dloss: Spec | None, labels: Struct
) -> None:
    outer, _, inner = op.layout(x)
    divisor = outer if getattr(op, "average_by_batch_size", False) else 0
    arguments = y, losses, dloss, labels, np.float64(op.scale), divisor
    launch_reduction(plan, "loss", "weighted_mean", split_axes([outer * inner], [0]), *arguments)


@on_gpu("SoftmaxWithLoss", "SpatialSoftmaxWithLoss")
def softmax_loss(op: SoftmaxAndLoss, plan: Launches, x: Spec, given: Spec, weights: Spec | None = None) -> None:
    outer, classes, inner = layout = op.layout(x)
    plan.require(classes or not outer * inner, "logits without classes")  # empty labels would look absent
    labels, losses = _labels(plan, given, weights, op.type.startswith("Spatial")), Spec([outer, inner])
    checks = (
        plan.check(given, "the probability of class {} in row {} is negative"),
        plan.check(given, "the probabilities in row {} do not sum to 1"),
    )
    launch_lines(plan, "loss", "softmax_losses", layout, plan.outputs[0], losses, x, labels, *checks)
    _weighted_mean(op, plan, x, plan.outputs[1], losses, None, labels)


@on_gpu("SoftmaxWithLossGradient", "SpatialSoftmaxWithLossGradient")
def softmax_loss_gradient(op: SoftmaxAndLossGradient, plan: Launches, x: Spec, given: Spec, *others: Spec) -> None:
    *weights, softmax, dloss = others
    if x.size == 0:
        return
    labels, factor = _labels(plan, given, optional(weights, 0), op.type.startswith("Spatial")), Spec([1])
    _weighted_mean(op, plan, x, factor, None, dloss, labels)
    launch_lines(plan, "loss", "softmax_loss_gradient", op.layout(x), plan.outputs[0], softmax, factor, labels)


@on_gpu("LabelCrossEntropy")
def label_cross_entropy(op: Operator, plan: Launches, x: Spec, labels: Spec) -> None:
    arguments = x.size // max(labels.size, 1), plan.outputs[0], x, _labels(plan, labels)
    launch_each(plan, "loss", "label_cross_entropy", labels.size, *arguments)


@on_gpu("LabelCrossEntropyGradient")
def label_cross_entropy_gradient(op: Operator, plan: Launches, x: Spec, labels: Spec, dy: Spec) -> None:
    layout = labels.size, x.size // max(labels.size, 1), 1
    launch_lines(plan, "loss", "label_cross_entropy_gradient", layout, plan.outputs[0], x, dy, _labels(plan, labels))


on_gpu("AveragedLoss")(over_axes)
on_gpu("AveragedLossGradient")(reduction)


@on_gpu("Accuracy")
def accuracy(op: Accuracy, plan: Launches, scores: Spec, labels: Spec) -> None:
    rows, classes = scores.shape
    if rows == 0:
        fill(plan, plan.outputs[0], np.array(math.nan, FLOAT32))
        return
    hits = Spec([rows])
    launch_lines(plan, "loss", "hits", (rows, classes, 1), hits, scores, _labels(plan, labels), op.top_k)
    reduce(plan, "sum", hits, [0], plan.outputs[0], mean=True)
