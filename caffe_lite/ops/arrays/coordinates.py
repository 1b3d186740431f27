"""Finding, reading and writing items by their coordinates. Negative coordinates count from the end."""

from __future__ import annotations

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, INT64, NUMBERS

REDUCTIONS = ("none", "add", "mul", "max", "min")  # in the kernels' order


@register()
class NonZero(Operator):
    """The int64 coordinates [rank, count] of the true items of a bool tensor, in row-major order."""

    outputs = "coordinates"

    def infer(self, x: Spec) -> Spec:
        x.expect(BOOL)
        return Spec([x.rank, None], INT64)

    def cpu(self, x: Spec) -> Kernel:
        return arrays.NonZero()


def _slice_shape(data: Spec, indices: Spec, first: int) -> tuple[int, ...]:
    """Of what one tuple of `indices` addresses, from axis `first` on."""
    indices.expect(*INDICES, min_rank=first + 1)
    end = first + int(indices.shape[-1])
    require(end <= data.rank, f"the tuples of {indices} are too long for {data}")
    return data.shape[end:]


@register()
class GatherND(Operator):
    """Takes the slices of `data` that the tuples in `indices` [..., k] address, each by its first k coordinates."""

    inputs = "data indices"
    outputs = "gathered"
    batch_dims: int = arg(0, "How many leading axes both inputs share. The tuples address the axes after those.")

    def infer(self, data: Spec, indices: Spec) -> Spec:
        require(self.batch_dims >= 0, f"batch_dims must be 0 or more, not {self.batch_dims}")
        each, batch = _slice_shape(data, indices, self.batch_dims), data.shape[: self.batch_dims]
        require(indices.shape[: self.batch_dims] == batch, f"{indices} must begin with the sizes {list(batch)}")
        return Spec([*indices.shape[:-1], *each], data.dtype)

    def cpu(self, data: Spec, indices: Spec) -> Kernel:
        return arrays.GatherTuples(self.batch_dims)


def _check_item_indices(data: Spec, indices: Spec, along: int) -> None:
    indices.expect(*INDICES, rank=data.rank)
    indexed = data.axis(along)
    for axis, size in enumerate(indices.shape):
        require(axis == indexed or size <= data.shape[axis], f"{indices} is larger than {data} along axis {axis}")


@register()
class GatherElements(Operator):
    """Takes single items: for axis 1 of three, item `[i, j, k]` is `data[i, indices[i, j, k], k]`.

    `indices` is no larger than `data` except along the axis.
    """

    inputs = "data indices"
    outputs = "gathered"
    axis: int = arg(0, "The axis that `indices` gives positions along.")

    def infer(self, data: Spec, indices: Spec) -> Spec:
        _check_item_indices(data, indices, self.axis)
        return Spec(indices.shape, data.dtype)

    def cpu(self, data: Spec, indices: Spec) -> Kernel:
        return arrays.GatherItems(data.axis(self.axis))


class _Scattering(Operator):
    inputs = "data indices values"
    outputs = "updated"
    updates = {0: 0}
    reduction: str = arg("none", "How a value meets the item in its place: none (the last wins), add, mul, max or min.")

    def check_arguments(self) -> None:
        require(self.reduction in REDUCTIONS, f"reduction must be one of {REDUCTIONS}, not {self.reduction!r}")

    def check_dtypes(self, data: Spec, values: Spec) -> None:
        if self.reduction != "none":
            data.expect(*NUMBERS)
        values.expect(data.dtype)


@register()
class ScatterND(_Scattering):
    """Writes `values` to the slices of `data` that GatherND would take with these `indices`."""

    def infer(self, data: Spec, indices: Spec, values: Spec) -> Spec:
        self.check_dtypes(data, values)
        values.expect(shape=[*indices.shape[:-1], *_slice_shape(data, indices, 0)])
        return data

    def cpu(self, data: Spec, indices: Spec, values: Spec) -> Kernel:
        return arrays.ScatterTuples(REDUCTIONS.index(self.reduction))


@register()
class ScatterElements(_Scattering):
    """Writes single items: for axis 1 of three, `values[i, j, k]` goes to `data[i, indices[i, j, k], k]`.

    `indices` and `values` have one shape, which is no larger than that of `data` except along the axis.
    """

    axis: int = arg(0, "The axis that `indices` gives positions along.")

    def infer(self, data: Spec, indices: Spec, values: Spec) -> Spec:
        self.check_dtypes(data, values)
        _check_item_indices(data, indices, self.axis)
        values.expect(shape=indices.shape)
        return data

    def cpu(self, data: Spec, indices: Spec, values: Spec) -> Kernel:
        return arrays.ScatterItems(REDUCTIONS.index(self.reduction), data.axis(self.axis))
