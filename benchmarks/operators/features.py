"""Bucketing half of a recommender's dense features."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)
    data, indices = rng.random((512 * scale, 128), np.float32), np.arange(0, 128, 2, dtype=np.int32)
    for count in (4, 32):
        boundaries = np.sort(rng.random((len(indices), count), np.float32)).ravel()
        inputs = [data, indices, boundaries, np.full_like(indices, count)]
        yield f"BatchBucketize, {count} boundaries", "BatchBucketize", inputs, 1, {}
