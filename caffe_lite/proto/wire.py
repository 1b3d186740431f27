"""Reads a serialized net without decoding its weights, which protobuf would copy and box one by one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from caffe_lite._ext.messages import Field, TruncatedError, fields, file_fields
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import add_numbers

__all__ = ["Field", "SplitNet", "TooDeepError", "TruncatedError", "fields", "file_fields", "split_net"]

Floats = NDArray[np.float32]

# A tag is a field's number << 3 | its wire type.
_DELIMITED, _FIXED32 = 2, 5
_NET_OPERATOR = 2 << 3 | _DELIMITED
_OPERATOR_ARGUMENT = 5 << 3 | _DELIMITED
_ONE_FLOAT = 5 << 3 | _FIXED32
_PACKED_FLOATS = 5 << 3 | _DELIMITED
_NAMED_VALUES = caffe2_pb2.Argument(name="values").SerializeToString()

_SMALL_OPERATOR = 256  # bytes; protobuf is as quick below this
_TAGS_AT_ONCE = 1 << 18
_MAX_RANK = 8


class TooDeepError(DecodeError):
    """Its messages nest deeper than protobuf reads."""


@dataclass
class SplitNet:
    """A net whose large GivenTensorFill operators lack their `values`.

    Those are in `weights`, by the operator's index: shaped, read-only views of the serialized bytes.
    """

    net: caffe2_pb2.NetDef
    weights: dict[int, NDArray[Any]] = field(default_factory=dict)

    def joined(self) -> caffe2_pb2.NetDef:
        """The whole net."""
        net = caffe2_pb2.NetDef()
        net.CopyFrom(self.net)
        for index, values in self.weights.items():
            add_numbers(net.op[index].arg.add(name="values"), values)
        return net


def _floats(encoded: memoryview) -> Floats | None:
    """A view of an Argument's `floats`, if that is all that these bytes hold."""
    first = next(fields(encoded), None)
    if first and first.tag == _PACKED_FLOATS and len(first.whole) == len(encoded) and len(first.payload) % 4 == 0:
        return np.frombuffer(first.payload, "<f4")
    if len(encoded) % 5:
        return None
    items = np.frombuffer(encoded, [("tag", "u1"), ("value", "<f4")])
    runs = (items["tag"][start : start + _TAGS_AT_ONCE] for start in range(0, len(items), _TAGS_AT_ONCE))
    return items["value"] if all((tags == _ONE_FLOAT).all() for tags in runs) else None


def _plain_shape(operator: caffe2_pb2.OperatorDef) -> list[int] | None:
    """The shape of a float GivenTensorFill to which nothing else matters but its values."""
    arguments = [given for given in operator.arg if (given.name, given.i) != ("dtype", caffe2_pb2.TensorProto.FLOAT)]
    if (operator.type, len(operator.input), len(operator.output), len(arguments)) != ("GivenTensorFill", 0, 1, 1):
        return None
    shape = list(arguments[0].ints)
    return shape if arguments[0].name == "shape" and 0 < len(shape) <= _MAX_RANK and min(shape) > 0 else None


def _split_operator(encoded: memoryview) -> tuple[caffe2_pb2.OperatorDef, Floats] | None:
    """None for anything unusual or wrong, which is then left to protobuf and to the operator."""
    values, others = None, []
    for part in fields(encoded):
        if values is None and part.tag == _OPERATOR_ARGUMENT and part.payload[: len(_NAMED_VALUES)] == _NAMED_VALUES:
            if (values := _floats(part.payload[len(_NAMED_VALUES) :])) is None:
                return None
        else:
            others.append(part.whole)
    if values is None:
        return None
    operator = caffe2_pb2.OperatorDef.FromString(b"".join(others))
    shape = _plain_shape(operator)
    return (operator, values.reshape(shape)) if shape and math.prod(shape) == len(values) else None


def split_net(data: bytes) -> SplitNet:
    """Raises TruncatedError or another DecodeError, with the cause alone."""
    split = SplitNet(caffe2_pb2.NetDef())
    for part in fields(memoryview(data)):
        index = len(split.net.op)
        try:
            large = part.tag == _NET_OPERATOR and len(part.payload) > _SMALL_OPERATOR
            if found := large and _split_operator(part.payload):
                operator, split.weights[index] = found
                split.net.op.append(operator)
            else:
                split.net.MergeFromString(bytes(part.whole))
        except (DecodeError, UnicodeDecodeError) as error:
            what = f"operator {index}" if part.tag == _NET_OPERATOR else f"field {part.tag >> 3}"
            kind = TooDeepError if "depth" in str(error).lower() else DecodeError
            raise kind(f"its {what} cannot be decoded") from None
    return split
