"""Indexes, maps and data sets' cursors as BlobProtos, in Caffe2's formats."""

from __future__ import annotations

import re

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import KernelError
from caffe_lite._ext.messages import delimited
from caffe_lite._ext.ops import dataset
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import INT32, INT64, Array
from caffe_lite.ops.schema.spec import require
from caffe_lite.proto import tensors
from caffe_lite.proto.caffe2_pb2 import BlobProto, TensorProto, TensorProtos
from caffe_lite.proto.tensors import Parts, as_field

Structure = dataset.Index | dataset.IdMap | dataset.TreeCursor

_INDEX, _CURSOR = "std::unique_ptr<caffe2::IndexBase>", "std::unique_ptr<TreeCursor>"
_MAPS = {
    (keys, values): f"(std::unordered_map<{keys}_t, {values}_t>)"
    for keys in (INT32, INT64)
    for values in (INT32, INT64)
}
TYPES = {_INDEX, _CURSOR, *_MAPS.values()}  # as BlobProto.type


def _vector_field(number: int, vector: Array | Blob) -> Parts:
    items = vector.get().numpy(writable=False) if isinstance(vector, Blob) else vector
    return as_field(number, tensors.encode(TensorProto(dims=items.shape), items))


def message_of(name: str, content: Structure) -> Parts:
    vectors = Blob(), Blob()
    text: Parts
    tensor: Parts = []
    if isinstance(content, dataset.Index):
        dataset.index_store((Blob(content),), vectors[:1])
        kind, text = _INDEX, [b"%d %d" % (content.max_elements, content.frozen)]
        tensor = _vector_field(BlobProto.TENSOR_FIELD_NUMBER, vectors[0])
    elif isinstance(content, dataset.IdMap):
        dataset.list_map((Blob(content),), vectors)
        kind = _MAPS[content.dtypes]
        text = [part for vector in vectors for part in _vector_field(TensorProtos.PROTOS_FIELD_NUMBER, vector)]
    else:
        fields = [field.encode() for field in content.layout.fields]
        require(
            all(field.split() == [field] for field in fields), f"cursor {name!r} has a field with a space or no name"
        )
        kind, text = _CURSOR, [field + b" " for field in fields]
        if offsets := content.offsets:
            tensor = _vector_field(BlobProto.TENSOR_FIELD_NUMBER, np.array(offsets, INT64))
    head = BlobProto(name=name, type=kind).SerializeToString()
    return [head, *tensor, *as_field(BlobProto.CONTENT_FIELD_NUMBER, text)]


def _blob_of(message: memoryview) -> Blob:
    return Blob(Tensor.from_numpy(tensors.decode(message)))


def _index(keys: Blob, text: bytes) -> dataset.Index:
    if not (settings := re.fullmatch(rb"(-?\d{1,19}) ([01])", text)) or abs(int(settings[1])) >= 2**63:
        raise ValueError("it lacks an index's settings")
    index = dataset.Index(keys.get().dtype, int(settings[1]), settings[2] == b"1")
    dataset.index_load(False, (Blob(index), keys), ())
    return index


def _map(kind: str, content: memoryview) -> dataset.IdMap:
    vectors, made = tuple(map(_blob_of, delimited(content, TensorProtos.PROTOS_FIELD_NUMBER))), Blob()
    if _MAPS.get(tuple(vector.get().dtype for vector in vectors)) != kind:
        raise ValueError("it lacks the keys and values of its type")
    dataset.make_map(vectors, (made,))
    return made.get(dataset.IdMap)


def _cursor(offsets: Array, text: bytes) -> dataset.TreeCursor:
    if offsets.dtype != INT64 or offsets.ndim != 1:
        raise ValueError("its offsets are not a vector of int64")
    return dataset.TreeCursor([field.decode() for field in text.split()], offsets.tolist())


def restored(kind: str, tensor: memoryview, content: memoryview) -> Structure:
    """From the fields of a BlobProto whose type is among TYPES. Bad ones raise ValueError."""
    try:
        if kind == _INDEX:
            return _index(_blob_of(tensor), bytes(content))
        if kind == _CURSOR:
            return _cursor(tensors.decode(tensor) if tensor else np.zeros(0, INT64), bytes(content))
        return _map(kind, content)
    except KernelError as error:
        raise ValueError(str(error)) from None
