"""Sums over each channel, or over a whole tensor."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.channels import ChannelOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


class ChannelSums(ChannelOperator):
    mean: ClassVar[bool]

    def infer(self, x: Spec) -> list[Spec]:
        return [Spec([self.layout(x)[1]])] * 2

    def cpu(self, x: Spec) -> Kernel:
        outputs = self.infer_all([x])
        pipeline = Pipeline([x], outputs)
        for term, output in zip(("sum", "square"), outputs):
            pipeline.add(reduce(term, Spec(self.layout(x)), (0, 2), mean=self.mean), [x], [output])
        return pipeline.kernel()

    def flops(self, x: Spec) -> int:
        return 3 * x.size


@register()
class ChannelStats(ChannelSums):
    """Each channel's sum [C] and sum of squares [C], which SpatialBN takes to train on several batches at once."""

    outputs = "sum sumsq"
    mean = False


@register()
class BatchMoments(ChannelSums):
    """Each channel's mean [C] and mean square [C]; the second is not the variance. Zeros for an empty batch."""

    outputs = "mean mean_square"
    mean = True


@register()
class LpNorm(Operator):
    """The sum of |X| ^ p over all of X, with shape [1]. No root is taken."""

    p: int = arg(2, "1 or 2.")
    average: bool = arg(False, "Whether to divide by the number of items.")

    def check_arguments(self) -> None:
        require(self.p in (1, 2), f"p must be 1 or 2, not {self.p}")
        self.term = "abs" if self.p == 1 else "square"

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        require(x.size or not self.average, f"{x} has no items to average")
        return Spec([1])

    def cpu(self, x: Spec) -> Kernel:
        return reduce(self.term, x, range(x.rank), mean=self.average)

    def flops(self, x: Spec) -> int:
        return 2 * x.size
