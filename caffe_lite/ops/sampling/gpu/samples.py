"""GridSample and BilateralSlice, with their gradients."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, ceil_div, divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu

_CHANNELS_A_THREAD = 4  # which share the work of locating a point


def _sampler(op: Any, x: Spec, grid: Spec) -> Struct:
    s = op.sampler(x, grid)
    counts = s.pixels, s.padding, divisor(s.channels), divisor(s.points)
    return *(*s.sizes, 1)[:3], *counts, s.nearest, s.align_corners, op.channels_last


def _slicer(op: Any, *inputs: Spec) -> Struct:
    s = op.slicer(*inputs)
    return s.columns, s.rows, s.depth, s.inputs, s.outputs, s.inputs + s.has_offset, *map(divisor, (s.width, s.height))


@on_gpu("GridSample")
def sample(op: Any, plan: Launches, x: Spec, grid: Spec) -> None:
    groups = ceil_div(op.split_shape(x)[1], _CHANNELS_A_THREAD)
    arguments = _sampler(op, x, grid), divisor(groups), plan.outputs[0], x, grid
    launch_each(plan, "sampling", f"sample_{x.rank - 2}", grid.size_to(-1) * groups, *arguments)


@on_gpu("GridSampleGradient")
def sample_gradient(op: Any, plan: Launches, x: Spec, grid: Spec, dy: Spec) -> None:
    dx, dgrid = plan.outputs
    plan.zero(dx)
    if dy.size == 0:
        plan.zero(dgrid)
        return
    arguments = _sampler(op, x, grid), dx, dgrid, x, grid, dy
    launch_each(plan, "sampling", f"sample_gradient_{x.rank - 2}", grid.size_to(-1), *arguments)


@on_gpu("BilateralSlice")
def bilateral_slice(op: Any, plan: Launches, x: Spec, grid: Spec, guide: Spec) -> None:
    launch_each(plan, "sampling", "slice", guide.size, _slicer(op, x, grid, guide), plan.outputs[0], x, grid, guide)


@on_gpu("BilateralSliceGradient")
def slice_gradient(op: Any, plan: Launches, x: Spec, grid: Spec, guide: Spec, dy: Spec) -> None:
    plan.zero(plan.outputs[1])
    arguments = _slicer(op, x, grid, guide), *plan.outputs, x, grid, guide, dy
    launch_each(plan, "sampling", "slice_gradient", guide.size, *arguments)
