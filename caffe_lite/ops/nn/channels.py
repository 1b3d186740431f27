"""Operators that treat each channel on its own."""

from __future__ import annotations

import math

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.nn.window import ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


def expect_each(count: int, what: str, *specs: Spec) -> None:
    """Raises unless each of `specs` holds one float for each of `count` things, in any shape."""
    for spec in specs:
        spec.expect(FLOAT32)
        require(spec.size == count, f"{spec} must have one value for each of the {count} {what}")


class ChannelOperator(ImageOperator):
    """An operator on a float image whose other inputs have a value for each channel."""

    def layout(self, x: Spec) -> tuple[int, int, int]:
        """X as [outer, channels, inner]."""
        x.expect(FLOAT32)
        batch, channels, sizes = self.split_shape(x)
        pixels = math.prod(sizes)
        return (batch * pixels, channels, 1) if self.channels_last else (batch, channels, pixels)

    def expect_channels(self, x: Spec, *specs: Spec) -> None:
        expect_each(self.layout(x)[1], "channels", *specs)


@register()
class AffineChannel(ChannelOperator):
    """X * scale + bias, where `scale` [C] and `bias` [C] have a value for each channel of X."""

    inputs = "X scale bias"
    in_place = {0: 0}
    parameters = (1, 2)
    is_learnable: bool = arg(False, "Whether `scale` and `bias` are trained. It doesn't change the result.")

    def infer(self, x: Spec, scale: Spec, bias: Spec) -> Spec:
        self.expect_channels(x, scale, bias)
        return x

    def cpu(self, x: Spec, scale: Spec, bias: Spec) -> Kernel:
        return nn.ChannelMap(*self.layout(x)[1:])

    def flops(self, x: Spec, scale: Spec, bias: Spec) -> int:
        return 2 * x.size


@register()
class PRelu(ChannelOperator):
    """X where it is positive, and `slope` times X elsewhere. `slope` has one value, or one for each channel."""

    inputs = "X slope"
    in_place = {0: 0}
    parameters = (1,)

    def infer(self, x: Spec, slope: Spec) -> Spec:
        x.expect(FLOAT32)
        slope.expect(FLOAT32)
        if slope.size != 1:
            self.expect_channels(x, slope)
        return x

    def cpu(self, x: Spec, slope: Spec) -> Kernel:
        return nn.ChannelMap(1, x.size) if slope.size == 1 else nn.ChannelMap(*self.layout(x)[1:])

    def flops(self, x: Spec, slope: Spec) -> int:
        return x.size


@register()
class ElementwiseLinear(Operator):
    """X * w + b, with X seen as a matrix [N, D] whose columns each have a value in `w` [D] and in `b` [D]."""

    inputs = "X w b"
    in_place = {0: 0}
    parameters = (1, 2)
    axis: int = arg(1, "The first of the dimensions that make up D.")

    def infer(self, x: Spec, w: Spec, b: Spec) -> Spec:
        x.expect(FLOAT32)
        expect_each(x.size_from(x.axis(self.axis)), "columns", w, b)
        return x

    def cpu(self, x: Spec, w: Spec, b: Spec) -> Kernel:
        return nn.ChannelMap(w.size, 1)

    def flops(self, x: Spec, w: Spec, b: Spec) -> int:
        return 2 * x.size


@register()
class NormalizePlanarYUV(ChannelOperator):
    """(X - mean) / deviation, where `mean` and `deviation` have a value for each channel of X."""

    inputs = "X mean deviation"
    in_place = {0: 0}

    def infer(self, x: Spec, mean: Spec, deviation: Spec) -> Spec:
        self.expect_channels(x, mean, deviation)
        return x

    def cpu(self, x: Spec, mean: Spec, deviation: Spec) -> Kernel:
        y = Spec(self.layout(x))
        pipeline = Pipeline([x, mean, deviation], [y])
        pipeline.add(broadcast("sub", y.shape, [mean.size, 1]), [x, mean], [y])
        pipeline.add(broadcast("div", y.shape, [mean.size, 1]), [y, deviation], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return 2 * x.size
