"""The gradients of the operators with statistics or parameters for each channel."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Constant, Map
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.broadcast import broadcast, with_constant
from caffe_lite.ops.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.channels import ChannelOperator, expect_each
from caffe_lite.ops.nn.image_norms import ByChannel, ByGroup, ImageNorm, SampleNorm
from caffe_lite.ops.reduction import reduce


def filled(pipeline: Pipeline, count: int, value: float) -> Spec:
    spec = Spec([count])
    pipeline.add(Constant(np.float32(value)), [], [spec])
    return spec


def over_batch(layout: tuple[int, int, int], *, fixed: bool = False, batches: int = 1) -> Kernel:
    outer, channels, inner = layout
    return nn.StandardizeGradient(1, outer, channels, 1, inner, fixed, batches)


@register()
class SpatialBNGradient(ImageNorm):
    """The gradients of SpatialBN's X, scale and bias, from its `saved_mean` and `saved_inv_std`.

    With `is_test` those two inputs are instead the fixed mean and variance. With `num_batches` above 1, `dscale_sum`
    and `dbias_sum` are ChannelBackpropStats' outputs summed over that many batches like X, and `dscale` and `dbias`
    are those divided by their number.
    """

    inputs = "X scale dY saved_mean saved_inv_std dscale_sum? dbias_sum?"
    outputs = "dX dscale dbias"
    in_place = {0: 2, 1: 5, 2: 6}
    parameters = (1,)
    is_test: bool = arg(False, "As in SpatialBN.")
    num_batches: int = arg(1, "As in SpatialBN.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.input_count == 7 or self.batches == 1, "num_batches above 1 needs dscale_sum and dbias_sum")

    @property
    def batches(self) -> int:
        return 1 if self.is_test else max(self.num_batches, 1)

    def infer(self, x: Spec, scale: Spec, dy: Spec, *statistics: Spec) -> list[Spec]:
        self.expect_channels(x, scale, *statistics[: 2 if self.batches == 1 else 4])
        expect_like(x, dy)
        return [x, scale, scale]

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, scale, dy, mean, inv_std, *sums), (dx, *others) = inputs, self.infer_all(inputs)
        pipeline = Pipeline(inputs, [dx, *others])
        if self.is_test:
            variance, inv_std = inv_std, Spec(scale.shape)
            pipeline.add(with_constant("add", variance, self.epsilon), [variance], [inv_std])
            pipeline.add(Map("rsqrt"), [inv_std], [inv_std])
        kernel = over_batch(self.layout(x), fixed=self.is_test, batches=self.batches)
        pipeline.add(kernel, [x, dy, mean, inv_std, scale, *(sums if self.batches > 1 else ())], [*others, dx])
        return pipeline.kernel()


@gradient_rule("SpatialBN")
def _spatial_bn(g: Backward) -> None:
    """With `num_batches`, whoever sums the forward statistics also fills in the last two inputs."""
    outputs, statistics = [g.dx(index) for index in range(3)], g.x[3:5] if g.forward.is_test else g.y[3:5]
    sums = outputs[1:] if g.forward.takes_sums else []
    g.add("SpatialBNGradient", [*g.x[:2], g.dy(), *statistics, *sums], outputs, inherit=True)


@register()
class ChannelBackpropStats(ChannelOperator):
    """One batch's part of the gradients of SpatialBN's scale and bias, for its `num_batches` form."""

    inputs = "X mean inv_std dY"
    outputs = "dscale dbias"

    def infer(self, x: Spec, mean: Spec, inv_std: Spec, dy: Spec) -> list[Spec]:
        self.expect_channels(x, mean, inv_std)
        expect_like(x, dy)
        return [Spec([mean.size])] * 2

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, mean, inv_std, dy), outputs = inputs, self.infer_all(inputs)
        pipeline = Pipeline(inputs, outputs)
        pipeline.add(over_batch(self.layout(x)), [x, dy, mean, inv_std], outputs)
        return pipeline.kernel()

    def flops(self, x: Spec, *others: Spec) -> int:
        return 4 * x.size


class SampleNormGradient(SampleNorm):
    outputs = "dX dscale dbias"
    parameters = ()

    def named(self, inputs: tuple[Spec, ...]) -> list[Spec]:
        """X, scale, bias, dY and the statistics that are given."""
        by_name = dict(zip((name.rstrip("?") for name in self.inputs.split()), inputs))
        return [by_name[name] for name in ("X", "scale", "bias", "dY", "mean", "inv_std") if name in by_name]

    def infer(self, *inputs: Spec) -> list[Spec]:
        x, scale, bias, dy, *statistics = self.named(inputs)
        self.expect_channels(x, scale, bias)
        expect_like(x, dy)
        expect_each(x.shape[0] * self.groups(scale.size), "groups in the batch", *statistics)
        return [x, scale, bias]

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, scale, bias, dy, *statistics), (dx, *others) = self.named(inputs), self.infer_all(inputs)
        pipeline, sizes = Pipeline(inputs, [dx, *others]), self.sizes(x)
        if len(statistics) < 2:
            statistics = [Spec([sizes[0], sizes[2]]) for _ in range(2)]
            pipeline.add(nn.Standardize(*sizes, self.epsilon), [x, scale, bias], [Spec(x.shape), *statistics])
        pipeline.add(nn.StandardizeGradient(*sizes), [x, dy, *statistics, scale], [*others, dx])
        return pipeline.kernel()


@gradient_of("InstanceNorm")
class InstanceNormGradient(SampleNormGradient, ByChannel):
    """The gradients of InstanceNorm's inputs. Without both statistics it works them out again."""

    inputs = "X scale bias dY mean? inv_std?"
    in_place = {0: 3}


@gradient_of("GroupNorm")
class GroupNormGradient(SampleNormGradient, ByGroup):
    """The gradients of GroupNorm's inputs. Without both statistics it works them out again."""

    inputs = "dY X scale bias mean? inv_std?"


def affine_gradient(inputs: tuple[Spec, ...], outputs: list[Spec], layout: tuple[int, int, int]) -> Kernel:
    """dY, X, scale -> dX, dscale, dbias"""
    pipeline, (dy, x, scale) = Pipeline(inputs, outputs), inputs
    statistics = [filled(pipeline, scale.size, value) for value in (0, 1)]
    pipeline.add(over_batch(layout), [x, dy, *statistics], outputs[1:])
    pipeline.add(broadcast("mul", layout, [scale.size, 1]), [dy, scale], outputs[:1])
    return pipeline.kernel()


@register()
class AffineChannelGradient(ChannelOperator):
    """dY, scale -> dX; or with `is_learnable`, dY, X, scale -> dX, dscale, dbias."""

    inputs = "dY X_or_scale scale?"
    outputs = "dX dscale? dbias?"
    in_place = {0: 0}
    is_learnable: bool = arg(False, "As in AffineChannel.")

    def check_arguments(self) -> None:
        super().check_arguments()
        fits = (self.input_count, self.output_count) == ((3, 3) if self.is_learnable else (2, 1))
        require(fits, "it has 3 inputs and 3 outputs with is_learnable, and otherwise 2 and 1")

    def infer(self, *inputs: Spec) -> list[Spec]:
        dy, *x, scale = inputs
        self.expect_channels(dy, scale)
        expect_like(dy, *x)
        return [dy, scale, scale]

    def cpu(self, *inputs: Spec) -> Kernel:
        layout = self.layout(inputs[0])
        if self.is_learnable:
            return affine_gradient(inputs, self.infer_all(inputs), layout)
        return broadcast("mul", layout, [layout[1], 1])

    def flops(self, dy: Spec, *others: Spec) -> int:
        return dy.size * (4 if self.is_learnable else 1)


@gradient_rule("AffineChannel")
def _affine_channel(g: Backward) -> None:
    inputs, count = (g.x[:2], 3) if g.forward.is_learnable else (g.x[1:2], 1)
    g.add("AffineChannelGradient", [g.dy(), *inputs], [g.dx(index) for index in range(count)], inherit=True)


@gradient_of("ElementwiseLinear")
class ElementwiseLinearGradient(Operator):
    """The gradients of ElementwiseLinear's inputs."""

    inputs = "dY X w"
    outputs = "dX dw db"
    in_place = {0: 0}
    axis: int = arg(1, "As in ElementwiseLinear.")

    def infer(self, dy: Spec, x: Spec, w: Spec) -> list[Spec]:
        expect_like(x, x, dy)
        expect_each(x.size_from(x.axis(self.axis)), "columns", w)
        return [x, w, w]

    def cpu(self, dy: Spec, x: Spec, w: Spec) -> Kernel:
        return affine_gradient((dy, x, w), self.infer_all([dy, x, w]), (x.size_to(x.axis(self.axis)), w.size, 1))

    def flops(self, dy: Spec, x: Spec, w: Spec) -> int:
        return 4 * x.size


@gradient_of("PRelu")
class PReluGradient(ChannelOperator):
    """The gradients of PRelu's inputs. Only the shape of Y is used."""

    inputs = "Y dY X slope"
    outputs = "dX dslope"
    in_place = {0: 1}

    def infer(self, y: Spec, dy: Spec, x: Spec, slope: Spec) -> list[Spec]:
        expect_like(x, x, y, dy)
        expect_each(1 if slope.size == 1 else self.layout(x)[1], "channels", slope)
        return [x, slope]

    def cpu(self, *inputs: Spec) -> Kernel:
        (_, dy, x, slope), (dx, dslope) = inputs, self.infer_all(inputs)
        layout = (1, 1, x.size) if slope.size == 1 else self.layout(x)
        pipeline, above, below = Pipeline(inputs, [dx, dslope]), Spec(layout), Spec(layout)
        pipeline.add(nn.Slope("relu", 0, 1), [x, dy], [above])
        pipeline.add(broadcast("sub", layout, layout), [dy, above], [below])
        pipeline.add(reduce("product", below, (0, 2)), [below, x], [dslope])
        pipeline.add(broadcast("mul", layout, [slope.size, 1]), [below, slope], [below])
        pipeline.add(broadcast("add", layout, layout), [above, below], [dx])
        return pipeline.kernel()

    def flops(self, y: Spec, *others: Spec) -> int:
        return 3 * y.size


class ChannelSumsGradient(ChannelOperator):
    outputs = "dX"
    in_place = {0: 2}
    mean: ClassVar[bool]

    def infer(self, first: Spec, second: Spec, x: Spec) -> Spec:
        self.expect_channels(x, first, second)
        return x

    def cpu(self, first: Spec, second: Spec, x: Spec) -> Kernel:
        (outer, channels, inner), dx = self.layout(x), Spec(x.shape)
        pipeline, shift, scale = Pipeline([first, second, x], [dx]), Spec([channels]), Spec([channels])
        share = 1 / max(outer * inner, 1) if self.mean else 1
        pipeline.add(Map("scale", share), [first], [shift])
        pipeline.add(Map("scale", 2 * share), [second], [scale])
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
