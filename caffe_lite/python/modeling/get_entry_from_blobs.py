"""Watches single items of matrices."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.python.modeling.net_modifier import Monitor
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference


class GetEntryFromBlobs(Monitor):
    """The item in row `i1` and column `i2`, or with an `i2` of -1 the whole row."""

    def __init__(self, blobs: Iterable[BlobName], logging_frequency: int, i1: int = 0, i2: int = 0) -> None:
        if i1 < 0 or i2 < -1:
            raise ValueError(f"there is no entry at row {i1} and column {i2}")
        super().__init__(blobs, logging_frequency, f"_{i1}_{'all' if i2 < 0 else i2}", ())
        self._window = {"starts": [i1, max(i2, 0)], "ends": [i1 + 1, -1 if i2 < 0 else i2 + 1]}

    def _measure(self, net: Net, floats: BlobReference, result: BlobReference) -> None:
        net.Slice(floats, result, **self._window)
