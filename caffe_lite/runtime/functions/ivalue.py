"""IValue: any value that an operator takes or gives, with a tag that says what it is."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.exchange import as_tensor
from caffe_lite._ext.tensor import Tensor


class Tag(Enum):
    NONE = "None"
    TENSOR = "Tensor"
    INT = "int"
    FLOAT = "float"
    BOOL = "bool"
    STRING = "str"
    LIST = "list"
    TUPLE = "tuple"
    BLOB = "Blob"


def _tagged(value: Any) -> tuple[Tag, Any]:
    if isinstance(value, IValue):
        return value.tag, value._value
    if value is None:
        return Tag.NONE, None
    if isinstance(value, bool | np.bool_):
        return Tag.BOOL, bool(value)
    if isinstance(value, Integral):
        if not -(2**63) <= int(value) < 2**64:
            raise OverflowError(f"{value} fits no 64-bit integer")
        return Tag.INT, int(value)
    if isinstance(value, Real):
        return Tag.FLOAT, float(value)
    if isinstance(value, str | bytes):
        return Tag.STRING, value.encode() if isinstance(value, str) else bytes(value)
    if isinstance(value, list | tuple):
        return Tag.LIST if isinstance(value, list) else Tag.TUPLE, tuple(map(IValue, value))
    if is_array(value):
        return Tag.TENSOR, as_tensor(value)
    return Tag.BLOB, value if isinstance(value, Blob) else Blob(value)


def is_array(value: object) -> bool:
    if isinstance(value, bytes):
        return False
    if any(hasattr(value, name) for name in ("__dlpack__", "__array__")):
        return True
    try:
        with memoryview(value):  # type: ignore[arg-type]
            return True
    except TypeError:
        return hasattr(value, "__cuda_array_interface__")


def _integer(kind: Any) -> Callable[[IValue], int]:
    return lambda self: self.to_integer(kind)


class IValue:
    """Holds a Python value; an array as a Tensor on its memory; and any other object in a Blob.

    A conversion raises TypeError for another tag, and OverflowError for a number out of range.
    """

    __slots__ = ("_value", "tag")

    def __init__(self, value: object = None) -> None:
        self.tag, self._value = _tagged(value)

    def _as(self, *tags: Tag) -> Any:
        if self.tag not in tags:
            raise TypeError(f"the IValue holds {self.tag.value}, not {tags[0].value}")
        return self._value

    @property
    def is_none(self) -> bool:
        return self.tag is Tag.NONE

    def to_tensor(self) -> Tensor:
        tensor: Tensor = self._as(Tag.TENSOR)
        return tensor

    def to_blob(self) -> Blob:
        blob: Blob = self._as(Tag.BLOB)
        return blob

    def to_bool(self) -> bool:
        return bool(self._as(Tag.BOOL))

    def to_float(self) -> float:
        """An int will do."""
        return float(self._as(Tag.FLOAT, Tag.INT))

    def to_bytes(self) -> bytes:
        return bytes(self._as(Tag.STRING))

    def to_string(self) -> str:
        return self.to_bytes().decode()

    def to_list(self) -> list[IValue]:
        return list(self._as(Tag.LIST))

    def to_tuple(self) -> tuple[IValue, ...]:
        return tuple(self._as(Tag.TUPLE))

    def to_integer(self, kind: Any) -> int:
        """`kind` is a NumPy or ctypes integer type, such as `ctypes.c_long`."""
        value, limits = int(self._as(Tag.INT)), np.iinfo(np.dtype(kind))
        if not limits.min <= value <= limits.max:
            raise OverflowError(f"{value} does not fit {limits.dtype}")
        return value

    to_int8, to_uint8 = _integer(ctypes.c_int8), _integer(ctypes.c_uint8)
    to_int16, to_uint16 = _integer(ctypes.c_int16), _integer(ctypes.c_uint16)
    to_int32, to_uint32 = _integer(ctypes.c_int32), _integer(ctypes.c_uint32)
    to_int64, to_uint64 = _integer(ctypes.c_int64), _integer(ctypes.c_uint64)

    def to_python(self) -> Any:
        """The plain value, at any depth. A string comes as bytes, and a Blob as its content."""
        if self.tag in (Tag.LIST, Tag.TUPLE):
            return (list if self.tag is Tag.LIST else tuple)(item.to_python() for item in self._value)
        return (None if self._value.empty else self._value.get()) if self.tag is Tag.BLOB else self._value

    def __eq__(self, other: object) -> bool:
        """Tensors and Blobs are equal only to themselves."""
        return isinstance(other, IValue) and (self.tag, self._value) == (other.tag, other._value)

    def __hash__(self) -> int:
        return hash((self.tag, self._value))

    def __repr__(self) -> str:
        return f"IValue({self._value if self.tag is Tag.BLOB else self.to_python()!r})"
