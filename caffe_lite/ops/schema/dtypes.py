"""The dtypes that tensors hold, the usual sets of them, and Caffe2's codes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from caffe_lite._ext.tensor_impl import DTYPES

DType = np.dtype[Any]
Array = np.ndarray[Any, DType]  # numpy.typing is slow to import

FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
INT8: DType = np.dtype(np.int8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT8: DType = np.dtype(np.uint8)
UINT16: DType = np.dtype(np.uint16)
BOOL: DType = np.dtype(np.bool_)
BYTES: DType = np.dtype(object)

REALS = (FLOAT32, FLOAT64)
INDICES = (INT32, INT64)
NUMBERS = (*REALS, *INDICES)

# TensorProto.DataType, both ways.
BY_CODE: dict[int, DType] = DTYPES
CODES = {dtype: code for code, dtype in DTYPES.items()}


@lru_cache(maxsize=64)  # NumPy works a name out anew each time
def name_of(dtype: DType) -> str:
    return "bytes" if dtype == BYTES else dtype.name
