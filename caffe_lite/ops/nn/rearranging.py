"""Operators that only move an image's items."""

from __future__ import annotations

import math

from caffe_lite._ext.ops.nn import NarrowTranspose
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.copies import to_channels_first, to_channels_last, transpose, transposed
from caffe_lite.ops.nn.window import ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32


def swap(x: Spec, outer: int, rows: int, columns: int, inner: int = 1) -> Kernel:
    """Exchanges the middle dimensions of X seen as [outer, rows, columns, inner]."""
    if x.dtype == FLOAT32 and inner == 1 and 2 <= min(rows, columns) <= 4:
        return NarrowTranspose(rows, columns)
    return transpose(x.viewed(outer, rows, columns, inner), (0, 2, 1, 3))


@register()
class NCHW2NHWC(Operator):
    """Moves the channels last: [N, C, ...] becomes [N, ..., C], with one or more spatial dimensions."""

    def infer(self, x: Spec) -> Spec:
        x.expect(min_rank=3)
        return transposed(x, to_channels_last(x.rank))

    def cpu(self, x: Spec) -> Kernel:
        return swap(x, x.shape[0], x.shape[1], x.size_from(2))


@register()
class NHWC2NCHW(Operator):
    """Moves the channels first: [N, ..., C] becomes [N, C, ...], with one or more spatial dimensions."""

    def infer(self, x: Spec) -> Spec:
        x.expect(min_rank=3)
        return transposed(x, to_channels_first(x.rank))

    def cpu(self, x: Spec) -> Kernel:
        return swap(x, x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1])


@register()
class ChannelShuffle(ImageOperator):
    """Interleaves groups of adjacent channels: the first channel of each group, then the second of each, and so on."""

    group: int = arg(1, "The number of groups, which must divide C.")

    def infer(self, x: Spec) -> Spec:
        channels = self.split_shape(x)[1]
        require(self.group > 0 and channels % self.group == 0, f"{channels} channels don't make {self.group} groups")
        return x

    def cpu(self, x: Spec) -> Kernel:
        return swap(x, *self.layout(x))

    def layout(self, x: Spec) -> tuple[int, int, int, int]:
        """X as [outer, rows, columns, inner], whose middle dimensions change places."""
        batch, channels, sizes = self.split_shape(x)
        outer, inner = (batch * math.prod(sizes), 1) if self.channels_last else (batch, math.prod(sizes))
        return outer, *self.sides(channels), inner

    def sides(self, channels: int) -> tuple[int, int]:
        """The channels as the matrix that is transposed."""
        return self.group, channels // self.group
