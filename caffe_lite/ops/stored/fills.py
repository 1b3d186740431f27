"""Arrays as the operators that make them, in forms that Caffe2 runs too."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops.schema.dtypes import (
    BOOL,
    BYTES,
    CODES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT16,
    INT32,
    INT64,
    UINT8,
    Array,
)
from caffe_lite.ops.schema.int8_tensor import Int8Tensor
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import add_numbers, make_argument, make_operator

_FILLS = {
    FLOAT32: "",
    FLOAT64: "Double",
    INT16: "Int16",
    INT32: "Int",
    INT64: "Int64",
    BOOL: "Bool",
    BYTES: "String",
    UINT8: "ByteStringToUInt8",
}


def add_int8_fill(net: caffe2_pb2.NetDef, name: str, given: Int8Tensor) -> None:
    data, scale, zero_point = given
    kind, values = ("Tensor", data.tobytes()) if data.dtype == UINT8 else ("IntTensor", data)
    arguments = {"shape": data.shape, "values": values, "Y_scale": float(scale), "Y_zero_point": zero_point}
    net.op.append(make_operator(f"Int8Given{kind}Fill", [], [name], arguments))


def add_fill(net: caffe2_pb2.NetDef, name: str, array: Array) -> None:
    """Appends what makes a blob of this array. Its values go straight into the net: adding a message copies it."""
    if array.dtype not in CODES:
        raise ValueError(f"blob {name!r} is {array.dtype}, which no tensor holds")
    if array.dtype == FLOAT64:
        with np.errstate(over="ignore"):
            if not np.array_equal(array.astype(FLOAT32), array, equal_nan=True):
                raise ValueError(f"blob {name!r} is float64, but a net holds float32: cast it, or export a database")
    wide = f"{name}/wide"  # Caffe2 converts only out of place
    if array.dtype in _FILLS:
        net.op.append(make_operator(f"GivenTensor{_FILLS[array.dtype]}Fill", [], [name], {"shape": array.shape}))
        if array.dtype == BYTES:
            net.op[-1].arg.append(make_argument("values", array))
        elif array.dtype == UINT8:
            net.op[-1].arg.add(name="values").strings.append(array.tobytes())
        else:
            add_numbers(net.op[-1].arg.add(name="values"), array)
    elif array.dtype == FLOAT16:
        add_fill(net, wide, array.astype(FLOAT32))
        net.op.append(make_operator("FloatToHalf", [wide], [name]))
    else:
        add_fill(net, wide, array.view(UINT8) if array.itemsize == 1 else array.astype(INT32))  # Cast wraps it back
        net.op.append(make_operator("Cast", [wide], [name], {"to": CODES[array.dtype]}))
