"""Operators that describe how the values of some tensors are spread."""

from __future__ import annotations

import math

import numpy as np

from caffe_lite._ext.ops import features
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import INT64, REALS, DType


class OnAllValues(Operator):
    inputs = "X+"

    def dtype_of(self, inputs: tuple[Spec, ...]) -> DType:
        inputs[0].expect(*REALS)
        for x in inputs:
            x.expect(inputs[0].dtype)
        return inputs[0].dtype

    def flops(self, *inputs: Spec) -> int:
        return sum(x.size for x in inputs)


@register()
class SelfBinningHistogram(OnAllValues):
    """A histogram of the finite values of all inputs, whose bins reach from the least to just above the greatest.

    Both outputs have `num_bins + 1` items. The int64 count i is of the values in [edge i, edge i + 1), and the last is
    0. If all values are equal, so are all edges, and the first bin has them. Without values both outputs are zeros.
    """

    outputs = "edges counts"
    num_bins: int = arg(REQUIRED, "The number of bins.")
    bin_spacing: str = arg("linear", "`linear` or `logarithmic`.")
    logspace_start: float = arg(float(np.float32(1e-24)), "Logarithmic bins count any lower value as this one.")
    magnitudes: bool = arg(False, "Whether to take the absolute values.", "abs")

    def check_arguments(self) -> None:
        require(self.num_bins > 0, f"num_bins must be positive, not {self.num_bins}")
        spacing = self.bin_spacing
        require(spacing in ("linear", "logarithmic"), f"bin_spacing must be linear or logarithmic, not {spacing!r}")
        require(0 < self.logspace_start < math.inf, "logspace_start must be positive and finite")

    def infer(self, *inputs: Spec) -> tuple[Spec, Spec]:
        return Spec([self.num_bins + 1], self.dtype_of(inputs)), Spec([self.num_bins + 1], INT64)

    def cpu(self, *_: Spec) -> Kernel:
        return features.FittedHistogram(self.bin_spacing == "logarithmic", self.logspace_start, self.magnitudes)


@register()
class Quantile(OnAllValues):
    """The least of the values of all inputs that a given share of them don't exceed, as a vector of one item.

    It is exact, so Caffe2's `tol` changes nothing. NaN counts as the greatest value.
    """

    quantile: float = arg(REQUIRED, "The share, from 0 to 1.")
    magnitudes: bool = arg(True, "Whether to take the absolute values.", "abs")

    def check_arguments(self) -> None:
        require(0 <= self.quantile <= 1, f"quantile must be from 0 to 1, not {self.quantile:g}")

    def infer(self, *inputs: Spec) -> Spec:
        require(sum(x.size for x in inputs) > 0, "its inputs have no values")
        return Spec([1], self.dtype_of(inputs))

    def cpu(self, *_: Spec) -> Kernel:
        return features.Quantile(self.quantile, self.magnitudes)
