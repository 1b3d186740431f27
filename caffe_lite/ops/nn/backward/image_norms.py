"""The gradients of the normalisations of images."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import with_constant
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.channels import ChannelOperator, expect_each
from caffe_lite.ops.nn.image_norms import ByChannel, ByGroup, ImageNorm, SampleNorm
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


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
