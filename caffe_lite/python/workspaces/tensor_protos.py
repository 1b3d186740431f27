"""Arrays as TensorProtos, and back. `utils` exports them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import tensors
from caffe_lite.proto.caffe2_pb2 import TensorProto

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def NumpyArrayToCaffe2Tensor(arr: ArrayLike, name: str | None = None) -> TensorProto:
    tensor = Tensor()
    try:
        tensor.copy_from(arr)
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"cannot make a TensorProto of this array: {error}") from None
    parts = tensors.encode(TensorProto(name=name or None, dims=tensor.shape), tensor.numpy(writable=False).reshape(-1))
    return TensorProto.FromString(b"".join(parts))


def Caffe2TensorToNumpyArray(tensor: TensorProto) -> Array:
    try:
        return tensors.decode(tensor.SerializeToString())
    except ValueError as error:
        raise RuntimeError(f"cannot make an array of this TensorProto: {error}") from None


def CaffeBlobToNumpyArray(blob: Any) -> Array:
    """The data of the first Caffe's BlobProto, with its old four sizes or its `shape`."""
    shape = (blob.num, blob.channels, blob.height, blob.width) if blob.num else tuple(blob.shape.dim)
    return np.asarray(blob.data, np.float32).reshape(shape)
