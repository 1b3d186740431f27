"""Operators that pool a feature map over each region of interest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.detection.boxes import INDEX_LIMIT, ROTATED, UPRIGHT, expect_rois
from caffe_lite.ops.nn.window import SIZE_LIMIT, ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32

SAMPLING_LIMIT = 256


class RegionOperator(Operator):
    inputs = "X rois"

    spatial_scale: float = arg(1.0, "The size of `X` over that of the image, in whose pixels the RoIs are.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(0 <= self.spatial_scale < math.inf, f"spatial_scale cannot be {self.spatial_scale}")

    def check_sizes(self, *names: str) -> None:
        for name in names:
            require(0 < getattr(self, name) < SIZE_LIMIT, f"{name} {getattr(self, name)} is not positive, or too large")

    def pooled(self, x: Spec, rois: Spec) -> list[Spec]:
        """Checks both, and gives the outputs."""
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> Spec | Sequence[Spec]:
        return self.pooled(*inputs)

    def flops(self, *inputs: Spec) -> int:
        """The pixels that a bin covers depend on the data, so it counts as one."""
        return self.infer_all(inputs)[0].size


class BinnedOperator(RegionOperator):
    pooled_h: int = arg(1, "The number of bins down an RoI.")
    pooled_w: int = arg(1, "The number of bins across an RoI.")

    def check_arguments(self) -> None:
        super().check_arguments()
        self.check_sizes("pooled_h", "pooled_w")


class AlignOperator(BinnedOperator, ImageOperator):
    fields: ClassVar[int]

    sampling_ratio: int = arg(-1, "The samples along each side of a bin; if not positive, one for each pixel.")
    aligned: bool = arg(False, "If true, pixel i's centre is at i + 0.5. If false it is at i, and no side is below 1.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.sampling_ratio <= SAMPLING_LIMIT, f"sampling_ratio cannot be above {SAMPLING_LIMIT}")

    def pooled(self, x: Spec, rois: Spec) -> list[Spec]:
        x.expect(FLOAT32, rank=4)
        _, channels, sizes = self.split_shape(x)
        if rois.shape != (0,):
            expect_rois(rois, self.fields)
        require(all(sizes) or not rois.size, f"{x} has no pixels to sample")
        return [Spec(self.join_shape(rois.shape[0], channels, (self.pooled_h, self.pooled_w)))]

    def sampler(self) -> detection.Align:
        loop = detection.AlignRotated if self.fields == ROTATED else detection.AlignUpright
        return loop(self.channels_last, self.spatial_scale, self.sampling_ratio, self.aligned)

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.sampler()


@register()
class RoIAlign(AlignOperator):
    """Divides each RoI into bins, and gives each bin the mean of a grid of bilinear samples of `X`.

    `X` is [N, C, H, W] and `Y` is [R, C, pooled_h, pooled_w], or both have their channels last. `rois` is [R, 5]: an
    image's index, x1, y1, x2 and y2; with four columns all are in the first image. A sample that is more than a pixel
    outside `X` is 0.
    """

    fields = UPRIGHT
    allow_inverted: bool = arg(False, "Whether an `aligned` RoI may end before it starts, as in ONNX. For the CPU.")

    def cpu(self, *inputs: Spec) -> Kernel:
        sampler = self.sampler()
        sampler.allows_inverted = self.allow_inverted
        return sampler


@register()
class RoIAlignRotated(AlignOperator):
    """RoIAlign for rotated boxes.

    `rois` is [R, 6]: an image's index, the centre's x and y, the width, the height, and the angle in degrees
    anticlockwise. With five columns all are in the first image.
    """

    fields = ROTATED


@register("RoIPool", "RoIPoolF")
class RoIPool(BinnedOperator):
    """Rounds each RoI to whole pixels of `X`, divides it into bins, and gives each bin its largest value.

    `X` is [N, C, H, W], `rois` is as for RoIAlign, and `Y` is [R, C, pooled_h, pooled_w]. `argmaxes` holds each value's
    index in its plane of `X`. A bin outside `X` gives 0 and -1, and one that holds a NaN gives NaN.
    """

    outputs = "Y argmaxes?"

    order: str = arg("NCHW", "Only `NCHW`.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.order.upper() == "NCHW", f"order must be NCHW, not {self.order!r}")

    def pooled(self, x: Spec, rois: Spec) -> list[Spec]:
        x.expect(FLOAT32, rank=4)
        require(x.size_from(2) < INDEX_LIMIT, f"{x} has too many pixels")
        expect_rois(rois, UPRIGHT)
        shape = (rois.shape[0], x.shape[1], self.pooled_h, self.pooled_w)
        return [Spec(shape), Spec(shape, INT32)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.PoolLargest(self.spatial_scale)


@register()
class PSRoIPool(RegionOperator):
    """R-FCN's position-sensitive pooling: each bin of each output channel is the mean of a channel of its own.

    `X` is [N, output_dim * group_size², H, W], `rois` is as for RoIAlign, and `Y` is
    [R, output_dim, group_size, group_size]. `channels` holds the channel of `X` that each item came from.
    """

    outputs = "Y channels?"

    group_size: int = arg(1, "The number of bins along each side of an RoI.")
    output_dim: int = arg(1, "The number of channels in `Y`.")

    def check_arguments(self) -> None:
        super().check_arguments()
        self.check_sizes("group_size", "output_dim")

    def pooled(self, x: Spec, rois: Spec) -> list[Spec]:
        x.expect(FLOAT32, rank=4)
        expect_rois(rois, UPRIGHT)
        shape = (rois.shape[0], self.output_dim, self.group_size, self.group_size)
        channels = math.prod(shape[1:])
        require(x.shape[1] == channels, f"{x} must have output_dim * group_size² channels, which is {channels}")
        return [Spec(shape), Spec(shape, INT32)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return detection.PoolByPosition(self.spatial_scale)
