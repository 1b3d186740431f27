"""Locally connected layers, resized videos, tensor trains, and fused layers for inference."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng, batch = np.random.default_rng(0), 2 * scale

    def floats(*shape: int) -> np.ndarray:
        return rng.random(shape, np.float32)

    for order, image, taps, result in (
        ("NCHW", (16, 12, 12), (16, 3, 3), (16, 10, 10)),
        ("NHWC", (12, 12, 16), (3, 3, 16), (10, 10, 16)),
    ):
        x, w, window = floats(batch, *image), floats(10, 10, 16, *taps), {"kernel": 3, "order": order}
        yield f"LC, {order}", "LC", [x, w, floats(10, 10, 16)], 1, window
        yield f"LCGradient, {order}", "LCGradient", [x, w, floats(batch, *result)], 3, window
    video = floats(scale, 8, 4, 28, 28)
    doubling: dict[str, object] = dict.fromkeys(["temporal_scale", "height_scale", "width_scale"], 2.0)
    yield "ResizeNearest3D", "ResizeNearest3D", [video], 1, doubling
    yield "ResizeNearest3DGradient", "ResizeNearest3DGradient", [floats(scale, 8, 8, 56, 56), video], 1, doubling
    train: dict[str, object] = {"inp_sizes": [4, 8, 8, 4], "out_sizes": [4, 8, 8, 4], "tt_ranks": [1, 8, 8, 8, 1]}
    yield "TT", "TT", [floats(batch, 1024), floats(1024), floats(2 * 128 + 2 * 4096)], 1, train
    cores, count = [floats(100, 1, 4, 16), floats(100, 16, 4, 16), floats(100, 16, 4, 1)], 200 * scale
    lengths, digits = np.full(count // 10, 10, np.int32), rng.integers(0, 100, (count, 3))
    table: dict[str, object] = {"factor_i": [100] * 3, "factor_j": [4] * 3, "ranks": [1, 16, 16, 1], "emb_size": 64}
    yield "TTSparseLengthsSum", "TTSparseLengthsSum", [*cores, rng.integers(0, 100**3, count), lengths], 4, table
    backward = [*cores, lengths, floats(count, 4, 16), floats(count, 16, 16), digits, floats(len(lengths), 64)]
    yield "TTSparseLengthsSumGradient", "TTSparseLengthsSumGradient", backward, 3, {}
    lstm = [floats(20, scale, 128), *floats(2, 1, scale, 128), *floats(2, 512, 128) - 0.5, *floats(2, 512)]
    yield "InferenceLSTM", "InferenceLSTM", lstm, 3, {}
    interactions = [np.arange(0, 81, 2, dtype=np.int32), *floats(9, 32 * scale, 64)]
    yield "Interactions", "ConcatBatchMatMulBatchGatherOp", interactions, 1, {}
