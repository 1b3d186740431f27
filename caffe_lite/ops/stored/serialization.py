"""Blobs as BlobProtos, and databases of them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.messages import (
    TensorMessage,
    blob_name_in,
    delimited,
    small_message,
    small_tensor,
    strings_within,
    varints,
)
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.execution.devices import device_for, option_for
from caffe_lite.ops.schema.dtypes import BY_CODE, BYTES, INT32, INT64, UINT8, Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor, Int8TensorCPU
from caffe_lite.ops.schema.spec import OperatorError, require
from caffe_lite.ops.stored import structures
from caffe_lite.ops.stored.contents import Counter, Mutex
from caffe_lite.ops.stored.readers import DBReader, SavedReader, reader_in
from caffe_lite.proto import tensors
from caffe_lite.proto.caffe2_pb2 import BlobProto, DeviceOption, QTensorProto, TensorProto
from caffe_lite.proto.db import Cursor, Database, DatabaseError, format_of
from caffe_lite.proto.db.base import Record
from caffe_lite.proto.tensors import Parts, as_field

DEFAULT_CHUNK = 1_000_000  # items, as in Caffe2
LARGEST_CHUNK = 1 << 27  # at ten bytes an item, still within protobuf's 2 GiB
_STRING_BYTES_PER_CHUNK = 1 << 26

# BlobProto.type
_TENSOR, _STRING, _READER, _INT8 = "Tensor", "std::string", "DBReader", "Int8TensorCPU"
_COUNTER, _MUTEX = "std::unique_ptr<Counter<int64_t>>", "std::unique_ptr<std::mutex>"

# A field of BlobProto that Caffe2 doesn't know, and so skips. It says that another record follows, which shows a
# minidb that was cut between two.
_FOLLOWED = 1000

_SMALL_RECORD = 1 << 12  # bytes, which are read even of a blob that isn't wanted
_NAME_HEAD = 6  # the most bytes before the name in a BlobProto
_CHUNK_SUFFIX = re.compile(r"#%[0-9]+\Z")


@dataclass(frozen=True)
class Encoding:
    """How to write a tensor."""

    chunk_size: int = DEFAULT_CHUNK
    bfloat16: bool = False


def _chunk_bounds(items: Array, chunk_size: int) -> Iterator[tuple[int, int]]:
    begin = 0
    while True:
        end = min(begin + chunk_size, items.size)
        if items.dtype == BYTES:
            end = begin + strings_within(items[begin:end], _STRING_BYTES_PER_CHUNK)
        yield begin, end
        if (begin := end) == items.size:
            return


def _tensor_messages(name: str, tensor: Tensor, encoding: Encoding | None) -> Iterator[Parts]:
    """Without an encoding, one message."""
    require(tensor.storage is not None or not tensor.size, f"blob {name!r} has a shape but no data")
    items = np.zeros(0, np.float32) if tensor.dtype is None else tensor.to("cpu").numpy(writable=False).reshape(-1)
    head, device = BlobProto(name=name, type=_TENSOR).SerializeToString(), option_for(tensor.device)
    for begin, end in _chunk_bounds(items, encoding.chunk_size) if encoding else [(0, items.size)]:
        segment = TensorProto.Segment(begin=begin, end=end)
        header = TensorProto(name=name, dims=tensor.shape, device_detail=device, segment=segment)
        parts = tensors.encode(header, items[begin:end], bfloat16=bool(encoding and encoding.bfloat16))
        yield [head, *as_field(BlobProto.TENSOR_FIELD_NUMBER, parts)]


def _int8_message(name: str, content: Int8TensorCPU) -> Parts:
    items = content.tensor.numpy(writable=False)
    code = TensorProto.UINT8 if items.dtype == UINT8 else TensorProto.INT32
    header = QTensorProto(name=name, dims=items.shape, data_type=code, precision=8, is_signed=False)
    header.scale, header.bias = content.scale, content.zero_point
    data = as_field(QTensorProto.DATA_FIELD_NUMBER, [varints(items.astype(INT64).reshape(-1))])
    qtensor = as_field(BlobProto.QTENSOR_FIELD_NUMBER, [header.SerializeToString(), *data])
    return [BlobProto(name=name, type=_INT8).SerializeToString(), *qtensor]


def _restored_int8(message: memoryview) -> Int8TensorCPU:
    saved = QTensorProto.FromString(message.tobytes())
    dtype, items = BY_CODE.get(saved.data_type), np.fromiter(saved.data, INT32, len(saved.data))
    if dtype is None or dtype not in (UINT8, INT32) or saved.is_multiparam or not saved.bias.is_integer():
        raise ValueError("it is not uint8 or int32 with one scale and one whole zero point")
    if len(saved.dims) > RANK_LIMIT or min(saved.dims, default=0) < 0 or math.prod(saved.dims) != items.size:
        raise ValueError(f"its {items.size:,} items don't fill its shape")
    if not np.array_equal(items.astype(dtype), items):
        raise ValueError(f"it has items beyond {dtype}")
    return Int8TensorCPU.of(Int8Tensor(items.astype(dtype).reshape(tuple(saved.dims)), saved.scale, int(saved.bias)))


def _other_message(name: str, content: object) -> Parts:
    if isinstance(content, Int8TensorCPU):
        return _int8_message(name, content)
    if isinstance(content, structures.Structure):
        return structures.message_of(name, content)
    proto = BlobProto(name=name)
    if isinstance(content, bytes):
        proto.type = _STRING
        return [proto.SerializeToString(), *as_field(BlobProto.CONTENT_FIELD_NUMBER, [content])]
    if isinstance(content, Counter):
        proto.type = _COUNTER
        proto.tensor.CopyFrom(TensorProto(name=name, dims=[1], data_type=TensorProto.INT64, int64_data=[content.count]))
    elif isinstance(content, Mutex):
        proto.type, proto.content = _MUTEX, b""
    elif isinstance(content, DBReader):
        proto.type, proto.content = _READER, content.serialized(name)
    elif content is None:
        raise OperatorError(f"blob {name!r} has no value: it was never fed or computed")
    else:
        raise OperatorError(f"blob {name!r} holds {type(content).__name__}, which cannot be saved")
    return [proto.SerializeToString()]


def serialize(name: str, content: object) -> bytes:
    """One BlobProto."""
    parts = (
        next(_tensor_messages(name, content, None)) if isinstance(content, Tensor) else _other_message(name, content)
    )
    require(sum(map(len, parts)) < 2**31, f"blob {name!r} is above the 2 GiB of one message; Save writes it in chunks")
    return b"".join(parts)


def save(
    db_type: str, path: Path, contents: Mapping[str, object], encodings: Mapping[str, Encoding] | None = None
) -> None:
    """Replaces a database by these blobs' contents."""

    def records() -> Iterator[Record]:
        usual = Encoding()
        for name, content in contents.items():
            encoding = encodings.get(name, usual) if encodings else usual
            if not encoding.bfloat16 and (message := small_message(name, content, encoding.chunk_size)):
                yield name.encode() + b"#%0", [message]
            elif isinstance(content, Tensor):
                chunks = _tensor_messages(name, content, encoding)
                yield from ((f"{name}#%{index}".encode(), parts) for index, parts in enumerate(chunks))
            else:  # a name that looks like the key of a tensor's chunk must not take that chunk's place
                key = f"{name}#%0" if _CHUNK_SUFFIX.search(name) else name
                yield key.encode(), _other_message(name, content)

    def chained() -> Iterator[Record]:
        follows = as_field(_FOLLOWED, [])
        for record, following in itertools.pairwise(itertools.chain(records(), [None])):
            if record:
                yield record[0], record[1] + follows if following else record[1]

    kind = format_of(db_type)
    kind.replace(path, records() if kind.is_sorted else chained())


class _Chunks:
    """A tensor that is being put together."""

    def __init__(self, first: TensorMessage, room: int) -> None:
        """`room` is how many bytes its database has."""
        self.dims, self.dtype, self.size = first.dims, tensors.dtype_of(first), math.prod(first.dims)
        self.device = DeviceOption.FromString(_last(first.message, TensorProto.DEVICE_DETAIL_FIELD_NUMBER).tobytes())
        if self.size > room:
            raise ValueError(f"its {self.size:,} items cannot all be there: the data is truncated")
        self.tensor = Tensor(self.dims, self.dtype)
        self.bounds: list[tuple[int, int]] = []

    def add(self, message: TensorMessage) -> None:
        begin, end = message.segment or (0, self.size)
        if (message.dims, tensors.dtype_of(message)) != (self.dims, self.dtype):
            raise ValueError("its chunks differ in shape or type")
        if not 0 <= begin <= end <= self.size:
            raise ValueError(f"it has {self.size:,} items, but a chunk runs from {begin:,} to {end:,}")
        tensors.read_items(message, self.tensor.mutable_data(self.dtype).reshape(-1)[begin:end])
        self.bounds.append((begin, end))

    def check_whole(self) -> None:
        reached = 0
        for begin, end in [*sorted(self.bounds), (self.size, self.size)]:
            if begin < reached:
                raise ValueError("it is there twice")
            if begin > reached:
                raise ValueError(f"its items {reached:,} to {begin:,} are missing: the data is truncated")
            reached = end


def _last(message: memoryview, number: int) -> memoryview:
    return (delimited(message, number) or [memoryview(b"")])[-1]


def saved_name(cursor: Cursor) -> str:
    """The key without its chunk's number. A key that the record gives as its name has none, though it may seem to."""
    key = cursor.key()
    return blob_name_in(key, cursor.view(len(key) + _NAME_HEAD))


class Restorer:
    """Gathers blobs from messages, apart from any workspace. With `readers=False` none of them may open a file.

    `present` gives the blob that the program has under a name, if any.
    """

    def __init__(self, present: Callable[[str], Blob | None] = lambda name: None, *, readers: bool = True) -> None:
        self._present, self._readers = present, readers
        self._found: dict[str, Any] = {}
        self._sources: dict[str, object] = {}

    def add(self, name: str, message: memoryview, source: object, room: int) -> None:
        """`source` is where the message is from, for errors, and `room` the most bytes that a tensor can take there."""
        self._sources[name] = source
        try:
            if name not in self._found and (tensor := small_tensor(message)) is not None:
                self._found[name] = tensor
            else:
                self._add(name, message, room)
        except (ValueError, DecodeError, DatabaseError, OperatorError) as error:
            raise self._fault(name, error) from None

    def _add(self, name: str, message: memoryview, room: int) -> None:
        kind = str(_last(message, BlobProto.TYPE_FIELD_NUMBER), "utf-8", "replace")
        tensor, content = (_last(message, n) for n in (BlobProto.TENSOR_FIELD_NUMBER, BlobProto.CONTENT_FIELD_NUMBER))
        if name in self._found and not (kind == _TENSOR and isinstance(self._found[name], _Chunks)):
            raise ValueError("it is there twice")
        if kind == _TENSOR:
            chunk = TensorMessage(tensor)
            if name not in self._found:
                self._found[name] = _Chunks(chunk, room)
            self._found[name].add(chunk)
        elif kind == _INT8:
            self._found[name] = _restored_int8(_last(message, BlobProto.QTENSOR_FIELD_NUMBER))
        elif kind == _STRING:
            self._found[name] = bytes(content)
        elif kind == _COUNTER:
            self._found[name] = Counter(int(tensors.decode(tensor).astype(np.int64).item()))
        elif kind == _MUTEX:
            self._found[name] = Mutex()
        elif kind in structures.TYPES:
            self._found[name] = structures.restored(kind, tensor, content)
        elif kind == _READER and self._readers:
            self._found[name] = SavedReader.parse(content).restore(reader_in(self._present(name)))
        else:
            raise ValueError(f"its type, {kind[:60]!r}, is not supported here" if kind else "it is not a saved blob")

    def read(self, databases: Iterable[Database], rename: Callable[[str], str | None], *, whole: bool = False) -> None:
        """Adds each blob under the name that `rename` gives it, if any. `whole` refuses a file that lacks its end."""
        databases = list(databases)
        room = sum(database.file.size for database in databases)
        for database in databases:
            if not database.file.size:
                raise DatabaseError(f"{database.path} is empty")
            read, name = database.file.read, None
            for key, at, size in database.file.entries():
                message = read(at, size if size <= _SMALL_RECORD else min(size, len(key) + _NAME_HEAD))
                if (name := rename(blob_name_in(key, message))) is not None:
                    message = message if len(message) == size else read(at, size)
                    self.add(name, message, database.path, room)
            if whole and name is not None and not database.is_sorted and delimited(message, _FOLLOWED):
                raise DatabaseError(f"{database.path} is truncated: more was saved after blob {name!r}")

    def contents(self, device: Callable[[DeviceOption], str] = lambda saved: "cpu") -> dict[str, Any]:
        """The blobs, if all are complete. `device` chooses each tensor's, given the one that it was saved from."""
        contents, place = dict(self._found), ""
        for name, found in self._found.items():
            try:
                if isinstance(found, _Chunks):
                    found.check_whole()
                    contents[name] = found.tensor.to(device_for(found.tensor, device(found.device)))
                elif isinstance(found, Tensor) and (place := place or device(option_for("cpu"))) != "cpu":
                    contents[name] = found.to(place)
            except (ValueError, OperatorError) as error:
                raise self._fault(name, error) from None
        return contents

    def _fault(self, name: str, error: Exception) -> DatabaseError:
        return DatabaseError(f"cannot load blob {name!r} from {self._sources[name]}: {error}")
