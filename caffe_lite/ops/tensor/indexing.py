"""Reading and writing tensors at given indices."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.dtypes import INDICES


class _Gathering(Operator):
    inputs = "data indices"
    outputs = "gathered"
    axis: int
    wrap_indices: bool | None
    match_outer: bool = arg(
        False, "Whether `indices` begins with the dimensions of `data` before the axis, giving each slice its own."
    )

    def infer(self, data: Spec, indices: Spec) -> Spec:
        axis = data.axis(self.axis)
        indices.expect(*INDICES)
        outer = data.shape[:axis]
        if data.shape[axis] == 0:
            return data
        if not self.match_outer:
            return Spec([*outer, *indices.shape, *data.shape[axis + 1 :]], data.dtype)
        require(indices.shape[:axis] == outer, f"with match_outer, {indices} must begin with the sizes {list(outer)}")
        return Spec([*indices.shape, *data.shape[axis + 1 :]], data.dtype)

    def cpu(self, data: Spec, indices: Spec) -> Kernel:
        wrap = self.axis == 0 if self.wrap_indices is None else self.wrap_indices
        return tensor.Gather(data.axis(self.axis), wrap, self.match_outer)


@register()
class Gather(_Gathering):
    """Takes the slices of `data` at `indices` along an axis, which the dimensions of `indices` replace.

    If that axis is empty, as for an empty batch, the output is as empty as `data` whatever the indices.
    """

    axis: int = arg(0, "The axis that is indexed.")
    wrap_indices: bool | None = arg(None, "Whether negative indices count from the end. By default, only for axis 0.")


@register()
class BatchGather(_Gathering):
    """Gather along axis 1: `data` [batch, n, ...] and `indices` [k...] give [batch, k..., ...]."""

    axis = 1
    wrap_indices = False
