"""The gradients of detectors' losses. Targets, labels, weights and normalizers get none."""

from __future__ import annotations

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Pipeline, Spec, register
from caffe_lite.ops.detection import losses
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.reduction import reduce, reduced
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


class SummedLossGradient(losses.SummedLoss):
    backward = True

    def infer(self, *inputs: Spec) -> list[Spec]:
        *forward, dloss = inputs
        self.check(*forward)
        losses.check_scalar(dloss)
        return [forward[0]]


@gradient_of("SmoothL1Loss")
class SmoothL1LossGradient(SummedLossGradient, losses.SmoothL1Loss):
    """The gradient of SmoothL1Loss."""

    inputs = "X targets inside outside dloss"
    outputs = "dX"


@gradient_of("SelectSmoothL1Loss")
class SelectSmoothL1LossGradient(SummedLossGradient, losses.SelectSmoothL1Loss):
    """The gradient of SelectSmoothL1Loss. A location that is listed twice gets the sum."""

    inputs = "X targets locations normalizer dloss"
    outputs = "dX"


@gradient_of("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLossGradient(SummedLossGradient, losses.SigmoidCrossEntropyLoss):
    """The gradient of SigmoidCrossEntropyLoss."""

    inputs = "logits targets dloss"
    outputs = "dlogits"


@gradient_of("SigmoidFocalLoss")
class SigmoidFocalLossGradient(SummedLossGradient, losses.SigmoidFocalLoss):
    """The gradient of SigmoidFocalLoss."""

    inputs = "logits labels normalizer dloss"
    outputs = "dlogits"


@register()
class SoftmaxFocalLossGradient(SummedLossGradient, losses.SoftmaxFocalLoss):
    """The gradient of SoftmaxFocalLoss's loss."""

    inputs = "logits labels normalizer softmax dloss"
    outputs = "dlogits"

    def check(self, *inputs: Spec) -> None:
        *forward, softmax = inputs
        super().check(*forward)
        softmax.expect(FLOAT32, shape=forward[0].shape)

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.loop(detection.SoftmaxFocal)


@gradient_rule("SoftmaxFocalLoss")
def _softmax_focal_loss(g: Backward) -> None:
    """Either output may have a gradient, or both."""
    through_loss, through_softmax = (gradient is not None for gradient in g.output_gradients)
    if through_loss:
        g.add("SoftmaxFocalLossGradient", [*g.x, g.y[1], g.dy()], [g.dx()], inherit=True)
    if through_softmax:
        part = f"{g.dx()}_of_softmax" if through_loss else g.dx()
        g.add("GroupSpatialSoftmaxGradient", [g.y[1], g.dy(1)], [part], num_classes=g.forward.num_classes)
        if through_loss:
            g.add("Add", [g.dx(), part], [g.dx()])


@gradient_of("GroupSpatialSoftmax")
class GroupSpatialSoftmaxGradient(losses.GroupSpatialSoftmax):
    """The gradient of GroupSpatialSoftmax."""

    inputs = "Y dY"
    outputs = "dX"

    def infer(self, y: Spec, *others: Spec) -> Spec:
        others[0].expect(FLOAT32, shape=y.shape)
        return super().infer(y)

    def cpu(self, y: Spec, *others: Spec) -> Kernel:
        (dy,), dx = others, Spec(losses.class_groups(y, self.num_classes))
        along = reduced(dx, [1])
        pipeline = Pipeline([y, dy], [dx])
        pipeline.add(reduce("product", dx, [1]), [y, dy], [along])
        pipeline.add(broadcast("sub", dx.shape, along.shape), [dy, along], [dx])
        pipeline.add(broadcast("mul", dx.shape, dx.shape), [dx, y], [dx])
        return pipeline.kernel()
