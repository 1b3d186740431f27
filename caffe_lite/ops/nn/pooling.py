"""Pooling: the maximum, the mean or the Lp norm under a sliding window."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import engines, nn
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.layers.base import Axis, Pooling, chain
from caffe_lite.ops.engines.layers.pipeline import read_channels_last, write_layers
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.window import WindowOperator
from caffe_lite.ops.schema.dtypes import FLOAT32

NARROWEST_PLANE = 20  # items in a row of all a window's slices; fewer fill too little of a vector


class PoolWindow(WindowOperator):
    """The geometry of a pool."""

    global_pooling: bool = arg(False, "One window over the whole image, whatever the kernel size.")

    def window(self, x: Spec) -> tuple[Axis, ...]:
        x.expect(FLOAT32, min_rank=3)
        sizes = self.split_shape(x)[2]
        if self.global_pooling:
            require(all(sizes), f"{x} has no pixels to pool")
            return tuple(Axis(size, 1, size) for size in sizes)
        axes = self.axes(sizes)
        require(all(axis.dilation == 1 for axis in axes), "pooling takes no dilation")
        for axis, before, after in zip(axes, *self.paddings(len(axes))):
            require(max(before, after) < axis.kernel, "the padding must be smaller than the kernel")
        return axes

    def halves_planes(self, x: Spec) -> bool:
        """The commonest pool in small nets, which has kernels that need no transposes."""
        axes = self.window(x)
        halved = all(axis == Axis(2 * axis.steps, axis.steps, 2, 2) for axis in axes)
        return halved and len(axes) == 2 and not self.channels_last

    def three_axes(self, x: Spec) -> tuple[Axis, ...]:
        """For the loops that always work in three dimensions."""
        return (Axis.plain(1), Axis.plain(1), *self.window(x))[-3:]

    def pooled(self, x: Spec) -> Spec:
        axes = self.window(x)
        return Spec(self.join_shape(*self.split_shape(x)[:2], tuple(axis.steps for axis in axes)))

    def flops(self, x: Spec, *_: Spec) -> int:
        return self.pooled(x).size * math.prod(axis.kernel for axis in self.window(x))


class Pool(PoolWindow):
    average: ClassVar[bool]
    count_include_pad = False

    def infer(self, x: Spec) -> Spec:
        return self.pooled(x)

    def _pass(self, batch: int, y: Axis, x: Axis, channels: int) -> Pooling:
        average, count = self.average, self.count_include_pad
        return Pooling(batch=batch, y=y, x=x, inputs=channels, outputs=channels, average=average, count_padding=count)

    def layer(self, x: Spec) -> Pooling:
        """For the last two spatial dimensions."""
        batch, channels, _ = self.split_shape(x)
        *depths, down, across = (Axis.plain(1), *self.window(x))
        return self._pass(batch * math.prod(axis.size for axis in depths), down, across, channels)

    def passes(self, x: Spec) -> list[Pooling]:
        """A window is the product of its sides, so each dimension before the last two is pooled by itself."""
        layers, depths = [self.layer(x)], list(self.window(x)[:-2])
        while depths:
            axis, last = depths.pop(), layers[-1]
            batch = x.shape[0] * math.prod(outer.size for outer in depths)
            layers.append(self._pass(batch, axis, Axis.plain(last.y.steps * last.x.steps), last.outputs))
        return layers

    def keeps_planes(self, x: Spec) -> bool:
        """Whether channels-first images are pooled faster as they are than between transposes."""
        if self.channels_last or self.global_pooling or x.rank > 5:
            return self.global_pooling and not self.channels_last
        deep, down, across = axes = self.three_axes(x)
        fits = deep.kernel * down.kernel <= nn.MOST_POOLED_ROWS and across.kernel <= nn.WIDEST_POOL
        if not fits or across.stride > 2 or across.size * deep.kernel < NARROWEST_PLANE:
            return False
        return across.before >= 0 and all(axis.size > 0 and axis.always_meets_image for axis in axes)

    def cpu(self, x: Spec) -> Kernel:
        y = self.infer(x)
        if y.size == 0:
            return Kernel()
        if self.global_pooling and not self.channels_last:
            return reduce("sum" if self.average else "max", x, range(2, x.rank), mean=self.average)
        if self.halves_planes(x):
            return nn.Halving(y.shape[3], not self.average)
        if self.keeps_planes(x):
            return nn.PlanePool(self.three_axes(x), not self.average, self.count_include_pad)
        pipeline, (*earlier, last) = Pipeline([x], [y]), self.passes(x)
        source = read_channels_last(pipeline, x, self.channels_last)
        for layer in earlier:
            pooled = Spec(layer.output_shape)
            pipeline.add(chain([layer]), [source], [pooled])
            source = pooled
        write_layers(pipeline, [last], source, y, self.channels_last)
        return pipeline.kernel()


@register("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
class MaxPool(Pool):
    """The largest value in each window of X [N, C, ...]. Padding plays no part, and a NaN in a window gives NaN."""

    average = False


@register("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
class AveragePool(Pool):
    """The mean of each window of X [N, C, ...]."""

    average = True
    count_include_pad: bool = arg(False, "Divide by the whole window's size, not by the part inside the image.")


class PowerWindow(PoolWindow):
    p: float = arg(2.0, "The order of the norm.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(0 < self.p < math.inf, f"p must be positive and finite, not {self.p:g}")

    def window(self, x: Spec) -> tuple[Axis, ...]:
        x.expect(FLOAT32)
        sizes = self.split_shape(x)[2]
        require(1 <= len(sizes) <= 3, f"{x} must have 3 to 5 dimensions")
        return tuple(Axis(size, 1, size) for size in sizes) if self.global_pooling else self.axes(sizes)


@register()
class LpPool(PowerWindow):
    """The Lp norm, (sum of |X| ^ p) ^ (1 / p), under a window on each channel. X has 1 to 3 spatial dimensions."""

    def infer(self, x: Spec) -> Spec:
        return self.pooled(x)

    def cpu(self, x: Spec) -> Kernel:
        if not x.size:  # its other dimensions may be too long to walk along
            return engines.Constant(np.float32(0))
        return nn.PowerPool(x.shape[-1] if self.channels_last else 1, self.three_axes(x), self.p)
