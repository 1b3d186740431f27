"""Codes whose meaning is kept apart from them: a scale and a bias for each row or for all, or a codebook."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.ops import quantize, ragged
from caffe_lite.ops import REQUIRED, Action, Kernel, Operator, Spec, arg, in_python, register, require
from caffe_lite.ops.ragged.segments import SUMS, LengthsReduction
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT32, INT32, UINT8, UINT16, Array


def _check_rows(codes: Spec, scale_bias: Spec) -> None:
    codes.expect(UINT8, min_rank=1)
    scale_bias.expect(FLOAT32, shape=[codes.shape[0], 2])


@register()
class FloatToRowwiseQuantized8Bits(Operator):
    """Quantizes each row of X [rows, ...] to the nearest of 256 even steps from its least item to its greatest.

    The uint8 `codes` have X's shape, and `scale_bias` is [rows, 2]. An item is its code times the scale, plus the bias.
    """

    outputs = "codes scale_bias"

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        x.expect(FLOAT32, min_rank=1)
        return Spec(x.shape, UINT8), Spec([x.shape[0], 2])

    def cpu(self, x: Spec) -> Kernel:
        return quantize.SplitRows()

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class Rowwise8BitQuantizedToFloat(Operator):
    """Restores the rows that FloatToRowwiseQuantized8Bits gave."""

    inputs = "codes scale_bias"

    def infer(self, codes: Spec, scale_bias: Spec) -> Spec:
        _check_rows(codes, scale_bias)
        return Spec(codes.shape)

    def cpu(self, *_: Spec) -> Kernel:
        return quantize.JoinRows()

    def flops(self, codes: Spec, scale_bias: Spec) -> int:
        return 2 * codes.size


class ByteBags(LengthsReduction):
    extra_inputs = ("scale_bias",)
    data_doc = "`data` and `scale_bias` are the outputs of FloatToRowwiseQuantized8Bits."
    engine = ragged.ByLengthsApart

    def rows(self, data: Spec) -> tuple[str, tuple[int, ...]]:
        return "fused8", data.shape[1:]

    def infer(self, *inputs: Spec) -> Spec:
        _check_rows(inputs[0], inputs[-1])
        return super().infer(*inputs[:-1])


BYTE_BAGS = {f"SparseLengths{reducer}8BitsRowwise": reducer for reducer in (*SUMS, "WeightedMean")}
for _name, _reducer in BYTE_BAGS.items():
    ByteBags.define(_name, _reducer, sparse=True)


@register()
class ByteWeightDequant(Operator):
    """Restores weights from bytes that are even steps from `min` to `max`. They are uint8 items, or one string."""

    inputs = "codes"
    shape: tuple[int, ...] = arg(REQUIRED, "The output's shape.")
    low: float = arg(-3.0, "The value of code 0.", "min")
    high: float = arg(3.0, "The value of code 255.", "max")

    def infer(self, codes: Spec) -> Spec:
        codes.expect(UINT8, BYTES)
        require(min(self.shape, default=0) >= 0, f"shape {list(self.shape)} has a negative size")
        y = Spec(self.shape)
        require(
            codes.size == (y.size if codes.dtype == UINT8 else 1), f"{codes} doesn't fill the shape {list(y.shape)}"
        )
        return y

    def cpu(self, codes: Spec) -> Kernel | Action:
        y, scale = self.infer(codes), (self.high - self.low) / 255
        if codes.dtype == UINT8:
            return quantize.RestoreBytes(scale, self.low)

        def restore(strings: Array) -> Array:
            items = np.frombuffer(strings.item(), UINT8)
            require(items.size == y.size, f"the {items.size} bytes of {codes} don't fill the shape {list(y.shape)}")
            return np.asarray(items * np.float32(scale) + np.float32(self.low)).reshape(y.shape)

        return in_python(restore)


def decoded(codebook: Spec, codes: Sequence[Spec]) -> list[Spec]:
    codebook.expect(FLOAT32, rank=1)
    for spec in codes:
        spec.expect(UINT8, UINT16, INT32)
    return [Spec(spec.shape) for spec in codes]


@register()
class QuantDecode(Operator):
    """For each tensor of uint8, uint16 or int32 codes, the items of the vector `codebook` that they name."""

    inputs = "codebook codes+"
    outputs = "values+"
    parameters = (0,)

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 1, "it takes an output for each tensor of codes")

    def infer(self, codebook: Spec, *codes: Spec) -> list[Spec]:
        return decoded(codebook, codes)

    def cpu(self, *_: Spec) -> Kernel:
        return quantize.Decode(False)
