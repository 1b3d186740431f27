"""Into Int8 blobs and out of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, Spec, arg, register, require
from caffe_lite.ops.engines.spelling import Coded, Spelling, SpeltOperator
from caffe_lite.ops.int8.base import Int8Operator
from caffe_lite.ops.schema.dtypes import INT32, UINT8, Array, DType
from caffe_lite.ops.schema.int8_tensor import Int8Tensor, Int8TensorCPU, check_coding
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.tensor.fills import array_of_argument
from caffe_lite.proto import caffe2_pb2


@register()
class Int8Quantize(Int8Operator):
    """An Int8 tensor of float32 X: X / Y_scale, rounded to even, plus Y_zero_point, within 0 and 255."""

    coded_inputs = 0


@register()
class Quantize(Int8Quantize):
    """Int8Quantize with the DNNLOWP engine."""

    needs_dnnlowp = True


@register("Int8Dequantize", "Dequantize", "Int8DequantizeRowWise")
class Int8Dequantize(SpeltOperator):
    """The float32 tensor that an Int8 tensor stands for: (X - its zero point) * its scale."""

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape)

    def spell(self, spelling: Spelling) -> None:
        (name,), (output,) = self.definition.input, self.definition.output
        x = spelling.held.get(name)
        require(isinstance(x, Coded), f"input {name!r} is not an Int8 tensor")
        assert isinstance(x, Coded)
        spelling.write(caffe2_pb2.OperatorDef(type="Copy", input=[spelling.floats(x)], output=[output]))
        spelling.held.pop(output, None)


class _Int8Fill(SpeltOperator):
    inputs = ""
    dtype: ClassVar[DType]
    shape: tuple[int, ...] = arg((), "The output's shape; a scalar by default.")
    Y_scale: float = arg(1.0, "The scale.")
    Y_zero_point: int = arg(0, "The zero point.")

    def check_arguments(self) -> None:
        check_coding(self.dtype, self.Y_scale, self.Y_zero_point)
        require(min(self.shape, default=0) >= 0, f"the shape {list(self.shape)} has a negative size")

    def items(self) -> Array:
        raise NotImplementedError

    @cached_property
    def content(self) -> Int8TensorCPU:
        items, size = self.items(), self.infer_all([])[0].size
        require(items.size == size, f"the shape {list(self.shape)} needs {size} values, but there are {items.size}")
        return Int8TensorCPU.of(Int8Tensor(items.reshape(self.shape), self.Y_scale, self.Y_zero_point))

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def spell(self, spelling: Spelling) -> None:
        spelling.hold(self.definition.output[0], self.content)

    def prepare(self, scope: Scope) -> Action:
        def fill(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            outputs[0].reset(self.content)

        return fill


@register()
class Int8GivenTensorFill(_Int8Fill):
    """Makes an Int8 tensor of uint8: how an init net holds quantized weights."""

    dtype = UINT8
    values: bytes = arg(b"", "One byte for each item, in row-major order.")

    def items(self) -> Array:
        return np.frombuffer(self.values, UINT8)


@register()
class Int8GivenIntTensorFill(_Int8Fill):
    """Makes an Int8 tensor of int32: how an init net holds a quantized bias."""

    dtype = INT32
    values: caffe2_pb2.Argument | None = arg(None, "One integer for each item, in row-major order.")

    def items(self) -> Array:
        return array_of_argument(self.values, INT32)
