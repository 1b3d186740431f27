"""The cases of wide.py. What Caffe2 has a part in must also run on Python 3.9, without caffe_lite.

A suite is a module with `cases(engine, threads)`, which yields the same labels in the same order for every engine,
each with a function that sets the case up. caffe_lite runs Caffe2's programs through its `compat` module.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

OURS, CAFFE2, TORCH, ORT = "caffe_lite", "Caffe2", "PyTorch", "ONNX Runtime"

PEERS = {
    "operators": [CAFFE2],
    "calls": [CAFFE2],
    "building": [CAFFE2],
    "storage": [CAFFE2],
    "datasets": [CAFFE2],
    "training": [CAFFE2, TORCH],
    "nodes": [ORT],
    "serving": [ORT],
}


class Work(NamedTuple):
    run: Callable[[], object]
    results: Sequence[float] = ()  # on which the engines must agree
    reset: Callable[[], object] | None = None  # called, untimed, before each run
    count: float = 1  # of the things that one run does; the time is given for one
    settings: Sequence[object] = ()  # what caffe_lite has chosen; the peers' functions get them as arguments


Cases = Iterator[tuple[str, Callable[..., Work]]]


def magnitudes(arrays: Iterable[np.ndarray]) -> list[float]:
    """A summary of results, enough to show that two engines did the same job."""
    return [float(np.abs(np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)).sum()) for array in arrays]
