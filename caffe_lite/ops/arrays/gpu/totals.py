"""Running sums and products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines

if TYPE_CHECKING:
    from caffe_lite.ops.arrays.totals import Cumulate


@on_gpu("CumSum", "CumProd")
def cumulate(op: Cumulate, plan: Launches, x: Spec) -> None:
    axis, settings = x.axis(op.axis), (op.type == "CumProd", op.exclusive, op.reverse)
    layout = x.size_to(axis), x.shape[axis], x.size_from(axis + 1)
    launch_lines(plan, "arrays_totals", f"cumulate_{x.dtype.name}", layout, plan.outputs[0], x, *settings)
