"""The largest items, and the distinct ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, integers, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.schema.dtypes import INT32
from caffe_lite.ops.tensor.gpu.groups import sort_lines
from caffe_lite.ops.tensor.gpu.moves import BAD_INDEX
from caffe_lite.ops.tensor.gpu.offsets import offsets_of

if TYPE_CHECKING:
    from caffe_lite.ops.arrays.ordering import ArgTopK
    from caffe_lite.ops.tensor.backward.indexing import TopKGradient
    from caffe_lite.ops.tensor.sorting import TopK


def _best(plan: Launches, x: Spec, axis: int, largest: bool, *outputs: Spec | None) -> None:
    """The outputs are the values, their places in the line, and their offsets in the tensor."""
    places = outputs[1]
    if places and places.size:
        sorting, entries = sort_lines(plan, x, axis, places.shape[axis], descending=largest)
        launch_each(
            plan, "tensor_sort", "top_k", places.size, sorting, divisor(places.shape[axis]), entries, x, *outputs
        )


@on_gpu("TopK")
def top_k(op: TopK, plan: Launches, x: Spec, *count: Spec) -> None:
    _best(plan, x, x.axis(op.axis), True, *(optional(plan.outputs, at) for at in range(3)))


@on_gpu("ArgTopK")
def arg_top_k(op: ArgTopK, plan: Launches, x: Spec, count: Spec) -> None:
    _best(plan, x, x.rank - 1, op.largest, None, plan.outputs[0], None)


@on_gpu("TopKGradient")
def top_k_gradient(op: TopKGradient, plan: Launches, dy: Spec, indices: Spec, x: Spec) -> None:
    axis, dx = x.axis(op.axis), plan.outputs[0]
    plan.zero(dx)
    if dx.size:
        check = plan.check(indices, BAD_INDEX)
        sizes = dx.size // x.shape[axis], divisor(x.size_from(axis + 1)), dy.shape[axis], x.shape[axis]
        launch_each(plan, "tensor_sort", "top_k_gradient", *sizes, dx, dy, integers(indices), check)


@on_gpu("Unique")
def unique(op: Operator, plan: Launches, x: Spec) -> None:
    entries, firsts = sort_lines(plan, x, 0, x.size).entries, Spec(x.shape, INT32)
    launch_each(plan, "tensor_sort", "mark_firsts", x.size, firsts, entries)
    before = offsets_of(plan, firsts)
    y = plan.size_output(0, *plan.read(before, x.size, 1))
    launch_each(plan, "tensor_sort", f"distinct_{x.dtype.name}", x.size, y, optional(plan.outputs, 1), entries, before)
