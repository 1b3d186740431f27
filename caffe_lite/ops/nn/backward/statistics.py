"""The gradients of the sums over each channel, or over a whole tensor."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.math.backward.reductions import spread
from caffe_lite.ops.math.backward.terms import shares
from caffe_lite.ops.nn.channels import ChannelOperator
from caffe_lite.ops.nn.statistics import LpNorm
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.schema.sizes import maximum


class ChannelSumsGradient(ChannelOperator):
    outputs = "dX"
    in_place = {0: 2}
    mean: ClassVar[bool]

    def infer(self, first: Spec, second: Spec, x: Spec) -> Spec:
        self.expect_channels(x, first, second)
        return x

    def cpu(self, first: Spec, second: Spec, x: Spec) -> Kernel:
        (outer, channels, inner), dx = self.layout(x), Spec(x.shape)
        pipeline, scale = Pipeline([first, second, x], [dx]), Spec([channels])
        count = maximum(outer * inner, 1) if self.mean else 1
        shift = shares(pipeline, first, count)
        pipeline.add(Map("scale", 2), [shares(pipeline, second, count)], [scale])
        pipeline.add(nn.ChannelMap(channels, inner), [x, scale, shift], [dx])
        return pipeline.kernel()

    def flops(self, first: Spec, second: Spec, x: Spec) -> int:
        return 2 * x.size


@register()
class BatchMomentsGradient(ChannelSumsGradient):
    """(dmean + 2 * X * dmean_square) divided by the number of values in a channel."""

    inputs = "dmean dmean_square X"
    mean = True


@register()
class ChannelStatsGradient(ChannelSumsGradient):
    """dsum + 2 * X * dsumsq, for each channel."""

    inputs = "dsum dsumsq X"
    mean = False


@gradient_rule("BatchMoments", "ChannelStats")
def _channel_sums(g: Backward) -> None:
    g.add(f"{g.definition.type}Gradient", [g.dy_or_zeros(0), g.dy_or_zeros(1), g.x[0]], [g.dx()], inherit=True)


@gradient_of("LpNorm")
class LpNormGradient(LpNorm):
    """The one value of dY times sign(X) or 2 * X."""

    inputs = "X dY"
    outputs = "dX"

    def infer(self, x: Spec, dy: Spec) -> Spec:  # type: ignore[override]
        x.expect(FLOAT32)
        dy.expect(FLOAT32)
        require(dy.size == 1, f"{dy} must have one value")
        return x

    def cpu(self, x: Spec, dy: Spec) -> Kernel:  # type: ignore[override]
        dx = Spec([x.size])
        pipeline = Pipeline([x, dy], [dx])
        spread(pipeline, self.term, self.average, dx, dy.viewed(1), x.viewed(x.size))
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size
