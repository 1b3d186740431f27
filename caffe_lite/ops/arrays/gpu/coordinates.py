"""Finding, reading and writing items by their coordinates."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, integers, launch_each, loops, merged
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.schema.dtypes import INT32, INT64
from caffe_lite.ops.tensor.gpu.groups import Groups
from caffe_lite.ops.tensor.gpu.moves import BAD_INDEX, converted, take
from caffe_lite.ops.tensor.gpu.offsets import offsets_of

if TYPE_CHECKING:
    from caffe_lite.ops.arrays.coordinates import GatherElements, GatherND, ScatterElements, ScatterND


@on_gpu("NonZero")
def non_zero(op: Operator, plan: Launches, x: Spec) -> None:
    before = offsets_of(plan, converted(plan, x, INT32))
    y = plan.size_output(0, *plan.read(before, x.size, 1))
    if y.size:
        shape = plan.table(np.array(x.shape, INT64))
        launch_each(plan, "tensor_scatter", "coordinates_of", x.size, y, before, shape, x.rank)


def _addressed(plan: Launches, data: Spec, indices: Spec, first: int) -> tuple[Spec, int]:
    """The number of the slice that each tuple addresses from axis `first` on, and the axis at which slices start."""
    *outer, length = indices.shape
    places, sizes = Spec([math.prod(outer)], INT64, indices.name), np.array(data.shape[first : first + length], INT64)
    tuples = integers(indices), length, plan.table(sizes), divisor(math.prod(outer[first:]))
    launch_each(plan, "tensor_scatter", "locate_tuples", places.size, places, *tuples, plan.check(indices, BAD_INDEX))
    return places, first + length


@on_gpu("GatherND")
def gather_tuples(op: GatherND, plan: Launches, data: Spec, indices: Spec) -> None:
    if (y := plan.outputs[0]).size:
        places, axis = _addressed(plan, data, indices, op.batch_dims)
        take(plan, data.viewed(data.size_to(axis), data.size_from(axis)), 0, places, y)


@on_gpu("ScatterND")
def scatter_tuples(op: ScatterND, plan: Launches, data: Spec, indices: Spec, values: Spec) -> None:
    if values.size:
        places, axis = _addressed(plan, data, indices, 0)
        table = plan.outputs[0].viewed(data.size_to(axis), data.size_from(axis))
        Groups.of(plan, places, table.shape[0]).scatter(plan, table, values, op.reduction)


def _located(plan: Launches, data: Spec, indices: Spec, axis: int) -> Spec:
    """The flat position of the item that each index addresses along the axis."""
    places = Spec([indices.size], INT64, indices.name)
    nest = merged((size, data.strides[at] * (at != axis), 0) for at, size in enumerate(indices.shape))
    along = data.shape[axis], data.strides[axis], plan.check(indices, BAD_INDEX)
    launch_each(
        plan, "tensor_scatter", "locate_items", places.size, places, integers(indices), loops(plan, nest), *along
    )
    return places


@on_gpu("GatherElements")
def gather_items(op: GatherElements, plan: Launches, data: Spec, indices: Spec) -> None:
    if indices.size:
        take(plan, data.viewed(data.size), 0, _located(plan, data, indices, data.axis(op.axis)), plan.outputs[0])


@on_gpu("ScatterElements")
def scatter_items(op: ScatterElements, plan: Launches, data: Spec, indices: Spec, values: Spec) -> None:
    if values.size:
        places = _located(plan, data, indices, data.axis(op.axis))
        Groups.of(plan, places, data.size).scatter(plan, plan.outputs[0].viewed(data.size), values, op.reduction)
