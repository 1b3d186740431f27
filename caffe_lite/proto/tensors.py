"""Arrays as serialized TensorProtos, whole or in chunks. A bad message raises ValueError, with the cause alone."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from caffe_lite._ext.messages import TensorMessage, field_head, read_rows, repeated_bytes, varints
from caffe_lite._ext.tensor_impl import DTYPES, RANK_LIMIT
from caffe_lite.proto.caffe2_pb2 import TensorProto

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Parts: TypeAlias = list[bytes | bytearray | memoryview]  # a message, in pieces that need not be copied together

_CODES = {dtype: code for code, dtype in DTYPES.items()}
_DTYPES = {**DTYPES, TensorProto.BYTE: np.dtype(np.uint8)}
# The field that holds each type's items; all others are in int32_data.
_FIELDS: dict[int, int] = {
    TensorProto.FLOAT: TensorProto.FLOAT_DATA_FIELD_NUMBER,
    TensorProto.DOUBLE: TensorProto.DOUBLE_DATA_FIELD_NUMBER,
    TensorProto.BYTE: TensorProto.BYTE_DATA_FIELD_NUMBER,
    TensorProto.INT64: TensorProto.INT64_DATA_FIELD_NUMBER,
    TensorProto.STRING: TensorProto.STRING_DATA_FIELD_NUMBER,
}
_INT32_DATA, _RAW_DATA = TensorProto.INT32_DATA_FIELD_NUMBER, TensorProto.RAW_DATA_FIELD_NUMBER
_VERBATIM = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.BYTE)
_STRING, _BOOL = TensorProto.STRING, TensorProto.BOOL


def as_field(number: int, parts: Parts) -> Parts:
    """The parts as the value of a field of bytes or of a message."""
    return [field_head(number, sum(map(len, parts))), *parts]


def encode(header: TensorProto, items: Array, *, bfloat16: bool = False) -> Parts:
    """The header, which gets its type here, with a contiguous vector of items. `bfloat16` rounds float32 ones."""
    if items.dtype not in _CODES:
        raise ValueError(f"a TensorProto cannot hold {items.dtype}")
    code = header.data_type = _CODES[items.dtype]  # type: ignore[assignment]
    if code == _STRING:
        return [header.SerializeToString(), repeated_bytes(_FIELDS[code], items)]
    if bfloat16 and code == TensorProto.FLOAT:
        header.data_format = TensorProto.FMT_BFLOAT16
        header.raw_data = np.where(np.isnan(items), 0x7FC0, items.view(np.uint32) + 0x8000 >> 16).astype("u2").tobytes()
    elif items.size:
        payload = items.view(np.uint8).data if code in _VERBATIM else varints(items)
        return [header.SerializeToString(), *as_field(_FIELDS.get(code, _INT32_DATA), [payload])]
    return [header.SerializeToString()]


def dtype_of(message: TensorMessage) -> np.dtype[Any]:
    """Also checks the shape."""
    if message.data_type not in _DTYPES:
        raise ValueError(f"its data type, {message.data_type}, is not one that tensors hold")
    dims = message.dims
    if len(dims) > RANK_LIMIT or min(dims, default=0) < 0 or math.prod(filter(None, dims)) >= 2**59:
        raise ValueError(f"no tensor has its shape, {list(dims[: RANK_LIMIT + 1])}")
    return _DTYPES[message.data_type]


def _layout(code: int) -> tuple[int, int, bool, bool]:
    """What `TensorMessage.read` needs for a type's usual field."""
    return _FIELDS.get(code, _INT32_DATA), _DTYPES[code].itemsize, code not in _VERBATIM, code == _BOOL


def read_items(message: TensorMessage, items: Array) -> None:
    """Fills a contiguous vector of the message's dtype with all of its items."""
    code = message.data_type
    if code == _STRING:
        strings = message.strings(_FIELDS[code])
        if fits := len(strings) == items.size:
            items[:] = np.fromiter(strings, object, len(strings))
    elif not message.data_format:
        fits = message.read(items, *_layout(code))
        if not fits and items.dtype.kind != "b":  # some versions keep uint8 and float16 as bytes
            fits = any(message.read(items, number, 1, False) for number in (_FIELDS[TensorProto.BYTE], _RAW_DATA))
    elif (code, message.data_format) == (TensorProto.FLOAT, TensorProto.FMT_BFLOAT16):
        halves = np.empty(items.size, np.uint16)
        if fits := message.read(halves, _RAW_DATA, 2, False):
            np.left_shift(halves, 16, out=items.view(np.uint32), dtype=np.uint32)
    else:
        raise ValueError(f"its data format, {message.data_format}, is unknown")
    if not fits:
        raise ValueError(f"it does not hold the {items.size:,} items that it should")


def decode(serialized: bytes | memoryview) -> Array:
    """A message that holds a whole tensor."""
    return stack([TensorMessage(memoryview(serialized))])[0, ...]


def stack(messages: list[TensorMessage]) -> Array:
    """Whole tensors of one shape and type, along a new first axis."""
    first = messages[0]
    dtype, dims, size = dtype_of(first), first.dims, math.prod(first.dims)
    if size > len(first.message):  # each item takes a byte or more
        raise ValueError(f"it does not hold the {size:,} items that it should")
    rows = np.empty((len(messages), size), dtype)
    code = first.data_type
    done = 0 if code == _STRING else read_rows(messages, rows, *_layout(code))
    for message, row in zip(messages[done:], rows[done:]):
        if message.dims != dims or message.data_type != code:
            kinds = [f"{dtype_of(each)}{list(each.dims)}" for each in (first, message)]
            raise ValueError(f"it is {kinds[0]} in one record and {kinds[1]} in another")
        read_items(message, row)
    return rows.reshape(len(messages), *dims)
