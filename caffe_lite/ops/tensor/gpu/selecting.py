"""IndexSelect, and the dense gradient that it shares with the gathers."""

from __future__ import annotations

import math
from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.gpu_arguments import divisor, integers, launch_each
from caffe_lite.ops.gpu_plan import Plan, on_gpu
from caffe_lite.ops.tensor.gpu.copies import gather

on_gpu("IndexSelect")(gather)


@on_gpu("BatchGatherGradient")
def gather_gradient(op: Any, plan: Plan, data: Spec, indices: Spec, dy: Spec) -> None:
    dx, axis = plan.outputs[0], data.axis(op.axis)
    plan.zero(dx)
    if dx.size:
        taken = math.prod(indices.shape[axis if op.match_outer else 0 :])
        check = plan.check(indices, "index {} is out of range for a dimension of size {}")
        sizes = divisor(taken), divisor(data.size_from(axis + 1)), data.shape[axis]
        layout = integers(indices), *sizes, op.wraps, op.match_outer, check
        launch_each(plan, "tensor_select", f"add_slices_{dy.dtype.name}", dy.size, layout, dx, dy)
