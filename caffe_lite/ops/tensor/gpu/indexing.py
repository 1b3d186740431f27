"""Taking, choosing and replacing slices."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.groups import Groups
from caffe_lite.ops.tensor.gpu.moves import BAD_INDEX, launch_words, selection, take, word_for


@on_gpu("Gather", "BatchGather", "IndexSelect")
def gather(op: Any, plan: Launches, data: Spec, indices: Spec) -> None:
    take(plan, data, data.axis(op.axis), indices, plan.outputs[0], wraps=op.wraps, match_outer=op.match_outer)


@on_gpu("BatchGatherGradient")
def gather_gradient(op: Any, plan: Launches, data: Spec, indices: Spec, dy: Spec) -> None:
    dx, axis = plan.outputs[0], data.axis(op.axis)
    plan.zero(dx)
    if dx.size:
        taken = selection(
            plan, data, axis, indices, data.size_from(axis + 1), wraps=op.wraps, match_outer=op.match_outer
        )
        launch_each(plan, "tensor_select", f"add_slices_{dy.dtype.name}", dy.size, taken, dx, dy)


@on_gpu("ScatterAssign")
def assign(op: Any, plan: Launches, data: Spec, indices: Spec, slices: Spec) -> None:
    Groups.of(plan, indices, data.shape[0], BAD_INDEX).scatter(plan, plan.outputs[0], slices, "none")


@on_gpu("Where", "Conditional")
def choose(op: Any, plan: Launches, condition: Spec, if_true: Spec, if_false: Spec) -> None:
    y = plan.outputs[0]
    nbytes = y.nbytes // max(condition.size, 1)
    word = word_for(nbytes)
    launch_words(
        plan, "tensor_move", "choose", word, y.nbytes, divisor(nbytes // word), y, condition, if_true, if_false
    )
