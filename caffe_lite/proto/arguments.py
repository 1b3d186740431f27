"""Python values as Argument messages, and operators from them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from google.protobuf.message import Message

from caffe_lite._ext.messages import varints
from caffe_lite.proto import caffe2_pb2

_LIST_FIELDS = {"i": "ints", "f": "floats", "s": "strings", "n": "nets"}
_WHOLE = (int, np.bool_, Integral)  # the abstract class is slow to ask
_NUMBERS_AT_ONCE = 1 << 22


def _field_and_value(name: str, value: object) -> tuple[str, object]:
    if type(value) is str and value.isascii():
        return "s", value.encode()
    if isinstance(value, _WHOLE):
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


def add_numbers(argument: caffe2_pb2.Argument, array: np.ndarray[Any, Any]) -> None:
    """Appends to `floats` or `ints` through the wire format, which needs no Python object for each item."""
    is_float = array.dtype.kind == "f"
    if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
        raise ValueError(f"argument {argument.name!r} cannot hold {array.max()}, which is beyond int64")
    number = argument.FLOATS_FIELD_NUMBER if is_float else argument.INTS_FIELD_NUMBER
    items = np.ravel(array)
    for start in range(0, items.size, _NUMBERS_AT_ONCE):
        with np.errstate(all="ignore"):
            part = np.ascontiguousarray(items[start : start + _NUMBERS_AT_ONCE], np.float32 if is_float else np.int64)
        packed = part.view(np.uint8).data if is_float else varints(part)
        argument.MergeFromString(b"".join([varints(np.array([number << 3 | 2, len(packed)], np.int64)), packed]))


def make_argument(name: str, value: object) -> caffe2_pb2.Argument:
    """A number, text or message, or a list or array of one kind of them."""
    argument = caffe2_pb2.Argument(name=name)
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "fiu":
            add_numbers(argument, value)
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


def add_arguments(operator: caffe2_pb2.OperatorDef, arguments: Mapping[str, Any]) -> None:
    """Those that are None are left out."""
    for name, value in arguments.items():
        if type(value) is int:
            operator.arg.add(name=name, i=value)
        elif type(value) is float:
            operator.arg.add(name=name, f=value)
        elif type(value) in (list, tuple) and {int}.issuperset(map(type, value)):
            operator.arg.add(name=name, ints=value)
        elif value is not None:
            operator.arg.append(make_argument(name, value))


def make_operator(
    kind: str, inputs: Iterable[str], outputs: Iterable[str], arguments: Mapping[str, object] | None = None
) -> caffe2_pb2.OperatorDef:
    """Arguments that are None are left out."""
    operator = caffe2_pb2.OperatorDef(type=kind, input=inputs, output=outputs)
    if arguments:
        add_arguments(operator, arguments)
    return operator
