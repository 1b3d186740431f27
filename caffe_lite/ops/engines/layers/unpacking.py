"""Gets weights back from a direct layer's packed copy: in another order, and perhaps scaled by powers of two."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, INT32, UINT16, Array, DType

# The weights' places are packed as the bits of floats, which must be normal and finite.
_FIRST_PLACE, MOST_WEIGHTS = 1 << 23, 1 << 30


def items_of(storage: Storage, dtype: DType) -> Array:
    tensor = Tensor([storage.nbytes // dtype.itemsize])
    tensor.share_storage(storage, dtype)
    return tensor.numpy(writable=False)


def _bits(packed: native.Packed) -> Array:
    """Of its numbers as float32s."""
    if packed.float28:
        return native.from_float28(packed).view(INT32)
    dtype = {"float32": INT32, "bfloat16": UINT16, "float16": FLOAT16}[packed.dtype]
    items = items_of(packed.storage, dtype)
    if dtype == UINT16:
        items = items.astype(INT32) << 16
    bits: Array = items.astype(FLOAT32).view(INT32) if dtype == FLOAT16 else items
    return bits


def unpack(
    layer: native.Layer, arrange: Callable[[Array], Array], packed: native.Packed, shape: Sequence[int]
) -> Array:
    """Packing the weights' places in the same way shows where each one went."""
    numbered = np.arange(_FIRST_PLACE, _FIRST_PLACE + math.prod(shape), dtype=INT32).view(FLOAT32).reshape(shape)
    places = _bits(layer.pack(arrange(numbered), None, False))
    bits = np.empty(numbered.size + 1, INT32)  # the padding goes to the first
    bits[np.maximum(places - (_FIRST_PLACE - 1), 0)] = _bits(packed)
    weights = bits[1:].view(FLOAT32).reshape(shape)
    if packed.balance:
        by_output = arrange(numbered).reshape(layer.outputs, -1).view(INT32) - _FIRST_PLACE
        weights.reshape(-1)[by_output] *= packed.balance.factors[: layer.outputs, None]
    return weights
