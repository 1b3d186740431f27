"""The gradient of AveragedLoss."""

from __future__ import annotations

from caffe_lite._ext.ops.engines import Map, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, require
from caffe_lite.ops.dtypes import FLOAT32
from caffe_lite.ops.gradients import gradient_of


@gradient_of("AveragedLoss")
class AveragedLossGradient(Operator):
    """The gradient of AveragedLoss."""

    inputs = "X dY"
    outputs = "dX"

    def infer(self, x: Spec, dy: Spec) -> Spec:
        x.expect(FLOAT32)
        dy.expect(FLOAT32)
        require(dy.size == 1, f"{dy} must have one item")
        return x

    def cpu(self, x: Spec, dy: Spec) -> Kernel:
        dx, share = Spec(x.shape), Spec(())
        pipeline = Pipeline([x, dy], [dx])
        pipeline.add(Map("scale", 1 / max(x.size, 1)), [dy], [share])
        pipeline.add(StridedCopy([x.size], [0], [1]), [share], [dx])
        return pipeline.kernel()
