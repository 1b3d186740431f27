"""Where the items of a padded axis come from."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops.schema.dtypes import INT64, Array


def padded_indices(size: int, before: int, after: int, mode: str) -> Array:
    """The mode is `constant`, for which the border is -1, or `edge`, `wrap` or `reflect`."""
    at = np.arange(-before, size + after, dtype=INT64)
    if mode == "constant":
        return np.where((at >= 0) & (at < size), at, -1)
    if mode == "edge" or size == 1:
        return at.clip(0, size - 1)
    if mode == "wrap":
        return np.asarray(at % size)
    at %= 2 * size - 2
    return np.where(at < size, at, 2 * size - 2 - at)
