"""The gradient of MaxPoolWithIndex."""

from __future__ import annotations

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Operator, Spec
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("MaxPoolWithIndex")
class MaxPoolWithIndexGradient(Operator):
    """Adds each dY to the pixel that its index names. Only the shape of X is used."""

    inputs = "X dY indices"
    outputs = "dX"

    def infer(self, x: Spec, dy: Spec, indices: Spec) -> Spec:
        x.expect(FLOAT32, min_rank=3)
        dy.expect(FLOAT32, rank=x.rank, shape=[*x.shape[:2], *dy.shape[2:]])
        indices.expect(INT32, shape=dy.shape)
        return x

    def cpu(self, x: Spec, dy: Spec, indices: Spec) -> Kernel:
        return arrays.AddAtPlaces()

    def flops(self, x: Spec, dy: Spec, indices: Spec) -> int:
        return dy.size
