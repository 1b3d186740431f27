"""FBGEMM's products, whose weights are float16."""

from __future__ import annotations

from caffe_lite.ops import Spec, arg, register, require
from caffe_lite.ops.engines.spelling import Spelling, SpeltOperator
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import FLOAT16
from caffe_lite.proto.arguments import make_operator


class _OnTensors(SpeltOperator):
    def write(self, spelling: Spelling, kind: str, *inputs: str, **arguments: object) -> None:
        """The last operator."""
        for name in self.definition.input:
            require(name not in spelling.held, f"input {name!r} is not a plain tensor")
        spelling.write(make_operator(kind, inputs, self.definition.output, arguments))
        spelling.held.pop(self.definition.output[0], None)


@register("FbGemmPack", "FbGemmPackTranspose")
class FbGemmPack(_OnTensors):
    """Weights [N, K] as the float16 tensor that FbFCPacked takes. FbGemmPackTranspose takes them as [K, N]."""

    inputs, outputs = "W", "packed"
    axis_w: int = arg(1, "The axis at which W is split into its rows and its columns.")

    def infer(self, w: Spec) -> Spec:
        axis = w.axis(self.axis_w, past_end=True)
        shape = [w.size_to(axis), w.size_from(axis)]
        return Spec(shape if self.type == "FbGemmPack" else shape[::-1], FLOAT16)

    def spell(self, spelling: Spelling) -> None:
        w = spelling.add("Flatten", self.definition.input[0], axis=self.axis_w)
        self.write(spelling, "FloatToHalf", w if self.type == "FbGemmPack" else spelling.add("Transpose", w), clip=1)


@register()
class FbFCPacked(_OnTensors):
    """FC in float32, with the float16 weights that FbGemmPack made."""

    inputs = "X W b"
    parameters = (1, 2)
    axis: int = arg(1, "The axis at which X is split into its rows and its columns.")

    def infer(self, x: Spec, w: Spec, b: Spec) -> list[Spec]:
        fc = registry.create(make_operator("FC", self.definition.input, self.definition.output, {"axis": self.axis}))
        return fc.infer_all([x, Spec(w.shape, name=w.name), b])

    def flops(self, x: Spec, w: Spec, b: Spec) -> int:
        return 2 * x.size * b.size

    def spell(self, spelling: Spelling) -> None:
        x, w, b = self.definition.input
        self.write(spelling, "FC", x, spelling.cast(w), b, axis=self.axis)
