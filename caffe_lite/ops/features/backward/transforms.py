"""The gradients of the transforms of each column. Their tables get none."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite._ext.ops.engines import Constant, Map, StridedCopy
from caffe_lite._ext.ops.loss import TwoClassesGradient
from caffe_lite.ops import Kernel, Pipeline, Spec
from caffe_lite.ops.engines.broadcast import broadcast, with_constant
from caffe_lite.ops.features.transforms import BatchBoxCox, PiecewiseLinearTransform
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of

BOX_COX_FLOOR = 1e-6


@gradient_of("BatchBoxCox")
class BatchBoxCoxGradient(BatchBoxCox):
    """The gradient of BatchBoxCox."""

    inputs = "X power shift dY"
    outputs = "dX"
    in_place = {}

    def infer(self, x: Spec, *others: Spec) -> Spec:
        x.expect(FLOAT32)
        others[-1].expect(FLOAT32, shape=x.shape)
        return super().infer(x, *others[:-1])

    def cpu(self, *inputs: Spec) -> Kernel:
        x, power, shift, dy = inputs
        shape, row = (x.shape[0], x.size_from(1)), (1, x.size_from(1))
        if not x.size:
            return Kernel()
        z, dx, exponents = Spec(shape), Spec(shape), Spec(row)
        pipeline = Pipeline(inputs, [dx])
        pipeline.add(broadcast("add", shape, row), [x, shift], [z])
        pipeline.add(with_constant("max", z, BOX_COX_FLOOR), [z], [z])
        pipeline.add(with_constant("sub", power, 1), [power], [exponents])
        pipeline.add(with_constant("sub", z, BOX_COX_FLOOR), [z], [dx])
        pipeline.add(Map("sign"), [dx], [dx])
        # At the floor the exponent becomes 0 too, so that an overflow cannot meet that zero.
        masked = Spec(shape)
        pipeline.add(broadcast("mul", shape, row), [dx, exponents], [masked])
        pipeline.add(broadcast("pow", shape, shape), [z, masked], [z])
        for factor in (z, dy):
            pipeline.add(broadcast("mul", shape, shape), [dx, factor], [dx])
        return pipeline.kernel()


@gradient_of("PiecewiseLinearTransform")
class PiecewiseLinearTransformGradient(PiecewiseLinearTransform):
    """The gradient of PiecewiseLinearTransform, which is 0 outside the bounds."""

    inputs = "X bounds? slopes? intercepts? dY"
    outputs = "dX"
    in_place = {}
    plain_inputs = 2

    def infer(self, x: Spec, *others: Spec) -> Spec:
        others[-1].expect(FLOAT32, shape=x.shape)
        return super().infer(x, *others[:-1])

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        (*tables, dy), dx = others, Spec(x.shape)
        bounds, slopes, _ = self.lines(x, tables)
        count, rows = len(bounds), x.shape[0]
        pieces = np.zeros((count, bounds.shape[1] + 1, 4))
        pieces[:, 1:-1, 1] = pieces[:, 1:-1, 3] = slopes
        lookup = features.Piecewise(
            count, range(count), [bounds.shape[1]] * count, bounds.ravel(), pieces.reshape(-1, 4)
        )
        pipeline = Pipeline([x, *others], [dx])
        if count == x.size_from(1):
            pipeline.add(lookup, [x], [dx])
            pipeline.add(broadcast("mul", x.shape, x.shape), [dx, dy], [dx])
            return pipeline.kernel()
        # Both of a binary output's columns come from the input's second.
        second, change = Spec([rows]), Spec([rows])
        pipeline.add(StridedCopy([rows], [2], [1], source_offset=1), [x], [second])
        pipeline.add(lookup, [second], [second])
        pipeline.add(TwoClassesGradient(), [dy], [change])
        pipeline.add(broadcast("mul", [rows], [rows]), [second, change], [second])
        pipeline.add(Constant(np.float32(0)), [], [dx])
        pipeline.add(StridedCopy([rows], [1], [2], target_offset=1), [second], [dx])
        return pipeline.kernel()
