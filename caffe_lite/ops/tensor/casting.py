"""Converting between dtypes."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.memory import require_objects
from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Action, Kernel, Operator, Spec, arg, in_python, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT16, FLOAT32, Array
from caffe_lite.ops.schema.reading import dtype_named_by
from caffe_lite.proto import caffe2_pb2


def _as_text(x: Array) -> Array:
    require_objects(x.size, "strings")
    pattern = b"%f" if x.dtype.kind == "f" else b"%d"
    return np.array([pattern % item for item in x.ravel().tolist()], BYTES).reshape(x.shape)


@register()
class Cast(Operator):
    """Converts each item to another dtype.

    A float loses its fraction, and an integer that doesn't fit wraps. NaN, and a float beyond int32 (for int64, beyond
    that), converts as that type's least value does. float16 goes by way of float32. Numbers become bytes in decimal,
    floats with six places; bytes become nothing else.
    """

    to: caffe2_pb2.Argument | None = arg(None, 'A TensorProto.DataType code, or its name, as in "float" (the default).')

    def check_arguments(self) -> None:
        self.dtype = dtype_named_by(self.to)

    def infer(self, x: Spec) -> Spec:
        require(x.dtype != BYTES or self.dtype == BYTES, f"{x} cannot be converted to numbers")
        return Spec(x.shape, self.dtype)

    def cpu(self, x: Spec) -> Kernel | Action:
        if self.dtype == BYTES:
            return in_python(np.copy if x.dtype == BYTES else _as_text)
        if {x.dtype, self.dtype} == {FLOAT16, FLOAT32}:
            return tensor.ConvertHalf()
        return plain_copy(x.size) if x.dtype == self.dtype else tensor.Cast()

    @property
    def is_elementwise(self) -> bool:
        return True
