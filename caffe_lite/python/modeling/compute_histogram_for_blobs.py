"""Watches how the items of blobs are spread."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.net_modifier import Monitor
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference


class ComputeHistogramForBlobs(Monitor):
    """The shares of the items below `lower_bound`, in each of the buckets, and from `upper_bound` on.

    With `accumulate` they are of all runs so far.
    """

    def __init__(
        self,
        blobs: Iterable[BlobName],
        logging_frequency: int,
        num_buckets: int = 30,
        lower_bound: float = 0.0,
        upper_bound: float = 1.0,
        accumulate: bool = False,
    ) -> None:
        count = int(num_buckets)
        if count < 1:
            raise AssertionError(f"num_buckets must be positive, not {num_buckets}")
        super().__init__(blobs, logging_frequency, f"_{'acc' if accumulate else 'curr'}_normalized_hist", (count + 2,))
        self._buckets = {"num_buckets": count, "lower_bound": float(lower_bound), "upper_bound": float(upper_bound)}
        self._accumulate = accumulate

    def _measure(self, net: Net, floats: BlobReference, result: BlobReference) -> None:
        present, total = net.AccumulateHistogram(floats, 2, **self._buckets)
        net.NormalizeL1(net.Cast(total if self._accumulate else present, to=caffe2_pb2.TensorProto.FLOAT), result)
