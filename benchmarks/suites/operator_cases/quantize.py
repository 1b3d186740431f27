"""Inputs for timing the quantized operators."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

TABLE_ROWS, WIDTH = 100000, 64
GRADIENT_WIDTH = 1024


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)

    def codes(rows: int, width: int, bits: int) -> np.ndarray:
        return rng.integers(0, 256, (rows, width * bits // 8), np.uint8)

    gradient = rng.standard_normal((128 * scale, GRADIENT_WIDTH), np.float32)
    for bits in (1, 2, 4, 8):
        yield f"RandQuantize{bits}", "FloatToFusedRandRowwiseQuantized", [gradient], 1, {"bitwidth": bits}
        header = np.concatenate([np.array([bits, 0], np.uint8), np.array([-3, 3], np.float32).view(np.uint8)])
        quantized = np.hstack([np.tile(header, (len(gradient), 1)), codes(len(gradient), GRADIENT_WIDTH, bits)])
        yield f"RandRestore{bits}", "FusedRandRowwiseQuantizedToFloat", [quantized], 1, {}

    bags = np.full(512 * scale, 40, np.int32)
    indices = rng.integers(0, TABLE_ROWS, bags.sum())
    for bits in (2, 4, 8):
        coefficients = rng.uniform(0.1, 1, (TABLE_ROWS, 2)).astype(np.float32 if bits == 8 else np.float16)
        table = np.hstack([codes(TABLE_ROWS, WIDTH, bits), coefficients.view(np.uint8)])
        yield f"FusedBags{bits}", f"SparseLengthsSumFused{bits}BitRowwise", [table, indices, bags], 1, {}

    table, coefficients = codes(TABLE_ROWS, WIDTH, 8), rng.random((TABLE_ROWS, 2), np.float32)
    yield "ByteBags", "SparseLengthsSum8BitsRowwise", [table, indices, bags, coefficients], 1, {}
    mapping = rng.integers(-1, 9, TABLE_ROWS, np.int32)
    yield "SparseLookup", "SparseLengthsSumSparseLookup", [indices, bags, mapping], 2, {}
    rows = gradient.reshape(-1, WIDTH)
    yield "SplitRows", "FloatToRowwiseQuantized8Bits", [rows], 2, {}
    yield "JoinRows", "Rowwise8BitQuantizedToFloat", [table[: len(rows)], coefficients[: len(rows)]], 1, {}
    yield "FakeRows4", "FloatToFused4BitFakeRowwiseQuantized", [rows], 1, {}
    yield "GreedyRows4", "FloatToFused4BitRowwiseQuantized", [rows[::16].copy()], 1, {"engine": "GREEDY"}
    yield "QuantDecode", "QuantDecode", [gradient[0], table[: len(rows)]], 1, {}
