"""Operators driven by a vector of lengths."""

from __future__ import annotations

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Spec, register
from caffe_lite.ops.dtypes import INDICES


@register()
class LengthsTile(Operator):
    """Repeats row i of `data` `lengths[i]` times."""

    inputs = "data lengths"
    outputs = "tiled"
    ragged = (0, 1)

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        data.expect(min_rank=1)
        lengths.expect(*INDICES, shape=data.shape[:1])
        return Spec([None, *data.shape[1:]], data.dtype)

    def cpu(self, data: Spec, lengths: Spec) -> Kernel:
        return ragged.Tile()
