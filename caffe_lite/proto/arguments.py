"""Python values as Argument messages, and operators from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral, Real

import numpy as np
from google.protobuf.message import Message

from caffe_lite.proto import caffe2_pb2

_LIST_FIELDS = {"i": "ints", "f": "floats", "s": "strings", "n": "nets"}


def _field_and_value(name: str, value: object) -> tuple[str, object]:
    if isinstance(value, Integral | np.bool_):
        return "i", int(value)
    if isinstance(value, Real):
        return "f", float(value)
    if isinstance(value, bytes):
        return "s", bytes(value)
    if isinstance(value, str):
        try:
            return "s", value.encode(errors="surrogateescape")  # how Python holds a path that is not UTF-8
        except UnicodeEncodeError:
            raise ValueError(f"argument {name!r} is not valid text: {value!r}") from None
    if isinstance(value, caffe2_pb2.NetDef):
        return "n", value
    if isinstance(value, Message):
        return "s", value.SerializeToString()
    raise ValueError(f"argument {name!r} cannot hold a {type(value).__name__}: {value!r}")


def make_argument(name: str, value: object) -> caffe2_pb2.Argument:
    """A number, text or message, or a list or array of one kind of them."""
    argument = caffe2_pb2.Argument(name=name)
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "fiu":
            getattr(argument, "floats" if value.dtype.kind == "f" else "ints").extend(value.ravel().tolist())
            return argument
        value = value.ravel().tolist()
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        field, plain = _field_and_value(name, value)
        if isinstance(plain, caffe2_pb2.NetDef):
            argument.n.CopyFrom(plain)
        else:
            setattr(argument, field, plain)
        return argument
    items = [_field_and_value(name, item) for item in value]
    fields = {field for field, _ in items}
    if fields == {"i", "f"}:
        fields = {"f"}
    if len(fields) > 1:
        raise ValueError(f"argument {name!r} mixes kinds of value: {value!r}")
    for field in fields:
        getattr(argument, _LIST_FIELDS[field]).extend(plain for _, plain in items)
    return argument


def make_operator(
    kind: str, inputs: Iterable[str], outputs: Iterable[str], arguments: Mapping[str, object] | None = None
) -> caffe2_pb2.OperatorDef:
    """Arguments that are None are left out."""
    given = [make_argument(name, value) for name, value in (arguments or {}).items() if value is not None]
    return caffe2_pb2.OperatorDef(type=kind, input=inputs, output=outputs, arg=given)
