"""Updates of a layer with a quarter of a million weights, and of rows of an embedding table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)
    param, grad, first, second = rng.random((4, 512 * scale, 512), np.float32)
    lr, one, iteration = np.float32([-0.01]), np.float32([1]), np.int64([10])
    yield "Lars", "Lars", [param, grad, np.float32([1e-4]), one, one], 1, {}
    yield "Wngrad", "Wngrad", [param, one, grad, lr], 2, {}
    yield "Wngrad with its update", "Wngrad", [param, one, grad, lr], 4, {}
    yield "Adagrad", "Adagrad", [param, first, grad, lr], 2, {}
    yield "Adam", "Adam", [param, first, second, grad, lr, iteration], 3, {}

    table, moments = rng.random((2, 200_000, 64), np.float32)
    indices = rng.integers(len(table), size=4096 * scale)
    rows = rng.random((len(indices), 64), np.float32)
    yield "SparseWngrad", "SparseWngrad", [table, one, indices, rows, lr], 2, {}
    yield "SparseAdagrad", "SparseAdagrad", [table, moments, indices, rows, lr], 2, {}
    yield "RowWiseSparseAdagrad", "RowWiseSparseAdagrad", [table, moments[:, 0].copy(), indices, rows, lr], 2, {}
