"""Watches the norms of blobs."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.python.modeling.net_modifier import Monitor
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference


class ComputeNormForBlobs(Monitor):
    """The sum, or the mean, of the magnitudes to the power `p`, which is 1 or 2: of a blob, or of one of its rows.

    A copy with the further suffix `_stop_gradient` may go into a loss as a constant.
    """

    def __init__(
        self,
        blobs: Iterable[BlobName],
        logging_frequency: int,
        p: int = 2,
        compute_averaged_norm: bool = False,
        row_index: int | None = None,
    ) -> None:
        if row_index is not None and row_index < 0:
            raise ValueError(f"row_index must not be negative, but it is {row_index}")
        super().__init__(blobs, logging_frequency, f"{'_averaged' * compute_averaged_norm}_l{p}_norm", (1,))
        self._p, self._average, self.row_index = p, compute_averaged_norm, row_index

    def _part(self, net: Net, blob: BlobReference) -> BlobReference:
        if (row := self.row_index) is not None:
            blob = net.Slice(blob, net.NextScopedBlob(f"{blob}_row_{row}"), starts=[row, 0], ends=[row + 1, -1])
        return blob

    def _measure(self, net: Net, floats: BlobReference, result: BlobReference) -> None:
        net.LpNorm(floats, result, p=self._p, average=self._average)
        net.StopGradient(result, result + "_stop_gradient")
