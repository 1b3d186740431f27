"""Normalisations of images: over the batch, over each channel, or over groups of channels."""

from __future__ import annotations

import math
from typing import ClassVar

from caffe_lite._ext.ops import nn
from caffe_lite.ops import REQUIRED, Kernel, Spec, arg, register, require
from caffe_lite.ops.nn.channels import ChannelOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


class ImageNorm(ChannelOperator):
    in_place = {0: 0}
    parameters: ClassVar[tuple[int, ...]] = (1, 2)
    epsilon: float = arg(1e-5, "Added to the variance.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.epsilon >= 0, f"epsilon must not be negative, but it is {self.epsilon:g}")

    def flops(self, x: Spec, *others: Spec) -> int:
        return 4 * x.size


@register()
class SpatialBN(ImageNorm):
    """Batch normalisation: (X - mean) / sqrt(var + epsilon) * scale + bias, for each channel.

    X has any number of spatial dimensions, and all the other inputs and outputs but Y are [C].

    With `is_test`, the inputs `mean` and `var` are the statistics, and Y is the only output. Without it the
    statistics are those of X, and there are five outputs: `running_mean` and `running_var`, usually written over
    `mean` and `var`, move towards the batch's mean and unbiased variance, and `saved_mean` and `saved_inv_std` are
    what Y was made with. An empty `mean` or `var` then counts as zeros, and an empty batch leaves them as they are.
    """

    inputs = "X scale bias mean var sums? sumsq?"
    outputs = "Y running_mean? running_var? saved_mean? saved_inv_std?"
    in_place = {0: 0, 3: 5, 4: 6}
    updates = {1: 3, 2: 4}
    is_test: bool = arg(REQUIRED, "Whether to use the given statistics rather than the batch's.")
    momentum: float = arg(0.9, "The share of the old value in a running statistic.")
    num_batches: int = arg(
        1, "Above 1, training takes its statistics from `sums` and `sumsq`, which cover this many batches like X."
    )

    def check_arguments(self) -> None:
        super().check_arguments()
        wanted = "1 output with" if self.is_test else "5 outputs without"
        require(self.output_count == (1 if self.is_test else 5), f"it has {wanted} is_test, not {self.output_count}")
        require(0 <= self.momentum <= 1, f"momentum must be from 0 to 1, not {self.momentum:g}")
        require(self.input_count == 7 or not self.takes_sums, "num_batches above 1 needs the inputs sums and sumsq")

    @property
    def takes_sums(self) -> bool:
        return self.num_batches > 1 and not self.is_test

    def infer(self, x: Spec, scale: Spec, bias: Spec, mean: Spec, var: Spec, *sums: Spec) -> list[Spec]:
        running = [spec for spec in (mean, var) if self.is_test or spec.size]
        self.expect_channels(x, scale, bias, *running, *(sums if self.takes_sums else ()))
        each = Spec([scale.size], FLOAT32)
        return [x, mean if mean.size else each, var if var.size else each, each, each]

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        outer, channels, inner = self.layout(x)
        if self.is_test or self.takes_sums:
            return nn.GivenBatchNorm(channels, inner, self.epsilon, self.momentum, self.num_batches)
        return nn.Standardize(1, outer, channels, 1, inner, self.epsilon, self.momentum)


class SampleNorm(ImageNorm):
    """Statistics of each image's groups of channels."""

    def groups(self, channels: int) -> int:
        raise NotImplementedError

    def sizes(self, x: Spec) -> tuple[int, int, int, int, int]:
        """X as [samples, runs, groups, members, inner]."""
        batch, channels, sizes = self.split_shape(x)
        runs, inner = (math.prod(sizes), 1) if self.channels_last else (1, math.prod(sizes))
        groups = self.groups(channels)
        return batch, runs, groups, channels // max(groups, 1), inner


class ByChannel(SampleNorm):
    def groups(self, channels: int) -> int:
        return channels


class ByGroup(SampleNorm):
    group: int = arg(32, "The number of groups, which must divide C.")

    def groups(self, channels: int) -> int:
        require(self.group > 0 and channels % self.group == 0, f"{channels} channels don't make {self.group} groups")
        return self.group


class Standardizing(SampleNorm):
    inputs = "X scale bias"
    outputs = "Y mean? inv_std?"

    def infer(self, x: Spec, scale: Spec, bias: Spec) -> list[Spec]:
        self.expect_channels(x, scale, bias)
        statistic = Spec([x.shape[0], self.groups(scale.size)])
        return [x, statistic, statistic]

    def cpu(self, x: Spec, scale: Spec, bias: Spec) -> Kernel:
        return Kernel() if x.size == 0 and self.output_count == 1 else nn.Standardize(*self.sizes(x), self.epsilon)


@register()
class InstanceNorm(Standardizing, ByChannel):
    """Brings each channel of each image to mean 0 and variance 1, then applies `scale` [C] and `bias` [C].

    `mean` and `inv_std`, which is 1 / sqrt(variance + epsilon), are [N, C].
    """


@register()
class GroupNorm(Standardizing, ByGroup):
    """Brings each image's groups of adjacent channels to mean 0 and variance 1, then applies `scale` and `bias` [C].

    `mean` and `inv_std`, which is 1 / sqrt(variance + epsilon), are [N, group].
    """
