"""Reading and writing tensors at given indices."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import INDICES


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
        return tensor.Gather(data.axis(self.axis), self.wraps, self.match_outer)

    @property
    def wraps(self) -> bool:
        return self.axis == 0 if self.wrap_indices is None else self.wrap_indices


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


@register()
class IndexSelect(Operator):
    """Takes the slices of X at `indices` [k] along an axis, as PyTorch's `index_select`. Its gradient is dense.

    Unlike in Gather, a negative index is an error, as is any index into an empty axis.
    """

    inputs = "X indices"
    axis: int = arg(0, "The axis that is indexed.")
    dim: int | None = arg(None, "Another name for `axis`.")
    wraps = match_outer = False  # as for Gather, whose kernels it uses

    def check_arguments(self) -> None:
        if self.dim is not None:
            repeated = any(given.name == "axis" for given in self.definition.arg)
            require(not repeated or self.axis == self.dim, f"axis is {self.axis}, but dim is {self.dim}")
            self.axis = self.dim

    def infer(self, x: Spec, indices: Spec) -> Spec:
        axis = x.axis(self.axis)
        indices.expect(*INDICES, rank=1)
        require(x.shape[axis] or not indices.size, f"axis {axis} of {x} is empty, so every index is out of range")
        return Spec([*x.shape[:axis], indices.size, *x.shape[axis + 1 :]], x.dtype)

    def cpu(self, x: Spec, indices: Spec) -> Kernel:
        return tensor.Gather(x.axis(self.axis), self.wraps, self.match_outer)


class _Updating(Operator):
    outputs = "updated"
    updates = {0: 0}


@register()
class ScatterAssign(_Updating):
    """Replaces the rows of `data` at `indices` by `slices`, which holds a row's items for each index, in any shape.

    The last of repeated indices wins.
    """

    inputs = "data indices slices"

    def infer(self, data: Spec, indices: Spec, slices: Spec) -> Spec:
        data.expect(min_rank=1)
        indices.expect(*INDICES)
        slices.expect(data.dtype)
        require(slices.size == indices.size * data.size_from(1), f"{slices} must hold {indices.size} rows of {data}")
        return data

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.AssignRows(same_row=False)


@register()
class CopyRowsToTensor(_Updating):
    """Replaces each row of `data` [n, width] at `indices` [k] by the one `row` [width]."""

    inputs = "data indices row"

    def infer(self, data: Spec, indices: Spec, row: Spec) -> Spec:
        data.expect(rank=2)
        indices.expect(*INDICES, rank=1)
        row.expect(data.dtype, shape=data.shape[1:])
        return data

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.AssignRows(same_row=True)


@register()
class Scatter(_Updating):
    """Writes single items: for axis 1 of three, `data[i, indices[i, j, k], k] = values[i, j, k]`.

    All have one rank. `indices` is no larger than `values`, nor, except along the axis, than `data`.
    The last of repeated indices wins.
    """

    inputs = "data indices values"
    axis: int = arg(1, "The axis that `indices` gives positions along.")

    def infer(self, data: Spec, indices: Spec, values: Spec) -> Spec:
        indexed = data.axis(self.axis)
        indices.expect(*INDICES, rank=data.rank)
        values.expect(data.dtype, rank=data.rank)
        for axis, size in enumerate(indices.shape):
            for other in [values] if axis == indexed else [values, data]:
                if size > other.shape[axis]:
                    raise OperatorError(f"{indices} is larger than {other} along axis {axis}")
        return data

    def cpu(self, data: Spec, indices: Spec, values: Spec) -> Kernel:
        return tensor.Scatter(data.axis(self.axis))
