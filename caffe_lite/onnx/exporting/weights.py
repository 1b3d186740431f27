"""Puts an exported model's weights into its message, or into a file beside it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.inference import CODES
from caffe_lite.ops.dtypes import BYTES, Array
from caffe_lite.proto.atomic import atomic_write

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


def _add_header(proto: onnx.ModelProto, name: str, array: Array) -> onnx.TensorProto:
    return proto.graph.initializer.add(name=name, data_type=CODES[array.dtype], dims=array.shape)


def add_weights(proto: onnx.ModelProto, weights: Mapping[str, Array]) -> None:
    for name, array in weights.items():
        if array.dtype == BYTES:
            proto.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            _add_header(proto, name, array).raw_data = array.tobytes()  # in place: no message above 2 GiB is copied


def write_model(proto: onnx.ModelProto, weights: Mapping[str, Array], path: Path) -> None:
    """Adds the weights to `proto`, and writes it. If they are too large for one message, they go to PATH.data."""
    beside, outside = path.with_name(f"{path.name}.data"), {}
    if proto.ByteSize() + sum(array.nbytes for array in weights.values()) > LARGEST_MESSAGE:
        outside = {name: x for name, x in weights.items() if x.dtype != BYTES and x.nbytes > _LARGEST_INLINE}
    add_weights(proto, {name: array for name, array in weights.items() if name not in outside})
    offset = 0
    for name, array in outside.items():
        tensor = _add_header(proto, name, array)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", beside.name), ("offset", offset), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        offset += array.nbytes
    with atomic_write(path) as file:
        file.write(proto.SerializeToString())
        file.flush()  # so that a full disk is found while an earlier export still has its own data
        if outside:
            with atomic_write(beside) as data:
                for array in outside.values():
                    data.write(np.ascontiguousarray(array).data)
