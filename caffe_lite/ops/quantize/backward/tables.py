"""The gradient of a codebook. Nothing flows into or out of quantized rows."""

from __future__ import annotations

from caffe_lite._ext.ops import quantize
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.quantize.tables import BYTE_BAGS, decoded
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule, no_gradient

no_gradient("FloatToRowwiseQuantized8Bits", "Rowwise8BitQuantizedToFloat", "ByteWeightDequant", *BYTE_BAGS)


@register()
class QuantDecodeGradient(Operator):
    """Adds each item of the gradients to the place that its code names. The inputs end with one for each of `codes`."""

    inputs = "codebook codes_then_dvalues+"
    outputs = "dcodebook"

    def check_arguments(self) -> None:
        require(self.input_count % 2, "it takes a gradient for each tensor of codes")

    def infer(self, codebook: Spec, *others: Spec) -> Spec:
        count = len(others) // 2
        for values, gradient in zip(decoded(codebook, others[:count]), others[count:]):
            gradient.expect(FLOAT32, shape=values.shape)
        return codebook

    def cpu(self, *_: Spec) -> Kernel:
        return quantize.Decode(True)


@gradient_rule("QuantDecode")
def _decode(g: Backward) -> None:
    g.add("QuantDecodeGradient", [*g.x, *map(g.dy_or_zeros, range(len(g.y)))], [g.dx()])
