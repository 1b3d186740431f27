"""The gradients of the operators on whole maps."""

from __future__ import annotations

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Spec
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("IntegralImage")
class IntegralImageGradient(Operator):
    """The gradient of IntegralImage: `dX[n, c, i, j]` is the sum of `dY[n, c, i + 1:, j + 1:]`."""

    inputs = "X dY"
    outputs = "dX"

    def infer(self, x: Spec, dy: Spec) -> Spec:
        x.expect(FLOAT32, rank=4)
        dy.expect(FLOAT32, shape=[*x.shape[:2], x.shape[2] + 1, x.shape[3] + 1])
        return x

    def cpu(self, x: Spec, dy: Spec) -> Kernel:
        return detection.IntegrateGradient()

    def flops(self, x: Spec, dy: Spec) -> int:
        return 2 * x.size
