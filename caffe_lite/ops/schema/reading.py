"""Reading the small inputs and the arguments that decide an output's shape or dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caffe_lite.ops import OperatorError, Spec, require
from caffe_lite.ops.schema.dtypes import BOOL, BY_CODE, FLOAT32, INDICES, DType
from caffe_lite.ops.schema.spec import require_few
from caffe_lite.proto import caffe2_pb2


class Run(NamedTuple):
    """Positions along an axis. Unlike a range's, its sizes may be symbolic."""

    start: int
    length: int
    step: int = 1


def single_value(spec: Spec, *dtypes: DType) -> Any:
    """The item of an input that has one, in any shape, as a Python value."""
    spec.expect(*dtypes)
    if spec.size != 1:
        raise OperatorError(f"{spec} must have one item")
    return spec.flat_items()[0]


def is_true(condition: Spec) -> bool:
    return bool(single_value(condition, BOOL))


def integers_of(vector: Spec) -> list[int]:
    """Of an input with an item or two for each axis."""
    vector.expect(*INDICES, rank=1)
    require_few(vector.size, vector)
    return vector.flat_items()


def dtype_of_code(code: int) -> DType:
    require(code in BY_CODE, f"{code} is not the TensorProto.DataType code of a dtype that tensors hold")
    return BY_CODE[code]


def distinct_axes(x: Spec, axes: Sequence[int]) -> list[int]:
    found = [x.axis(axis) for axis in axes]
    require(len(set(found)) == len(found), f"the axes {list(axes)} repeat")
    return found


def dtype_named_by(given: caffe2_pb2.Argument | None) -> DType:
    """An argument that holds a TensorProto.DataType code or its name, and is float32 if absent."""
    if given is None:
        return FLOAT32
    if given.HasField("i"):
        return dtype_of_code(given.i)
    name, codes = given.s.decode(errors="replace").upper(), dict(caffe2_pb2.TensorProto.DataType.items())
    require(name in codes, f"argument {given.name!r} must be a TensorProto.DataType code, or one of {', '.join(codes)}")
    return dtype_of_code(codes[name])
