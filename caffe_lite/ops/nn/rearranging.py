"""Operators that only move an image's items."""

from __future__ import annotations

import math

from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.copies import to_channels_first, to_channels_last, transpose, transposed
from caffe_lite.ops.nn.window import ImageOperator


class OrderSwitch(Operator):
    def axes(self, rank: int) -> tuple[int, ...]:
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        x.expect(min_rank=3)
        return transposed(x, self.axes(x.rank))

    def cpu(self, x: Spec) -> Kernel:
        return transpose(x, self.axes(x.rank))


@register()
class NCHW2NHWC(OrderSwitch):
    """Moves the channels last: [N, C, ...] becomes [N, ..., C], with one or more spatial dimensions."""

    def axes(self, rank: int) -> tuple[int, ...]:
        return to_channels_last(rank)


@register()
class NHWC2NCHW(OrderSwitch):
    """Moves the channels first: [N, ..., C] becomes [N, C, ...], with one or more spatial dimensions."""

    def axes(self, rank: int) -> tuple[int, ...]:
        return to_channels_first(rank)


@register()
class ChannelShuffle(ImageOperator):
    """Interleaves groups of adjacent channels: the first channel of each group, then the second of each, and so on."""

    group: int = arg(1, "The number of groups, which must divide C.")

    def infer(self, x: Spec) -> Spec:
        channels = self.split_shape(x)[1]
        require(self.group > 0 and channels % self.group == 0, f"{channels} channels don't make {self.group} groups")
        return x

    def cpu(self, x: Spec) -> Kernel:
        batch, channels, sizes = self.split_shape(x)
        outer, inner = (batch * math.prod(sizes), 1) if self.channels_last else (batch, math.prod(sizes))
        return transpose(x.viewed(outer, self.group, channels // self.group, inner), (0, 2, 1, 3))
