"""Reading ONNX files. Each weight goes from the file straight into memory of its own, which a tensor can adopt."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.memory import require_room
from caffe_lite._ext.tensor import Tensor
from caffe_lite.onnx.inference import BFLOAT16, FOUR_BITS, check_rank, dtype_of
from caffe_lite.onnx.standard import protos
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT64, UINT8, UINT16, Array, DType
from caffe_lite.proto.files import path_of, read_whole, refuse_other_formats
from caffe_lite.proto.wire import TruncatedError, file_fields

# The tags of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_GRAPH, _INITIALIZER, _RAW_DATA = (number << 3 | 2 for number in (7, 5, 9))


@dataclass(eq=False)
class Source:
    """A model, the file that it came from, and the bytes of those of its initializers that lack them."""

    proto: protos.ModelProto
    path: Path | None = None
    raw: dict[int, Array] = field(default_factory=dict)  # by index in the main graph

    def array(self, tensor: protos.TensorProto, raw: Array | None = None) -> Array:
        if tensor.data_type == BFLOAT16:  # the upper half of a float32
            return np.left_shift(self._items(tensor, UINT16, raw), 16, dtype=np.uint32)[...].view(FLOAT32)
        return self._items(tensor, dtype_of(tensor.data_type), raw)

    def nibbles(self, tensor: protos.TensorProto, raw: Array | None = None) -> Array:
        """A tensor of 4-bit integers, with a byte for each."""
        count = math.prod(shape := _shape_of(tensor))
        items = unpacked(self._items(tensor, UINT8, raw, ((count + 1) // 2,)), 4)[:count].reshape(shape)
        return items if FOUR_BITS[tensor.data_type] == UINT8 else np.asarray((items << 4).view(INT8) >> 4)

    def _items(
        self, tensor: protos.TensorProto, dtype: DType, raw: Array | None, shape: tuple[int, ...] | None = None
    ) -> Array:
        shape = shape or _shape_of(tensor)
        nbytes = math.prod(shape) * dtype.itemsize
        if tensor.data_location == protos.TensorProto.EXTERNAL:
            raw = self._external({entry.key: entry.value for entry in tensor.external_data}, nbytes)
        elif raw is None and tensor.HasField("raw_data"):
            raw = np.frombuffer(tensor.raw_data, UINT8)
        if raw is None:
            return _listed_items(tensor, dtype).reshape(shape)
        if len(raw) != nbytes:
            raise ValueError(f"its shape {list(shape)} needs {nbytes:,} bytes, but it has {len(raw):,}")
        if dtype == BOOL:  # any byte may be stored, but kernels take only 0 and 1
            return raw.reshape(shape).astype(BOOL)
        return raw.view(dtype).reshape(shape)

    def _external(self, entries: dict[str, str], nbytes: int) -> Array:
        location = entries.get("location", "")
        if self.path is None:
            raise ValueError(f"its data is in the file {location!r}, and the model's folder is not known")
        # Checked as text first, since resolving a network path on Windows would already reach out to it.
        escapes = re.search(r"^[/\\]|^.:|(^|[/\\])\.\.([/\\]|$)", location)
        path = None if escapes else Path(os.path.realpath(self.path.parent / location))
        # In a Hugging Face cache, the model and its data are both links into another folder.
        folders = self.path.parent.resolve(), self.path.resolve().parent
        if path is None or not any(map(path.is_relative_to, folders)):
            raise ValueError(f"its data file {location!r} lies outside the model's folder")
        if not path.is_file():
            raise FileNotFoundError(f"the model's data file {self.path.parent / location} does not exist")
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
        if length != nbytes or not 0 <= offset <= path.stat().st_size - nbytes:
            raise ValueError(f"its data file {location!r} doesn't have its {nbytes:,} bytes at offset {offset:,}")
        with path.open("rb") as file:
            return _read_bytes(file, offset, offset + nbytes)


def _shape_of(tensor: protos.TensorProto) -> tuple[int, ...]:
    check_rank(len(shape := tuple(tensor.dims)))
    if min(shape, default=0) < 0:
        raise ValueError(f"it has the shape {list(shape)}")
    return shape


def unpacked(items: Array, bits: int) -> Array:
    """Along the last axis, each byte's fields of so many bits, lowest first."""
    fields = [items >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)] if bits < 8 else [items]
    return np.stack(fields, -1).reshape(*items.shape[:-1], items.shape[-1] * len(fields))


def _listed_items(tensor: protos.TensorProto, dtype: DType) -> Array:
    if dtype == FLOAT16:
        return np.array(tensor.int32_data, INT64).astype(UINT16).view(dtype)
    if dtype in (FLOAT32, FLOAT64):
        return np.array(tensor.float_data if dtype == FLOAT32 else tensor.double_data, dtype)
    return np.array(tensor.int64_data if dtype == INT64 else tensor.int32_data, INT64).astype(dtype, copy=False)


def _read_bytes(file: io.BufferedIOBase, start: int, end: int) -> Array:
    tensor = Tensor([end - start])
    file.seek(start)
    if file.readinto(tensor.mutable_data(UINT8).data) != end - start:
        raise ValueError("its file was cut short while it was being read")
    return tensor.numpy(writable=False)


def _apart(file: BinaryIO, start: int, end: int, tag: int, take: Callable[[int, int], object]) -> bytes:
    """A message without one of its fields, each of whose payloads goes to `take` as a span of the file."""
    kept: list[list[int]] = []
    file.seek(start)
    for found, first, payload, last in file_fields(file, end):
        if found == tag:
            take(payload, last)
        elif kept and kept[-1][1] == first:
            kept[-1][1] = last
        else:
            kept.append([first, last])
    parts = []
    for first, last in kept:
        file.seek(first)
        parts.append(file.read(last - first))
    return b"".join(parts)


def _parse(file: Any, path: Path | None) -> Source:
    source = Source(protos.ModelProto(), path)
    graph = source.proto.graph

    def take_initializer(start: int, end: int) -> None:
        def take_data(first: int, last: int) -> None:
            source.raw[len(graph.initializer)] = _read_bytes(file, first, last)

        rest = _apart(file, start, end, _RAW_DATA, take_data)
        graph.initializer.add().MergeFromString(rest)

    def take_graph(start: int, end: int) -> None:
        graph.MergeFromString(_apart(file, start, end, _INITIALIZER, take_initializer))

    source.proto.MergeFromString(_apart(file, 0, file.seek(0, io.SEEK_END), _GRAPH, take_graph))
    return source


def _open(given: Path | bytes) -> BinaryIO:
    if isinstance(given, bytes):
        return io.BytesIO(given)
    require_room(given.stat().st_size, str(given))
    return given.open("rb") if given.is_file() else io.BytesIO(read_whole(given))


def read_model(given: Path | bytes) -> Source:
    path = path_of(given, "model")
    with _open(given) as file:
        refuse_other_formats(path, file.read(4096), "model")
        try:
            source = _parse(file, None if isinstance(given, bytes) else given)
        except DecodeError as error:
            fault = "truncated" if isinstance(error, TruncatedError) else "corrupt"
            raise ValueError(f"{path} is {fault}, or not an ONNX model: {error}") from None
    if not (source.proto.ir_version and source.proto.graph.output):
        raise ValueError(f"{path} is truncated, or not an ONNX model: it has no graph")
    return source
