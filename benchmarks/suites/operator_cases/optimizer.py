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
    yield "Storm", "Storm", [param, first, one, grad, lr], 3, {}
    yield "GFtrl", "GFtrl", [param, np.stack([first, second], -1), grad], 2, {}
    yield "LearningRateAdaption", "LearningRateAdaption", [lr, grad, first], 1, {}
    tuning = [one / 10, one / 2, np.ones(20, np.float32), second, second.copy(), np.ones(5, np.float32)]
    yield "YellowFin", "YellowFin", [param, first, *tuning, grad, iteration], 8, {}

    table, moments = rng.random((2, 200_000, 64), np.float32)
    indices = rng.integers(len(table), size=4096 * scale)
    rows = rng.random((len(indices), 64), np.float32)
    yield "SparseWngrad", "SparseWngrad", [table, one, indices, rows, lr], 2, {}
    yield "SparseAdagrad", "SparseAdagrad", [table, moments, indices, rows, lr], 2, {}
    yield "RowWiseSparseAdagrad", "RowWiseSparseAdagrad", [table, moments[:, 0].copy(), indices, rows, lr], 2, {}
    yield "SparseStorm", "SparseStorm", [table, moments, one, rows, indices, lr], 3, {}
    seen, counts = np.zeros(len(table), np.int64), np.zeros(len(table))
    smart = [table, moments, moments.copy(), seen, indices, rows, lr, iteration]
    yield "SmartDecaySparseAdam", "SmartDecaySparseAdam", smart, 4, {}
    yield "RowWiseCounter", "RowWiseCounter", [seen, counts, indices, iteration], 2, {"counter_halflife": 5}

    lengths = np.full(len(indices) // 32, 32, np.int32)
    for rule, state in (("SparseAdagrad", moments), ("RowWiseSparseAdagrad", moments[:, 0].copy())):
        for lookup, weights in (("Sum", []), ("WeightedSum", [rows[:, 0].copy()])):
            inputs = [table, state, *weights, indices, rows[: len(lengths)], lr, lengths]
            kind = f"{rule}FusedWithSparseLengths{lookup}Gradient"
            yield f"{rule} fused with {lookup}", kind, inputs, 2 + len(weights), {}
