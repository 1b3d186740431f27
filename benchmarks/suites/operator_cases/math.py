"""The norms, along each kind of axis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np


def cases(scale: int) -> Iterator[tuple[str, str, list[np.ndarray], int, dict[str, object]]]:
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((512 * scale, 256), np.float32)
    maps = rng.standard_normal((2 * scale, 64, 28, 28), np.float32)
    for kind in ("ReduceL1", "ReduceL2"):
        yield f"{kind} rows", kind, [matrix], 1, {"axes": [1]}
        yield f"{kind} columns", kind, [matrix], 1, {"axes": [0]}
        yield f"{kind} all", kind, [matrix], 1, {}
        yield f"{kind} channels", kind, [maps], 1, {"axes": [1]}
        yield f"{kind} batch and pixels", kind, [maps], 1, {"axes": [0, 2, 3]}
