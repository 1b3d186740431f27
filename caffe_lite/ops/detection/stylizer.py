"""The first and last operators of the style-transfer models, which take and give a camera's packed pixels."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from caffe_lite._ext.ops import detection
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8, Array

NOISE_LIMIT = 1 << 22
# A short pattern is repeated to at least this many pixels, which the kernel then does at a time.
SHORTEST_RUN = 1024


def expect_mean(mean: Spec) -> None:
    mean.expect(FLOAT32)
    require(mean.size == 3, f"{mean} must have 3 values")


@register()
class PackedInt8BGRANHWCToNCHWCStylizerPreprocess(RandomOperator):
    """Turns uint8 BGRA `pixels` [N, H, W, 4] into float planes [N, 3, H, W], less `mean` [3] and plus Gaussian noise.

    The noise is a short pattern, drawn once, that repeats along each image's pixels and channels.
    """

    inputs = "pixels mean"

    noise_std: float = arg(10.0, "The noise's standard deviation.")
    noise_size: int = arg(491, "The length of the pattern.")

    def check_arguments(self) -> None:
        require(0 <= self.noise_std < math.inf, f"noise_std cannot be {self.noise_std}")
        require(0 < self.noise_size <= NOISE_LIMIT, f"noise_size must be from 1 to {NOISE_LIMIT}")

    @property
    def is_pure(self) -> bool:
        return self.noise_std == 0

    @cached_property
    def noise(self) -> Array:
        """[3, pixels], for a whole number of the pattern's periods."""
        pattern = self.noise_std * np.random.default_rng(self.stream).standard_normal(self.noise_size)
        pixels = np.tile(pattern, 3 * math.ceil(SHORTEST_RUN / self.noise_size)).reshape(-1, 3)
        return np.ascontiguousarray(pixels.T, FLOAT32)

    def infer(self, pixels: Spec, mean: Spec) -> Spec:
        pixels.expect(UINT8, rank=4)
        pixels.expect(shape=(*pixels.shape[:3], 4))
        expect_mean(mean)
        return Spec([pixels.shape[0], 3, *pixels.shape[1:3]])

    def cpu(self, pixels: Spec, mean: Spec) -> Kernel:
        return detection.UnpackPixels(self.noise)

    def flops(self, pixels: Spec, mean: Spec) -> int:
        return 2 * 3 * pixels.size_to(3)


@register()
class BRGNCHWCToPackedInt8BGRAStylizerDeprocess(Operator):
    """Adds `mean` [3] to float planes [N, 3, H, W], and packs them as opaque uint8 BGRA `pixels` [N, H, W, 4].

    Values are clamped and then rounded down; NaN gives 0.
    """

    inputs = "X mean"
    outputs = "pixels"

    def infer(self, x: Spec, mean: Spec) -> Spec:
        x.expect(FLOAT32, rank=4)
        x.expect(shape=(x.shape[0], 3, *x.shape[2:]))
        expect_mean(mean)
        return Spec([x.shape[0], *x.shape[2:], 4], UINT8)

    def cpu(self, x: Spec, mean: Spec) -> Kernel:
        return detection.PackPixels()

    def flops(self, x: Spec, mean: Spec) -> int:
        return x.size
