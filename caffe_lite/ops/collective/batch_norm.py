"""The parts of a SpatialBN whose batch is spread over ranks and devices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.collective.exchanges import Collective
from caffe_lite.ops.collective.world import World
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.channels import ChannelOperator, expect_each
from caffe_lite.ops.schema.dtypes import FLOAT32, Array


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
    """Its tensors come in groups, one for each device: X, and then some with a value for each channel."""

    group_inputs: ClassVar[int]
    group_outputs: ClassVar[int]

    def check_arguments(self) -> None:
        groups, rest = divmod(self.input_count - 1, self.group_inputs)
        fits = rest == 0 and self.output_count == groups * self.group_outputs
        require(fits, f"each device has {self.group_inputs} inputs and {self.group_outputs} outputs")

    def infer(self, world: Spec, x: Spec, *channels: Spec) -> list[Spec]:
        return [channels[0]] * self.output_count

    def placed_like(self, output: int) -> int:
        return output // self.group_outputs * self.group_inputs

    def split(self, inputs: Sequence[Spec]) -> tuple[Array, Array]:
        """How many values of a channel each device's X has, and its other inputs as [devices, inputs, channels]."""
        others, channels = [spec for at, spec in enumerate(inputs) if at % self.group_inputs], inputs[1].size
        expect_each(channels, "channels", *others)
        counts = np.array([x.size // max(channels, 1) for x in inputs[:: self.group_inputs]])
        values = np.array([spec.value.ravel() for spec in others], float)
        return counts, values.reshape(len(counts), self.group_inputs - 1, channels)


@register()
class AllreduceMoments(_OverChannels):
    """SpatialBN's statistics for the batches X of all the ranks as one, from the ChannelMoments of each.

    SpatialBN with `is_test`, given `all_mean` and `all_variance`, then normalises X. Each further device of the rank
    adds five inputs and five outputs like these.
    """

    inputs = "world X mean variance running_mean running_var others*"
    outputs = "new_running_mean new_running_var all_mean all_inv_std all_variance others*"
    group_inputs = group_outputs = 5
    epsilon: float = arg(1e-5, "Added to the variance in `all_inv_std`.")
    momentum: float = arg(0.9, "The share of the old value in a running statistic.")

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        own_counts, own = self.split(inputs)
        with np.errstate(all="ignore"):
            counts = self.agree(world, inputs[1:2], len(own), own_counts.sum())
            moments = world.gather(_pooled(own_counts, own[:, :2])[None], np.ones(world.size, int))
            (mean, variance), total, running = _pooled(counts, moments), counts.sum(), own[:, 2:]
            if total:
                running += (1 - self.momentum) * ([mean, variance * total / max(total - 1, 1)] - running)
            shared = np.array([mean, (variance + self.epsilon) ** -0.5, variance], FLOAT32)
            results = [values for pair in running.astype(FLOAT32) for values in (*pair, *shared)]
        yield from results


def _pooled(counts: Array, moments: Array) -> Array:
    """The mean and the variance [2, C] of several batches together, from those of each."""
    shares = (counts / max(counts.sum(), 1))[:, None]
    mean = (shares * moments[:, 0]).sum(0)
    return np.array([mean, (shares * (moments[:, 1] + (moments[:, 0] - mean) ** 2)).sum(0)])


@register()
class AllreduceChannelSums(_OverChannels):
    """Turns the ChannelBackpropStats of each batch X into the sums that SpatialBNGradient takes with `num_batches`.

    That is their sum over all the batches, times the size of this X over the mean size. Each further device of the rank
    adds three inputs and two outputs like these.
    """

    inputs = "world X scale_sum bias_sum others*"
    outputs = "all_scale_sum all_bias_sum others*"
    group_inputs, group_outputs = 3, 2

    def exchange(self, world: World, *inputs: Spec) -> Iterator[Array]:
        own_counts, own = self.split(inputs)
        total = self.agree(world, inputs[1:2], len(own), own_counts.sum()).sum()
        with np.errstate(all="ignore"):
            sums = own.sum(0)
            world.sum(sums)
            shares = own_counts * (len(own) * world.size / max(total, 1))
            results = [(values * share).astype(FLOAT32) for share in shares for values in sums]
        yield from results
