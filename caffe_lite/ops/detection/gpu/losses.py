"""The losses that detectors train with, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.detection import losses
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines, launch_reduction, split_axes

_SOURCE = "detection_losses"


def _launch(
    op: losses.SummedLoss, plan: Launches, kernel: str, count: int, terms: Struct, normalizer: Spec | int
) -> None:
    """Sums `count` terms, or writes as many slopes."""
    divided_by = (normalizer, 0) if isinstance(normalizer, Spec) else (None, normalizer)
    arguments = plan.outputs[0], terms, (np.float64(op.scale), *divided_by)
    if op.backward:
        launch_each(plan, _SOURCE, f"{kernel}_gradient", count, *arguments, plan.inputs[-1])
    elif count:
        launch_reduction(plan, _SOURCE, kernel, split_axes([count], [0]), *arguments)
    else:
        plan.zero(plan.outputs[0])


def _focus(
    plan: Launches, scores: Spec, labels: Spec, layout: Sequence[int], highest: int, *weights_and_gamma: float
) -> Struct:
    check = plan.check(labels, "label {} is not between -1 and {}")
    return ((scores, integers(labels), *map(divisor, layout[1:]), highest, *weights_and_gamma, check),)


@on_gpu("SmoothL1Loss", "SmoothL1LossGradient")
def smooth_l1(op: losses.SmoothL1Loss, plan: Launches, x: Spec, *others: Spec) -> None:
    _launch(op, plan, "smooth_l1", x.size, (x, *others[:3], op.beta), x.shape[0])


@on_gpu("SelectSmoothL1Loss", "SelectSmoothL1LossGradient")
def selected_smooth_l1(op: losses.SelectSmoothL1Loss, plan: Launches, x: Spec, *others: Spec) -> None:
    targets, locations, normalizer = others[:3]
    check = plan.check(locations, "location {} is outside the predictions")
    if op.backward:
        plan.zero(plan.outputs[0])
    terms = x, targets, locations, np.array(x.shape, np.int64), op.beta, check
    _launch(op, plan, "selected_smooth_l1", targets.size, terms, normalizer)


@on_gpu("SigmoidCrossEntropyLoss", "SigmoidCrossEntropyLossGradient")
def sigmoid_entropy(op: losses.SigmoidCrossEntropyLoss, plan: Launches, x: Spec, targets: Spec, *_: Spec) -> None:
    normalizer: Spec | int = 1
    if op.normalize and x.size:
        normalizer = Spec([1])
        launch_reduction(plan, _SOURCE, "count_labelled", split_axes([x.size], [0]), normalizer, integers(targets))
    _launch(op, plan, "sigmoid_focal", x.size, _focus(plan, x, targets, (1, 1, x.size), 1, 1.0, 1.0, 0.0), normalizer)


@on_gpu("SigmoidFocalLoss", "SigmoidFocalLossGradient")
def sigmoid_focal(op: losses.FocalLoss, plan: Launches, x: Spec, labels: Spec, normalizer: Spec, *_: Spec) -> None:
    layout = losses.class_groups(x, op.num_classes)
    terms = _focus(plan, x, labels, layout, op.num_classes, op.alpha, 1 - op.alpha, op.gamma)
    _launch(op, plan, "sigmoid_focal", x.size, terms, normalizer)


@on_gpu("SoftmaxFocalLoss", "SoftmaxFocalLossGradient")
def softmax_focal(op: losses.FocalLoss, plan: Launches, x: Spec, labels: Spec, normalizer: Spec, *rest: Spec) -> None:
    layout, softmax = losses.class_groups(x, op.num_classes), rest[0] if op.backward else plan.outputs[1]
    if not op.backward:
        launch_lines(plan, "nn_vectors", "softmax", layout, softmax, x)
    terms = _focus(plan, softmax, labels, layout, op.num_classes - 1, op.alpha, 1 - op.alpha, op.gamma)
    _launch(op, plan, "softmax_focal", x.size if op.backward else labels.size, terms, normalizer)


@on_gpu("GroupSpatialSoftmax", "GroupSpatialSoftmaxGradient")
def group_softmax(op: losses.GroupSpatialSoftmax, plan: Launches, x: Spec, *dy: Spec) -> None:
    kernel = "softmax_gradient" if dy else "softmax"
    launch_lines(plan, "nn_vectors", kernel, losses.class_groups(x, op.num_classes), plan.outputs[0], x, *dy)
