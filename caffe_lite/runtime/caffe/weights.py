"""Reads the blobs of a .caffemodel as views of its bytes. Nothing else in it counts, so any fork's will do."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.messages import TruncatedError, delimited, fields
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.proto.caffe_pb2 import BlobProto, LayerParameter, NetParameter, V1LayerParameter

Weights: TypeAlias = Mapping[str, Sequence[Array]]  # by the layer's name

_PACKED_DATA = BlobProto.DATA_FIELD_NUMBER << 3 | 2  # a tag


def _array(encoded: memoryview) -> Array:
    blob, runs = BlobProto(), []
    for part in fields(encoded):
        if part.tag == _PACKED_DATA and len(part.payload) % 4 == 0:
            runs.append(np.frombuffer(part.payload, "<f4"))
        elif part.tag >> 3 != BlobProto.DATA_FIELD_NUMBER:
            blob.MergeFromString(bytes(part.whole))
        else:  # the floats come one by one
            blob, runs = BlobProto.FromString(bytes(encoded)), []
            break
    if len(runs) == 1:
        items = runs[0]
    else:
        with np.errstate(over="ignore"):
            items = np.concatenate(runs) if runs else np.array(blob.data or blob.double_data).astype(FLOAT32)
    old_shape = [blob.num, blob.channels, blob.height, blob.width]
    shape = old_shape if any(old_shape) else list(blob.shape.dim)
    if len(shape) > RANK_LIMIT or min(shape, default=1) < 1 or math.prod(shape) != items.size:
        raise ValueError(f"has {items.size:,} values in a blob of shape {shape[: RANK_LIMIT + 1]}")
    return items.reshape(shape)


def read_weights(data: bytes) -> Weights:
    """Raises ValueError, with the cause alone."""
    found: dict[str, list[Array]] = {}
    forms = ((NetParameter.LAYERS_FIELD_NUMBER, V1LayerParameter), (NetParameter.LAYER_FIELD_NUMBER, LayerParameter))
    try:
        for number, kind in forms:
            for layer in delimited(memoryview(data), number):
                name = b"".join(delimited(layer, kind.NAME_FIELD_NUMBER)[-1:]).decode(errors="replace")
                try:
                    arrays = list(map(_array, delimited(layer, kind.BLOBS_FIELD_NUMBER)))
                except ValueError as error:
                    raise DecodeError(f"layer {name!r} {error}") from None
                if arrays:
                    found[name] = arrays
    except DecodeError as error:
        fault = "truncated" if isinstance(error, TruncatedError) else "corrupt"
        raise ValueError(f"it is {fault}, or no caffemodel: {error}") from None
    return found
