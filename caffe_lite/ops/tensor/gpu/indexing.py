"""The gathers, and the dense gradient that they share."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.moves import launch_words, word_for


def _selection(op: Any, plan: Launches, data: Spec, indices: Spec, width: int) -> Struct:
    """As in cuda/selection.cuh."""
    axis = data.axis(op.axis)
    taken = indices.size_from(axis if op.match_outer else 0)
    check = plan.check(indices, "index {} is out of range for a dimension of size {}")
    return integers(indices), divisor(taken), divisor(width), data.shape[axis], op.wraps, op.match_outer, check


@on_gpu("Gather", "BatchGather", "IndexSelect")
def gather(op: Any, plan: Launches, data: Spec, indices: Spec) -> None:
    y = plan.outputs[0]
    if y.size:
        nbytes = data.size_from(data.axis(op.axis) + 1) * data.dtype.itemsize
        word = word_for(nbytes)
        selection = _selection(op, plan, data, indices, nbytes // word)
        launch_words(plan, "tensor_move", "gather", word, y.nbytes, selection, y, data)


@on_gpu("BatchGatherGradient")
def gather_gradient(op: Any, plan: Launches, data: Spec, indices: Spec, dy: Spec) -> None:
    dx = plan.outputs[0]
    plan.zero(dx)
    if dx.size:
        selection = _selection(op, plan, data, indices, data.size_from(data.axis(op.axis) + 1))
        launch_each(plan, "tensor_select", f"add_slices_{dy.dtype.name}", dy.size, selection, dx, dy)
