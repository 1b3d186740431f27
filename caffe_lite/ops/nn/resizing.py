"""Resizing images."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.nn.window import SIZE_LIMIT, ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.sizes import times_float32


def scaled(size: int, scale: float) -> int:
    """Sizes and positions are worked out in float32, whose rounding decides which pixel is the nearest."""
    require(0 < scale < math.inf, f"a scale must be positive and finite, not {scale:g}")
    require(size < math.ceil(SIZE_LIMIT / scale), f"a size of {size} times {scale:g} is too large")
    return size * int(scale) if scale == int(scale) else times_float32(size, scale)


def nearest(size: int, scale: float) -> nn.Positions:
    return nn.Scaled(size, scaled(size, scale), scale)


def corners_aligned(size: int, scale: float) -> nn.Positions:
    return nn.Stretched(size, scaled(size, scale), "align_corners")


class Scaling(ImageOperator):
    engine: ClassVar[type[nn.GridKernel]]
    positions: Callable[[int, float], nn.Positions]
    height_scale: float = arg(1.0, "The factor for the height, unless the input `scales` is given.")
    width_scale: float = arg(1.0, "The factor for the width, unless the input `scales` is given.")

    def factors(self, scales: Spec | None) -> list[float]:
        if scales is None:
            return [self.height_scale, self.width_scale]
        scales.expect(FLOAT32, shape=[2])
        return [float(scale) for scale in scales.value]

    def resized(self, x: Spec, scales: Spec | None) -> Spec:
        x.expect(FLOAT32, rank=4)
        batch, channels, sizes = self.split_shape(x)
        return Spec(self.join_shape(batch, channels, tuple(map(scaled, sizes, self.factors(scales)))))

    def kernel(self, x: Spec, scales: Spec | None) -> Kernel:
        _, channels, sizes = self.split_shape(x)
        down, across = map(self.positions, sizes, self.factors(scales))
        return self.engine(down, across, channels if self.channels_last else 1)


class Resize(Scaling):
    inputs = "X scales?"

    def infer(self, x: Spec, scales: Spec | None = None) -> Spec:
        return self.resized(x, scales)

    def cpu(self, x: Spec, scales: Spec | None = None) -> Kernel:
        return self.kernel(x, scales) if self.resized(x, scales).size else Kernel()


@register()
class ResizeNearest(Resize):
    """Resizes 2-D images: output row i is input row floor(i / scale), and likewise for the columns.

    The output's height and width are the input's times their scales, rounded down. `scales` is [height, width].
    """

    engine = nn.Regrid
    positions = staticmethod(nearest)


@register()
class ResizeNearest3D(ImageOperator):
    """ResizeNearest for videos, X [N, C, T, H, W] or [N, T, H, W, C]."""

    temporal_scale: float = arg(1.0, "The factor for the number of frames.")
    height_scale: float = arg(1.0, "The factor for the height.")
    width_scale: float = arg(1.0, "The factor for the width.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, rank=5)
        batch, channels, sizes = self.split_shape(x)
        scales = self.temporal_scale, self.height_scale, self.width_scale
        return Spec(self.join_shape(batch, channels, tuple(map(scaled, sizes, scales))))

    def passes(self, x: Spec, engine: type[nn.GridKernel]) -> tuple[Kernel, Spec, Kernel]:
        """The kernel within frames, the video of resized frames, and the kernel along time."""
        batch, channels, (frames, height, width) = self.split_shape(x)
        depth = channels if self.channels_last else 1
        sizes = scaled(height, self.height_scale), scaled(width, self.width_scale)
        within = engine(nearest(height, self.height_scale), nearest(width, self.width_scale), depth)
        along = engine(nearest(frames, self.temporal_scale), nearest(1, 1), math.prod(sizes) * depth)
        return within, Spec(self.join_shape(batch, channels, (frames, *sizes))), along

    def cpu(self, x: Spec) -> Kernel:
        y = self.infer(x)
        if y.size == 0:
            return Kernel()
        within, resized, along = self.passes(x, nn.Regrid)
        if self.temporal_scale == 1:
            return within
        pipeline = Pipeline([x], [y])
        pipeline.add(within, [x], [resized])
        pipeline.add(along, [resized], [y])
        return pipeline.kernel()


@register()
class UpsampleBilinear(Resize):
    """Resizes 2-D images by bilinear interpolation, with the corner pixels of the input and the output aligned.

    The output's height and width are the input's times their scales, rounded down. `scales` is [height, width].
    """

    engine = nn.Bilinear
    positions = staticmethod(corners_aligned)

    def flops(self, x: Spec, scales: Spec | None = None) -> int:
        return 6 * self.infer(x, scales).size


@register()
class UpsampleNearest(Operator):
    """Repeats each item `scale` times along each of the last two dimensions, as Detectron's feature pyramids do."""

    scale: int = arg(2, "The factor for the height and the width.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, min_rank=2)
        return Spec([*x.shape[:-2], *(scaled(size, self.scale) for size in x.shape[-2:])])

    def cpu(self, x: Spec) -> Kernel:
        if x.size == 0:
            return Kernel()
        return nn.Regrid(nearest(x.shape[-2], self.scale), nearest(x.shape[-1], self.scale), 1)
