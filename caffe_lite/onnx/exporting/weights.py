"""Puts an exported model's weights into its message, or into a file beside it."""

from __future__ import annotations

import glob
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.inference import CODES
from caffe_lite.ops.schema.dtypes import BYTES, Array
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.proto.tensors import Parts, as_field
from caffe_lite.proto.wire import fields

LARGEST_MESSAGE = 2**31 - 2**24  # in bytes; it leaves the weights' names and shapes room under protobuf's limit
_LARGEST_INLINE = 1024


def share_weights(terms: Iterable[Term]) -> dict[str, Array]:
    """The constants by name. Terms that view the same memory in the same way get one name."""
    names: dict[object, str] = {}
    weights = {}
    for term in terms:
        if (array := term.array) is not None:
            term.name = names.setdefault((array.ctypes.data, array.dtype, array.shape, array.strides), term.name)
            weights[term.name] = array
    return weights


def add_weights(proto: onnx.ModelProto, weights: Mapping[str, Array]) -> None:
    for name, array in weights.items():
        if array.dtype == BYTES:
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            tensor = proto.graph.initializer.add(name=name, data_type=CODES[array.dtype], dims=array.shape)
            tensor.raw_data = array.tobytes()  # in place, since a message above 2 GiB cannot be copied


def _header(name: str, array: Array) -> onnx.TensorProto:
    return onnx.TensorProto(name=name, data_type=CODES[array.dtype], dims=array.shape)


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _serialized(proto: onnx.ModelProto, weights: Mapping[str, Array]) -> Parts:
    """The model with these weights too, in pieces that share their memory."""
    parts: Parts = []
    for part in fields(memoryview(proto.SerializeToString())):
        if part.tag >> 3 != proto.GRAPH_FIELD_NUMBER:
            parts.append(part.whole)
            continue
        graph: Parts = [part.payload]
        for name, array in weights.items():
            raw = as_field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, [_raw(array)])
            graph += as_field(proto.graph.INITIALIZER_FIELD_NUMBER, [_header(name, array).SerializeToString(), *raw])
        parts += as_field(proto.GRAPH_FIELD_NUMBER, graph)
    return parts


def _write_pair(
    proto: onnx.ModelProto, inline: Mapping[str, Array], outside: Mapping[str, Array], path: Path, beside: Path
) -> None:
    """Lists the weights of `outside` at the end of the message, and writes both files."""
    offset = 0
    for name, array in outside.items():
        tensor = _header(name, array)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", beside.name), ("offset", offset), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        proto.graph.initializer.append(tensor)
        offset += array.nbytes
    with atomic_write(path) as file:
        file.writelines(_serialized(proto, inline))
        file.flush()  # so that a full disk is found before the data is in place
        if outside:
            with atomic_write(beside) as data:
                data.writelines(map(_raw, outside.values()))


def write_model(proto: onnx.ModelProto, weights: Mapping[str, Array], path: Path) -> None:
    """Writes the model, and adds the weights to `proto`. If one message cannot hold them, they go to PATH.data."""
    add_weights(proto, {name: array for name, array in weights.items() if array.dtype == BYTES})
    inline, outside = {name: array for name, array in weights.items() if array.dtype != BYTES}, {}
    if proto.ByteSize() + sum(array.nbytes for array in inline.values()) > LARGEST_MESSAGE:
        outside = {name: inline.pop(name) for name in list(inline) if inline[name].nbytes > _LARGEST_INLINE}
    beside = path.with_name(f"{path.name}.data")
    if outside and path.exists() and beside.exists():
        # Two files cannot be replaced at once, so the model reads from a third while PATH.data changes.
        interim = beside.with_name(f"{beside.name}.{secrets.token_hex(4)}.interim")
        interim.touch(beside.stat().st_mode)
        _write_pair(proto, inline, outside, path, interim)
        del proto.graph.initializer[-len(outside) :]
    _write_pair(proto, inline, outside, path, beside)
    for left in path.parent.glob(f"{glob.escape(beside.name)}.????????.interim"):
        left.unlink()
    add_weights(proto, inline)
