"""The losses that detectors train with."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.softmax import add_softmax
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


def check_scalar(spec: Spec) -> None:
    spec.expect(FLOAT32)
    require(spec.size == 1, f"{spec} must have one item")


def class_groups(x: Spec, classes: int) -> tuple[int, int, int]:
    """Checks scores [N, anchors * classes, H, W], and gives them as [N * anchors, classes, H * W]."""
    x.expect(FLOAT32, rank=4)
    require(x.shape[1] % classes == 0, f"the channels of {x} must be whole groups of {classes} classes")
    return x.shape[0] * (x.shape[1] // classes), classes, x.size_from(2)


def check_classes(classes: int) -> None:
    require(0 < classes < 2**24, f"num_classes must be positive and below 2^24, but is {classes}")


class SummedLoss(Operator):
    """A scalar loss of the first input. A gradient operator is a subclass, and shares the checks and the loop."""

    outputs = "loss"
    backward: ClassVar[bool] = False
    scale: float = arg(1.0, "What the loss is multiplied by; not negative.")

    def check_arguments(self) -> None:
        require(self.scale >= 0, f"scale must not be negative, but is {self.scale:g}")

    def check(self, *inputs: Spec) -> None:
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> list[Spec]:
        self.check(*inputs)
        return [Spec(())]

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size


class HuberLoss(SummedLoss):
    beta: float = arg(1.0, "The size of error at which the loss turns from a parabola into a line.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.beta > 0, f"beta must be positive, but is {self.beta:g}")


@register()
class SmoothL1Loss(HuberLoss):
    """`scale` / N times the sum of `outside * huber(inside * (X - targets))`, for four tensors of one shape [N, ...].

    huber(e) is e² / (2 `beta`) where |e| is below `beta`, and |e| - `beta` / 2 elsewhere.
    """

    inputs = "X targets inside outside"

    def check(self, *inputs: Spec) -> None:
        x = inputs[0]
        for spec in inputs:
            spec.expect(FLOAT32, min_rank=1)
            require((spec.shape[0], spec.size) == (x.shape[0], x.size), f"{spec} must have the shape of {x}")

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.SmoothL1(self.scale, self.backward, self.beta)


@register()
class SelectSmoothL1Loss(HuberLoss):
    """SmoothL1Loss's huber, summed over M boxes in `X` [N, C, H, W], times `scale` / max(`normalizer`, 1).

    A row (n, c, y, x) of the float32 `locations` [M, 4] compares `X[n, c:c + 4, y, x]` with that row of `targets`.
    """

    inputs = "X targets locations normalizer"

    def check(self, *inputs: Spec) -> None:
        x, targets, locations, normalizer = inputs
        x.expect(FLOAT32, rank=4)
        targets.expect(FLOAT32, shape=(*targets.shape[:1], 4), rank=2)
        locations.expect(FLOAT32, shape=targets.shape)
        check_scalar(normalizer)

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.SelectedSmoothL1(self.scale, self.backward, self.beta)

    def flops(self, x: Spec, *others: Spec) -> int:
        return others[0].size


@register()
class SigmoidCrossEntropyLoss(SummedLoss):
    """`scale` times the mean cross entropy of sigmoid(`logits`) with as many integer `targets`.

    A target is 0 or 1, or -1 to leave its logit out.
    """

    inputs = "logits targets"
    normalize: bool = arg(True, "Take the mean over the targets that count, or else the sum.")

    def check(self, *inputs: Spec) -> None:
        logits, targets = inputs
        logits.expect(FLOAT32)
        targets.expect(*INDICES)
        require(targets.size == logits.size, f"{targets} must have one item for each of {logits}")

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.SigmoidEntropy(self.scale, self.backward, self.normalize)


class FocalLoss(SummedLoss):
    inputs = "logits labels normalizer"
    num_classes: int
    alpha: float = arg(0.25, "The weight of objects; the background's is 1 - alpha.")
    gamma: float = arg(1.0, "How much less the easy examples count; not negative.")

    def check_arguments(self) -> None:
        super().check_arguments()
        check_classes(self.num_classes)
        require(self.gamma >= 0, f"gamma must not be negative, but is {self.gamma:g}")

    def check(self, *inputs: Spec) -> None:
        logits, labels, normalizer = inputs
        classes = class_groups(logits, self.num_classes)[1]
        images, channels, height, width = logits.shape
        labels.expect(*INDICES, shape=(images, channels // classes, height, width))
        check_scalar(normalizer)

    def loop(self, kind: type[detection.SigmoidFocal]) -> Kernel:
        return kind(self.scale, self.backward, self.num_classes, self.alpha, self.gamma)


@register()
class SigmoidFocalLoss(FocalLoss):
    """RetinaNet's loss of `logits` [N, A * classes, H, W], given `labels` [N, A, H, W] for its A anchors.

    A label is a class from 1 on, 0 for the background, or -1 to leave the anchor out. With p the probability that a
    logit's sigmoid gives the right answer, the loss is the weighted sum of -(1 - p)^`gamma` ln p, times `scale` /
    max(`normalizer`, 1).
    """

    num_classes: int = arg(80, "The logits of each anchor; the background has none.")

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.loop(detection.SigmoidFocal)


@register()
class SoftmaxFocalLoss(FocalLoss):
    """As SigmoidFocalLoss, where p is the label's share of the softmax over its anchor's classes.

    `softmax` is GroupSpatialSoftmax's result. In the logarithm, p counts as at least 1.2e-38.
    """

    outputs = "loss softmax"
    num_classes: int = arg(81, "The logits of each anchor; the first is the background's.")

    def infer(self, *inputs: Spec) -> list[Spec]:
        self.check(*inputs)
        return [Spec(()), inputs[0]]

    def cpu(self, *inputs: Spec) -> Kernel:
        loss, softmax = Spec(()), Spec(class_groups(inputs[0], self.num_classes))
        pipeline = Pipeline(inputs, [loss, softmax])
        add_softmax(pipeline, inputs[0], softmax)
        pipeline.add(self.loop(detection.SoftmaxFocal), [*inputs, softmax], [loss])
        return pipeline.kernel()


@register()
class GroupSpatialSoftmax(Operator):
    """The softmax of `X` [N, A * classes, H, W] over each of a pixel's A runs of channels."""

    num_classes: int = arg(81, "The channels in a run.")

    def check_arguments(self) -> None:
        check_classes(self.num_classes)

    def infer(self, x: Spec, *_: Spec) -> Spec:
        class_groups(x, self.num_classes)
        return x

    def cpu(self, x: Spec, *_: Spec) -> Kernel:
        y = Spec(class_groups(x, self.num_classes))
        pipeline = Pipeline([x], [y])
        add_softmax(pipeline, x, y)
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size
