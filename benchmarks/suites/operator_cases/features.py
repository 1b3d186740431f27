"""Bucketing, describing and sampling a recommender's features."""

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
    for spacing in ("linear", "logarithmic"):
        arguments = {"num_bins": 100, "bin_spacing": spacing}
        yield f"SelfBinningHistogram, {spacing}", "SelfBinningHistogram", [data], 2, arguments
    yield "Quantile", "Quantile", [data], 1, {"quantile": 0.9}
    yield "StumpFunc", "StumpFunc", [data], 1, {"threshold": 0.5}
    yield "StumpFuncIndex", "StumpFuncIndex", [data], 2, {"threshold": 0.5}
    yield "WeightedSample", "WeightedSample", [data], 1, {}
    yield "WeightedMultiSampling", "WeightedMultiSampling", [data.cumsum()], 1, {"num_samples": 500 * scale}
    ids, lengths = rng.integers(0, 8, 10 * len(data)), np.full(len(data), 10, np.int32)
    for kind in ("SparseDropoutWithReplacement", "SparseItemwiseDropoutWithReplacement"):
        yield kind, kind, [ids, lengths], 2, {"ratio": 0.2}
    yield "KeySplit", "KeySplit", [ids], 8, {"categorical_limit": 8}
    yield "GatherByKey", "GatherByKey", [ids, *(np.ones((count, 16), np.float32) for count in np.bincount(ids))], 1, {}
    vocabularies = {"col_ids": [0, 5, 9], "categorical_limits": [8] * 3, "vals": [*range(8)] * 3}
    yield "NGramFromCategorical", "NGramFromCategorical", [data * 10], 1, dict(vocabularies)
    yield "StringJoin", "StringJoin", [data[:, :4].copy()], 1, {}
    yield "Accumulate", "Accumulate", [data], 1, {"gamma": 0.5}
