"""Reading ONNX files. Weights are read as views of the file's bytes, which protobuf would copy twice."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from caffe_lite.onnx.inference import check_rank, dtype_of
from caffe_lite.ops.dtypes import BOOL, UINT8, Array
from caffe_lite.proto.files import read_whole, refuse_other_formats
from caffe_lite.proto.wire import Field, TruncatedError, fields

# The tags of ModelProto.graph, GraphProto.initializer and TensorProto.raw_data.
_GRAPH, _INITIALIZER, _RAW_DATA = (number << 3 | 2 for number in (7, 5, 9))


@dataclass
class Source:
    """A model, the folder of its external data, and the bytes of those of its initializers that lack them."""

    proto: onnx.ModelProto
    folder: Path | None = None
    raw: dict[int, memoryview] = field(default_factory=dict)  # by index in the main graph

    def array(self, tensor: onnx.TensorProto, raw: memoryview | None = None) -> Array:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        check_rank(len(shape))
        if min(shape, default=0) < 0:
            raise ValueError(f"it has the shape {list(shape)}")
        nbytes = math.prod(shape) * dtype.itemsize
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raw = self._external({entry.key: entry.value for entry in tensor.external_data}, nbytes).data
        if raw is None:
            return numpy_helper.to_array(tensor)
        if len(raw) != nbytes:
            raise ValueError(f"its shape {list(shape)} needs {nbytes:,} bytes, but it has {len(raw):,}")
        if dtype == BOOL:  # any byte may be stored, but kernels take only 0 and 1
            return np.frombuffer(raw, UINT8).reshape(shape).astype(BOOL)
        return np.frombuffer(raw, dtype).reshape(shape)

    def _external(self, entries: dict[str, str], nbytes: int) -> Array:
        location = entries.get("location", "")
        if self.folder is None:
            raise ValueError(f"its data is in the file {location!r}, and the model's folder is not known")
        # Checked as text first, since resolving a network path on Windows would already reach out to it.
        escapes = re.search(r"^[/\\]|^.:|(^|[/\\])\.\.([/\\]|$)", location)
        path = None if escapes else Path(os.path.realpath(self.folder / location))
        if path is None or not path.is_relative_to(self.folder.resolve()):
            raise ValueError(f"its data file {location!r} lies outside the model's folder")
        if not path.is_file():
            raise FileNotFoundError(f"the model's data file {self.folder / location} does not exist")
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
        if length != nbytes or not 0 <= offset <= path.stat().st_size - nbytes:
            raise ValueError(f"its data file {location!r} doesn't have its {nbytes:,} bytes at offset {offset:,}")
        return np.fromfile(path, UINT8, nbytes, offset=offset)


def _apart(message: memoryview, tag: int) -> tuple[bytes, list[memoryview]]:
    """A message without one of its fields, and that field's payloads."""
    parts: list[Field] = list(fields(message))
    rest = b"".join(part.whole for part in parts if part.tag != tag)
    return rest, [part.payload for part in parts if part.tag == tag]


def _parse(data: bytes, folder: Path) -> Source:
    rest, graphs = _apart(memoryview(data), _GRAPH)
    source = Source(onnx.ModelProto.FromString(rest), folder)
    for graph in graphs:
        rest, tensors = _apart(graph, _INITIALIZER)
        source.proto.graph.MergeFromString(rest)
        for index, tensor in enumerate(tensors, len(source.proto.graph.initializer)):
            rest, raw = _apart(tensor, _RAW_DATA)
            source.proto.graph.initializer.add().MergeFromString(rest)
            if raw:
                source.raw[index] = raw[-1]
    return source


def read_model(path: Path) -> Source:
    data = read_whole(path)
    refuse_other_formats(path, data, "model")
    try:
        source = _parse(data, path.parent)
    except DecodeError as error:
        fault = "truncated" if isinstance(error, TruncatedError) else "corrupt"
        raise ValueError(f"{path} is {fault}, or not an ONNX model: {error}") from None
    if not (source.proto.ir_version and source.proto.graph.output):
        raise ValueError(f"{path} is truncated, or not an ONNX model: it has no graph")
    return source
