"""The gradients of SpatialNarrowAs and SampleAs: `dY` where it was taken from, and zeros elsewhere."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import detection
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec
from caffe_lite.ops.detection.selection import narrowed, sampled
from caffe_lite.ops.schema.dtypes import NUMBERS
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("SpatialNarrowAs")
class SpatialNarrowAsGradient(Operator):
    """The gradient of SpatialNarrowAs."""

    inputs = "A B dY"
    outputs = "dA"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> Spec:
        dy.expect(*NUMBERS, shape=narrowed(a, b).shape)
        return Spec(a.shape, dy.dtype)

    def cpu(self, a: Spec, b: Spec, dy: Spec) -> Kernel:
        da = self.infer(a, b, dy)
        pipeline = Pipeline([a, b, dy], [da])
        pipeline.add(Constant(np.zeros(1, da.dtype)), [], [da])
        pipeline.add(StridedCopy(dy.shape, dy.strides, da.strides), [dy], [da])
        return pipeline.kernel()


@gradient_of("SampleAs")
class SampleAsGradient(Operator):
    """The gradient of SampleAs."""

    inputs = "X labels dY"
    outputs = "dX"

    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        sampled(x, labels)
        dy.expect(*NUMBERS, rank=x.rank, shape=(*dy.shape[:1], *x.shape[1:]))
        return Spec(x.shape, dy.dtype)

    def cpu(self, x: Spec, labels: Spec, dy: Spec) -> Kernel:
        return detection.LabelledRowsGradient()
