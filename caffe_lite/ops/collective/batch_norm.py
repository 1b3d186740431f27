"""The parts of a SpatialBN whose batch is spread over the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register
from caffe_lite.ops.collective.exchanges import Collective
from caffe_lite.ops.collective.world import World
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.channels import ChannelOperator, expect_each
from caffe_lite.ops.schema.dtypes import Array


@register()
class ChannelMoments(ChannelOperator):
    """Each channel's mean [C], and its mean squared difference from that [C]. Zeros for an empty batch."""

    outputs = "mean variance"

    def infer(self, x: Spec) -> list[Spec]:
        return [Spec([self.layout(x)[1]])] * 2

    def cpu(self, x: Spec) -> Kernel:
        (mean, variance), planes = self.infer_all([x]), Spec(self.layout(x))
        pipeline = Pipeline([x], [mean, variance])
        pipeline.add(reduce("sum", planes, (0, 2), mean=True), [x], [mean])
        pipeline.add(reduce("deviation", planes, (0, 2), mean=True), [x, mean], [variance])
        return pipeline.kernel()

    def flops(self, x: Spec) -> int:
        return 4 * x.size


class _OverChannels(Collective):
    def infer(self, world: Spec, x: Spec, *channels: Spec) -> list[Spec]:
        return [channels[0]] * self.output_count

    def counts(self, world: World, x: Spec, channels: Sequence[Spec]) -> Array:
        """How many values of a channel each rank has."""
        expect_each(channels[0].size, "channels", *channels)
        return self.agree(world, channels, number=x.size // max(channels[0].size, 1))


@register()
class AllreduceMoments(_OverChannels):
    """SpatialBN's statistics for the batches X of all the ranks as one, from the ChannelMoments of each.

    SpatialBN with `is_test`, given `all_mean` and `all_variance`, then normalises X.
    """

    inputs = "world X mean variance running_mean running_var"
    outputs = "new_running_mean new_running_var all_mean all_inv_std all_variance"
    epsilon: float = arg(1e-5, "Added to the variance in `all_inv_std`.")
    momentum: float = arg(0.9, "The share of the old value in a running statistic.")

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        counts = self.counts(world, inputs[0], inputs[1:])
        own_mean, own_variance, running_mean, running_var = (spec.value.astype(float).ravel() for spec in inputs[1:])
        moments = world.gather(np.array([[own_mean, own_variance]]), np.ones(world.size, int))
        total = counts.sum()
        shares = (counts / max(total, 1))[:, None]
        with np.errstate(all="ignore"):
            mean = (shares * moments[:, 0]).sum(0)
            variance = (shares * (moments[:, 1] + (moments[:, 0] - mean) ** 2)).sum(0)
            if total:
                running_mean += (1 - self.momentum) * (mean - running_mean)
                running_var += (1 - self.momentum) * (variance * total / max(total - 1, 1) - running_var)
            results = np.array([running_mean, running_var, mean, (variance + self.epsilon) ** -0.5, variance], "f4")
        yield from results


@register()
class AllreduceChannelSums(_OverChannels):
    """Turns each rank's ChannelBackpropStats into the sums that SpatialBNGradient takes, with a batch for each rank.

    That is their sum over the ranks, times the size of this rank's X over the mean size.
    """

    inputs = "world X scale_sum bias_sum"
    outputs = "all_scale_sum all_bias_sum"

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        counts = self.counts(world, inputs[0], inputs[1:])
        sums = np.array([spec.value.ravel() for spec in inputs[1:]])
        world.sum(sums)
        yield from sums * np.float32(counts[world.rank] * world.size / max(counts.sum(), 1))
