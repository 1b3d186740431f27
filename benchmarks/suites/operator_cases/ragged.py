"""Inputs for timing the ragged operators."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)

    def lengths(count: int, below: int) -> np.ndarray:
        return rng.integers(0, below, count * scale).astype(np.int32)

    def floats(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    copies = lengths(512, 20)
    yield "LengthsTile", "LengthsTile", [floats(len(copies), 32), copies], 1, {}
    yield "LengthsSplit", "LengthsSplit", [lengths(10000, 100)], 1, {"n_split": 4}
    steps = lengths(256, 50)
    limit: dict[str, object] = {"max_length": 40}
    yield "PackSegments", "PackSegments", [steps, floats(int(steps.sum()), 32)], 1, limit
    yield "UnpackSegments", "UnpackSegments", [steps, floats(len(steps), 40, 32)], 1, limit
    bags = np.full(512 * scale, 40, np.int32)
    yield "SparseLengthsSum", "SparseLengthsSum", [floats(100000, 64), rng.integers(0, 100000, bags.sum()), bags], 1, {}
    large = [floats(1_000_000, 64), rng.integers(0, 1_000_000, bags.sum()), bags]
    yield "SparseLengthsSum of a large table", "SparseLengthsSum", large, 1, {}
