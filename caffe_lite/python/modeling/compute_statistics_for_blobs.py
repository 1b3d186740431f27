"""Watches the range and the moments of blobs."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.python.modeling.net_modifier import Monitor
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference


class ComputeStatisticsForBlobs(Monitor):
    """The least item, the greatest, the mean and the standard deviation."""

    def __init__(self, blobs: Iterable[BlobName], logging_frequency: int) -> None:
        super().__init__(blobs, logging_frequency, "_summary", (4,))

    def _measure(self, net: Net, floats: BlobReference, result: BlobReference) -> None:
        net.Summarize(floats, result, to_file=0)
