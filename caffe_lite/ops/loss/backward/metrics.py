"""The gradient of AveragedLoss."""

from __future__ import annotations

from caffe_lite.ops.loss.metrics import AveragedLoss
from caffe_lite.ops.math.backward.reductions import ReductionGradient
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("AveragedLoss")
class AveragedLossGradient(ReductionGradient, AveragedLoss):
    """The gradient of AveragedLoss."""

    inputs = "X dY"
