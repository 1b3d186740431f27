"""Decoding characters and word pieces, and one step of each recurrent cell."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)
    for batch, classes in [(32 * scale, 29), (4 * scale, 1024)]:
        inputs = [rng.random((200, batch, classes), np.float32), rng.integers(100, 201, batch, np.int32)]
        yield f"CTCGreedyDecoder, {classes} classes", "CTCGreedyDecoder", inputs, 2, {}

    batch, width = 32 * scale, 512
    state, timing = rng.standard_normal((1, batch, width), np.float32), [np.ones(batch, np.int32), np.int32([0])]
    yield "LSTMUnit", "LSTMUnit", [state, state, rng.standard_normal((1, batch, 4 * width), np.float32), *timing], 2, {}
    yield "GRUUnit", "GRUUnit", [state, rng.standard_normal((1, batch, 3 * width), np.float32), *timing], 1, {}

    scores, transitions = rng.random((30 * scale, 20), np.float32), rng.random((20, 20), np.float32)
    yield "ViterbiPath", "ViterbiPath", [scores, transitions], 1, {}
