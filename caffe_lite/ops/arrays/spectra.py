"""The discrete Fourier transform, and the mel scale."""

from __future__ import annotations

import math

import numpy as np

from caffe_lite._ext.ops import arrays
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, INDICES, REALS, Array
from caffe_lite.ops.schema.reading import single_value

LONGEST = 2**40  # keeps the kernel's products of positions within int64


@register()
class DFT(Operator):
    """The discrete Fourier transform of real signals [..., n, 1] or complex ones [..., n, 2], giving [..., length, 2].

    Each signal is cut, or padded with zeros, to `length`, which is n by default.
    """

    inputs = "X length?"
    inverse: bool = arg(False, "Whether it is the inverse transform, which divides by the length.")
    onesided: bool = arg(
        False,
        "Whether the spectrum is a real signal's first length / 2 + 1 items. "
        "Then the inverse is real, and its length is 2 (n - 1) by default.",
    )

    def length(self, x: Spec, given: Spec | None = None) -> int:
        usual = 2 * (x.shape[-2] - 1) if self.inverse and self.onesided else x.shape[-2]
        length: int = usual if given is None else single_value(given, *INDICES)
        require(0 < length < LONGEST, f"a length of {length} is not positive, or too large")
        return length

    def infer(self, x: Spec, given: Spec | None = None) -> Spec:
        x.expect(*REALS, min_rank=2)
        require(x.shape[-1] in (1, 2), f"the last size of {x} must be 1 for real numbers, or 2 for complex ones")
        length = self.length(x, given)
        if self.onesided and not self.inverse:
            require(x.shape[-1] == 1, f"{x} is complex, so its spectrum has two sides")
            return Spec([*x.shape[:-2], length // 2 + 1, 2], x.dtype)
        return Spec([*x.shape[:-2], length, 1 if self.onesided else 2], x.dtype)

    def cpu(self, x: Spec, given: Spec | None = None) -> Kernel:
        return arrays.Fourier(self.length(x, given), self.inverse, self.onesided)

    def flops(self, x: Spec, given: Spec | None = None) -> int:
        return 32 * self.infer(x, given).size


def _mel_weights(bands: int, length: int, rate: int, lowest: float, highest: float) -> Array:
    """ONNX rounds the triangles' corners down to whole bins, and leaves the last of its steps unused."""
    mels = np.linspace(math.log1p(lowest / 700), math.log1p(highest / 700), bands + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(mels) // rate
    left, centre, right, bins = corners[:-2], corners[1:-1], corners[2:], np.arange(length // 2 + 1)[:, None]
    rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
    return np.where(bins == centre, 1.0, np.maximum(np.where(bins < centre, rising, falling), 0))


@register()
class MelWeightMatrix(Operator):
    """The float64 matrix [length / 2 + 1, bands] that turns a one-sided spectrum into triangular mel bands.

    The inputs have one item each: three integers, and two float32 frequencies in hertz.
    """

    inputs = "bands length sample_rate lowest highest"
    dtype = FLOAT64

    def infer(self, *inputs: Spec) -> Spec:
        bands, length, rate = (single_value(each, *INDICES) for each in inputs[:3])
        lowest, highest = (single_value(each, FLOAT32) for each in inputs[3:])
        require(min(bands, length, rate) > 0, "the bands, the length and the sample rate must be positive")
        require(0 <= lowest <= highest < math.inf, f"the frequencies cannot be from {lowest} to {highest}")
        return Spec([length // 2 + 1, bands], FLOAT64)

    def cpu(self, *inputs: Spec) -> Kernel:
        return Constant(_mel_weights(*(each.value.item() for each in inputs)))
