"""A conversion's gradient is the opposite conversion. Nothing flows into or out of quantized rows."""

from caffe_lite.ops.quantize.fused import DEFINED
from caffe_lite.ops.schema.gradients import Backward, gradient_rule, no_gradient

no_gradient(*(name for names in DEFINED.values() for name in names))
no_gradient("FloatToFusedRandRowwiseQuantized", "FusedRandRowwiseQuantizedToFloat", "SparseLengthsSumSparseLookup")


@gradient_rule("FloatToHalf", "HalfToFloat")
def _convert(g: Backward) -> None:
    g.add("HalfToFloat" if g.definition.type == "FloatToHalf" else "FloatToHalf", [g.dy()], [g.dx()])
