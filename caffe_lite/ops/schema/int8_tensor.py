"""Caffe2's quantized blobs: what a blob holds, and what users feed and fetch."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32, UINT8, Array, DType
from caffe_lite.ops.schema.spec import require, tensor_of

_FLOATS = np.finfo(FLOAT32)


class Int8Tensor(NamedTuple):
    """An item of `data`, which is uint8 or int32, stands for (item - zero_point) * scale."""

    data: Array
    scale: float
    zero_point: int


def check_coding(dtype: DType, scale: float, zero_point: int) -> None:
    """The scale of a bias, which is int32, may be 0."""
    require(dtype in (UINT8, INT32), f"an Int8 tensor holds uint8 or int32, not {dtype}")
    least, limits = 0 if dtype == INT32 else float(_FLOATS.tiny), np.iinfo(dtype.name)
    require(least <= scale <= float(_FLOATS.max), f"the scale must be positive and finite, not {scale}")
    require(limits.min <= zero_point <= limits.max, f"the zero point, {zero_point}, is beyond {dtype}")


@dataclass(frozen=True, eq=False)
class Int8TensorCPU:
    """A blob's content, whose tensor never changes."""

    thread_safe = True

    tensor: Tensor
    scale: float
    zero_point: int

    @classmethod
    def of(cls, given: Int8Tensor) -> Int8TensorCPU:
        data, scale, zero_point = np.asarray(given.data), float(given.scale), operator.index(given.zero_point)
        check_coding(data.dtype, scale, zero_point)
        return cls(tensor_of(data), float(np.float32(scale)), zero_point)

    def fetched(self) -> Int8Tensor:
        return Int8Tensor(self.tensor.clone().numpy(), self.scale, self.zero_point)


@dataclass(frozen=True, eq=False)
class PackedWeight:
    """The weights and the bias, if any, of an Int8FC or Int8Conv. Neither changes."""

    thread_safe = True

    weight: Tensor | Int8TensorCPU
    bias: Tensor | Int8TensorCPU | None
    by_row: bool  # whether float weights get a scale for each output


def tensor_in(blob: Blob) -> Tensor | None:
    """A blob's tensor, or the one that holds its integers or its packed weights."""
    content = None if blob.empty else blob.get()
    if isinstance(content, PackedWeight):
        content = content.weight
    if isinstance(content, Int8TensorCPU):
        return content.tensor
    return content if isinstance(content, Tensor) else None
