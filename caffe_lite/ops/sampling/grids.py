"""GridSample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from caffe_lite._ext.ops import sampling
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.nn.window import ImageOperator
from caffe_lite.ops.schema.dtypes import FLOAT32

PADDINGS = ("zeros", "border", "reflection")
# The kernels hold places as float32 and pixels' numbers as int32.
LONGEST_SIDE, MOST_PIXELS = 2**21, 2**31 - 1


def expect_sampled(x: Spec, sizes: Sequence[int]) -> None:
    """Raises unless the kernels can interpolate in a tensor with these spatial sizes."""
    require(min(sizes) > 0, f"{x} has no pixels to sample")
    require(
        max(sizes) <= LONGEST_SIDE and math.prod(sizes) <= MOST_PIXELS,
        f"{x} is too large: a side may have {LONGEST_SIDE:,} pixels, and an image {MOST_PIXELS:,}",
    )


def transposed(pipeline: Pipeline, x: Spec, axes: Sequence[int]) -> Spec:
    y = copies.transposed(x, axes)
    pipeline.add(copies.transpose(x, axes), [x], [y])
    return y


class Sampler(NamedTuple):
    """As in kernels/sampling.h."""

    sizes: tuple[int, ...]  # the width first
    channels: int
    points: int
    nearest: bool
    padding: int
    align_corners: bool

    @property
    def pixels(self) -> int:
        return math.prod(self.sizes)

    @property
    def taps(self) -> int:
        return 1 if self.nearest else 1 << len(self.sizes)

    def repays_transposing(self, fewest_channels: int) -> bool:
        """With its channels side by side, a pixel is read in whole vectors."""
        return not self.nearest and self.channels >= fewest_channels and self.points * self.taps >= 2 * self.pixels


class Sampling(ImageOperator):
    """What GridSample and its gradient share."""

    mode: str = arg("bilinear", "`bilinear`, which is trilinear in a volume, or `nearest`, with ties to even.")
    padding_mode: str = arg("zeros", "What lies outside the image: `zeros`, its `border`, or its `reflection`.")
    align_corners: bool = arg(False, "Whether -1 and 1 are the outermost pixels' centres, not their outer edges.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.mode in ("bilinear", "nearest"), f"mode must be bilinear or nearest, not {self.mode!r}")
        require(
            self.padding_mode in PADDINGS,
            f"padding_mode must be zeros, border or reflection, not {self.padding_mode!r}",
        )

    def sampled(self, x: Spec, grid: Spec) -> Spec:
        """Checks the inputs, and gives Y."""
        x.expect(FLOAT32)
        require(x.rank in (4, 5), f"{x} must have 4 or 5 dimensions")
        batch, channels, sizes = self.split_shape(x)
        grid.expect(FLOAT32, rank=x.rank)
        grid.expect(shape=[batch, *grid.shape[1:-1], len(sizes)])
        expect_sampled(x, sizes)
        return Spec(self.join_shape(batch, channels, grid.shape[1:-1]))

    def sampler(self, x: Spec, grid: Spec) -> Sampler:
        _, channels, sizes = self.split_shape(x)
        points, padding = math.prod(grid.shape[1:-1]), PADDINGS.index(self.padding_mode)
        return Sampler(sizes[::-1], channels, points, self.mode == "nearest", padding, self.align_corners)


@register()
class GridSample(Sampling):
    """Samples X [N, C, H, W] at the points of `grid` [N, h, w, 2], giving [N, C, h, w], as PyTorch's `grid_sample`.

    A point is (x, y), each from -1 to 1 across the image. A volume [N, C, D, H, W] takes points (x, y, z) in a `grid`
    [N, d, h, w, 3]. `order` bears on X and Y. A NaN coordinate gives NaN, as does an infinite one under `reflection`.
    """

    inputs = "X grid"

    def infer(self, x: Spec, grid: Spec) -> Spec:
        return self.sampled(x, grid)

    def cpu(self, x: Spec, grid: Spec) -> Kernel:
        y, sampler = self.sampled(x, grid), self.sampler(x, grid)
        if y.size == 0:
            return Kernel()
        if self.channels_last and sampler.channels > 1:
            return sampling.Sample(sampler)
        if not sampler.repays_transposing(fewest_channels=3):
            return sampling.Sample(sampler, planar_input=True)
        pipeline = Pipeline([x, grid], [y])
        image = transposed(pipeline, x, copies.to_channels_last(x.rank))
        pipeline.add(sampling.Sample(sampler, planar_output=True), [image, grid], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, grid: Spec) -> int:
        return 2 * self.sampled(x, grid).size * self.sampler(x, grid).taps
