"""Arrays as the operators that make them, in forms that Caffe2 runs too."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops.dtypes import BOOL, BYTES, CODES, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, UINT8, Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

_FILLS = {FLOAT32: "", FLOAT64: "Double", INT16: "Int16", INT32: "Int", INT64: "Int64", BOOL: "Bool", BYTES: "String"}


def operators_making(name: str, array: Array) -> list[caffe2_pb2.OperatorDef]:
    def fill(kind: str, values: object) -> caffe2_pb2.OperatorDef:
        return make_operator(f"GivenTensor{kind}Fill", [], [name], {"shape": array.shape, "values": values})

    if array.dtype == FLOAT64:
        with np.errstate(over="ignore"):
            if not np.array_equal(array.astype(FLOAT32), array, equal_nan=True):
                raise ValueError(f"blob {name!r} is float64, but a net holds float32: cast it, or export a database")
    if array.dtype in _FILLS:
        return [fill(_FILLS[array.dtype], array)]
    if array.dtype == UINT8:
        return [fill("ByteStringToUInt8", [array.tobytes()])]
    wide = f"{name}/wide"  # Caffe2 converts only out of place
    if array.dtype == FLOAT16:
        return [*operators_making(wide, array.astype(FLOAT32)), make_operator("FloatToHalf", [wide], [name])]
    if array.dtype not in CODES:
        raise ValueError(f"blob {name!r} is {array.dtype}, which no tensor holds")
    narrow = make_operator("Cast", [wide], [name], {"to": CODES[array.dtype]})
    return [*operators_making(wide, array.astype(INT32)), narrow]
