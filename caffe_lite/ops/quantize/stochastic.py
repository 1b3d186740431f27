"""Quantization with unbiased random rounding, as for gradients."""

from __future__ import annotations

from caffe_lite._ext.ops import quantize
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8

HEADER = 10  # bytes


@register()
class FloatToFusedRandRowwiseQuantized(RandomOperator):
    """Quantizes each row of float32 [rows, width] to even steps from its least item to its greatest.

    An item goes to the step below or above it, at random, so that on average it keeps its value. The device option's
    `random_seed` makes that repeatable.

    A row of the uint8 result has the bit width, the number of unused places, the least and the greatest item as
    float32, and then n bytes of codes. Item i is in byte i mod n, lowest bits first.
    """

    outputs = "quantized"

    bitwidth: int = arg(8, "The bits for an item: 1, 2, 4 or 8.")
    random: bool = arg(True, "False rounds to the nearest step.")

    def check_arguments(self) -> None:
        require(self.bitwidth in (1, 2, 4, 8), f"bitwidth must be 1, 2, 4 or 8, not {self.bitwidth}")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32, rank=2)
        return Spec([x.shape[0], HEADER + (x.shape[1] * self.bitwidth + 7) // 8], UINT8)

    def cpu(self, x: Spec) -> Kernel:
        return quantize.PackPlanes(self.bitwidth, self.stream if self.random else None)

    def flops(self, x: Spec) -> int:
        return x.size

    @property
    def is_pure(self) -> bool:
        return not self.random


@register()
class FusedRandRowwiseQuantizedToFloat(Operator):
    """Restores the result of FloatToFusedRandRowwiseQuantized to float32 [rows, width]."""

    inputs = "quantized"

    def infer(self, quantized: Spec) -> Spec:
        quantized.expect(UINT8, rank=2)
        require(quantized.shape[1] >= HEADER, f"the rows of {quantized} are too short to hold a header")
        return Spec([quantized.shape[0], None])

    def cpu(self, quantized: Spec) -> Kernel:
        return quantize.UnpackPlanes()

    def flops(self, quantized: Spec) -> int:
        """Counts an item a byte, as the bit width is in the data."""
        return 2 * quantized.shape[0] * (quantized.shape[1] - HEADER)
