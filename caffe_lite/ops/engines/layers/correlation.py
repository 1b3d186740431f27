"""The gradient of a convolution's filters: which algorithm it gets, and the tables that describe it."""

from __future__ import annotations

import math
from dataclasses import dataclass

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.layers import LANES
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.engines.layers.convolution import TRANSFORM_COSTS
from caffe_lite.ops.schema.sizes import ceil_div
from caffe_lite.ops.schema.spec import Spec, require

WINOGRAD_POINTS = {3: (4, 6), 5: (6, 8)}  # by kernel size; isa/winograd_filters.c has these forms
BLOCK_TILES = 128  # that are multiplied between two transforms back to the taps


@dataclass(frozen=True)
class Correlation:
    """Of a convolution's input with its output's gradient. Nothing is empty."""

    batch: int
    inputs: int
    outputs: int
    axes: tuple[Axis, ...]
    groups: int
    filters_last: bool  # the result is [outputs, ..., inputs / groups]

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.inputs == self.outputs > 1

    @property
    def taps(self) -> int:
        return math.prod(axis.kernel for axis in self.axes)

    @property
    def points(self) -> int:
        """The cheapest Winograd form, or 0 for the direct one. The costs are in twentieths."""
        kernel, channels = self.axes[0].kernel, self.inputs // self.groups
        plain = all(axis.stride == axis.dilation == 1 and axis.kernel == kernel for axis in self.axes)
        if not plain or len(self.axes) != 2 or self.is_depthwise:
            return 0
        vectors = math.ceil(self.outputs / self.groups / LANES)
        options = [(20 * self.taps * self.batch * math.prod(a.steps for a in self.axes) * channels * vectors, 0)]
        for points in WINOGRAD_POINTS.get(kernel, ()):
            tiles = self.batch * math.prod(ceil_div(axis.steps, points - kernel + 1) for axis in self.axes)
            transforms = tiles * (math.ceil(channels / LANES) + vectors)
            transforms += ceil_div(tiles, BLOCK_TILES) * channels * vectors
            cost = 23 * tiles * channels * vectors + 30 * TRANSFORM_COSTS[points] * transforms
            options.append((points**2 * cost, points))
        return min(options, key=lambda option: option[0])[1]

    def winograd(self) -> Kernel:
        """For channels-last operands."""
        channels = self.inputs // self.groups
        channel_step, tap_step = (1, channels) if self.filters_last else (self.taps, 1)
        return native.Correlation(
            self.batch,
            self.groups,
            channels * self.taps,
            self.outputs // self.groups,
            points=self.points,
            axes=self.axes,
            channel_step=channel_step,
            tap_step=tap_step,
        )

    def direct(self, padded: Spec, dy_channels_last: bool) -> Kernel:
        """For a padded input, which is channels-last if the convolution is depthwise, and otherwise channels-first."""
        steps = padded.strides[1:-1] if self.is_depthwise else padded.strides[2:]
        windows = [(axis.steps, axis.stride * step) for axis, step in zip(self.axes, steps)]
        require(sum((size - 1) * step for size, step in windows) < 2**31, "a padded image has too many pixels")
        channels = self.inputs // self.groups
        loops = [(axis.kernel, axis.dilation * step) for axis, step in zip(self.axes, steps)]
        loops.insert(len(loops) * self.filters_last, (channels, padded.strides[1]))
        groups = 1 if self.is_depthwise else self.groups
        return native.Correlation(
            self.batch,
            groups,
            channels * self.taps,
            self.outputs // groups,
            windows=windows,
            taps=loops,
            image_floats=padded.strides[0],
            group_floats=channels * padded.strides[1],
            channels_last=dy_channels_last,
            depthwise=self.is_depthwise,
        )
