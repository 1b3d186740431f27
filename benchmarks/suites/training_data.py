"""The sizes, batches and first weights that every engine in training.py shares."""

from __future__ import annotations

import math
import zlib

import numpy as np

RATE, MOMENTUM, EPSILON = 0.01, 0.9, 1e-4

RESNET_STAGES = (64, 128, 256, 512)  # channels; each has two blocks

TABLES, TABLE_ROWS, ROW_WIDTH, BAG = 8, 100_000, 64, 40
BOTTOM = (512, 512, ROW_WIDTH)
PAIRS = [row * (TABLES + 1) + column for row in range(TABLES + 1) for column in range(row)]
TOP = (ROW_WIDTH + len(PAIRS), 1024, 1024, 1024, 1)

LSTM_STEPS, LSTM_INPUTS, LSTM_UNITS, LSTM_CLASSES = 50, 64, 256, 64

TOKENS, WIDTH, HEADS, BLOCKS, VOCABULARY = 64, 192, 4, 3, 1000

BATCHES = {"lenet": 64, "resnet18": 16, "dlrm": 512, "lstm": 32, "transformer": 16}


def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A parameter's first value: ones for a norm's scale, zeros for a bias, and otherwise seeded by its name."""
    if len(shape) == 1:
        return np.full(shape, name.endswith("_s"), np.float32)
    values = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32)
    return (2 * values - 1) * np.float32(math.sqrt(3 / math.prod(shape[1:])))


def batch_for(model: str) -> dict[str, np.ndarray]:
    rng, batch = np.random.default_rng(0), BATCHES[model]

    def floats(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def below(limit: int, count: int) -> np.ndarray:
        return rng.integers(limit, size=count, dtype=np.int32)

    if model == "lenet":
        return {"data": floats(batch, 1, 28, 28), "label": below(10, batch)}
    if model == "resnet18":
        return {"data": floats(batch, 3, 224, 224), "label": below(1000, batch)}
    if model == "transformer":
        return {"data": floats(batch * TOKENS, WIDTH), "label": below(VOCABULARY, batch * TOKENS)}
    if model == "lstm":
        return {
            "data": floats(LSTM_STEPS, batch, LSTM_INPUTS),
            "label": below(LSTM_CLASSES, LSTM_STEPS * batch),
            "lengths": np.full(batch, LSTM_STEPS, np.int32),
            "hidden": np.zeros((1, batch, LSTM_UNITS), np.float32),
            "cell": np.zeros((1, batch, LSTM_UNITS), np.float32),
        }
    return {
        "data": floats(batch, BOTTOM[0]),
        "label": below(2, batch).astype(np.float32)[:, None],
        "lengths": np.full(batch, BAG, np.int32),
        "pairs": np.array(PAIRS, np.int32),
        **{f"ids{table}": below(TABLE_ROWS, batch * BAG) for table in range(TABLES)},
    }
