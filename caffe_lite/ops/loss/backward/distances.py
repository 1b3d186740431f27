"""The gradients of distances and similarities between rows."""

from __future__ import annotations

from caffe_lite._ext.ops.engines import Map
from caffe_lite._ext.ops.loss import CosineGradient, PaddedDotGradient
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.loss.distances import LEAST_NORM, RowPadding
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import gradient_of


class RowPairsGradient(Operator):
    inputs = "X Y dZ"
    outputs = "dX dY"

    def infer(self, x: Spec, y: Spec, dz: Spec) -> list[Spec]:
        x.expect(FLOAT32)
        y.expect(FLOAT32, shape=x.shape)
        dz.expect(FLOAT32, shape=[x.size_to(1)])
        return [x, y]

    def flops(self, x: Spec, y: Spec, dz: Spec) -> int:
        return x.size + y.size


def _times_rows(x: Spec) -> Kernel:
    return broadcast("mul", (x.size_to(1), x.size_from(1)), (x.size_to(1), 1))


@gradient_of("DotProduct")
class DotProductGradient(RowPairsGradient):
    """The gradients of DotProduct."""

    def cpu(self, x: Spec, y: Spec, dz: Spec) -> Kernel:
        dx, dy = Spec(x.shape), Spec(y.shape)
        pipeline = Pipeline([x, y, dz], [dx, dy])
        pipeline.add(_times_rows(x), [y, dz], [dx])
        pipeline.add(_times_rows(x), [x, dz], [dy])
        return pipeline.kernel()


@gradient_of("SquaredL2Distance", "L1Distance")
class DistanceGradient(RowPairsGradient):
    """The gradients of SquaredL2Distance and L1Distance. The latter's are 0 where X equals Y."""

    def cpu(self, x: Spec, y: Spec, dz: Spec) -> Kernel:
        dx, dy = Spec(x.shape), Spec(y.shape)
        pipeline = Pipeline([x, y, dz], [dx, dy])
        pipeline.add(broadcast("sub", x.shape, y.shape), [x, y], [dx])
        if self.type == "L1DistanceGradient":
            pipeline.add(Map("sign"), [dx], [dx])
        pipeline.add(_times_rows(x), [dx, dz], [dx])
        pipeline.add(Map("scale", -1), [dx], [dy])
        return pipeline.kernel()


@gradient_of("CosineSimilarity")
class CosineSimilarityGradient(RowPairsGradient):
    """The gradients of CosineSimilarity."""

    def cpu(self, x: Spec, y: Spec, dz: Spec) -> Kernel:
        return CosineGradient(LEAST_NORM)


@gradient_of("DotProductWithPadding")
class DotProductWithPaddingGradient(RowPadding, RowPairsGradient):
    """The gradients of DotProductWithPadding."""

    def infer(self, x: Spec, y: Spec, dz: Spec) -> list[Spec]:
        dz.expect(FLOAT32, shape=[self.common_rows(x, y)])
        return [x, y]

    def cpu(self, x: Spec, y: Spec, dz: Spec) -> Kernel:
        return PaddedDotGradient(self.pad_value, self.replicate)
