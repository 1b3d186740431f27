"""Cutting and padding along any axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.schema.dtypes import INT64, Array
from caffe_lite.ops.tensor.gpu.moves import fill, strided_copy, take

if TYPE_CHECKING:
    from caffe_lite.ops.tensor.margins import PadTensor, StridedSlice


@on_gpu("StridedSlice")
def strided_slice(op: StridedSlice, plan: Launches, x: Spec, *vectors: Spec) -> None:
    y, pairs = plan.outputs[0], list(zip(op.runs(x, *vectors), x.strides))
    start = sum(run.start * stride for run, stride in pairs)
    strided_copy(plan, x, y, y.shape, [run.step * stride for run, stride in pairs], y.strides, start)


def place_on(plan: Launches, x: Spec, y: Spec, shifts: Sequence[int], background: Array) -> None:
    """Puts X's first item at `shifts`, which may be negative, and the one item of `background` wherever X is not."""
    sizes = [max(min(size + shift, room) - max(shift, 0), 0) for size, room, shift in zip(x.shape, y.shape, shifts)]
    source = sum(max(-shift, 0) * stride for shift, stride in zip(shifts, x.strides))
    target = sum(max(shift, 0) * stride for shift, stride in zip(shifts, y.strides))
    if tuple(sizes) != y.shape:
        fill(plan, y, background)
    strided_copy(plan, x, y, sizes, x.strides, y.strides, source, target)


def regrid(plan: Launches, x: Spec, y: Spec, axes: Mapping[int, nn.Positions]) -> None:
    """Along each of the axes, every step of Y is a copy of one of X's."""
    if not y.size:
        return
    tables = {axis: positions.indices() for axis, positions in sorted(axes.items(), reverse=True)}
    moved = {axis: indices for axis, indices in tables.items() if indices != list(range(x.shape[axis]))}
    if not moved:
        plan.copy(x, y)
    for axis, indices in moved.items():  # the innermost first, since its words are the narrowest
        result = y if axis == min(moved) else Spec([*x.shape[:axis], *y.shape[axis:]], x.dtype)
        take(plan, x, axis, plan.table(np.array(indices, INT64)), result)
        x = result


@on_gpu("PadTensor")
def pad(op: PadTensor, plan: Launches, x: Spec, pads: Spec, value: Spec | None = None) -> None:
    y, sides = plan.outputs[0], op.sides(x, pads)
    if op.mode == "constant":
        shifts = [before - kept.start if kept.length else room for (before, kept, _), room in zip(sides, y.shape)]
        place_on(plan, x, y, shifts, op.item(x, value))
    else:
        axes = (nn.Padded(kept.length, before, after, op.mode, kept.start) for before, kept, after in sides)
        regrid(plan, x, y, dict(enumerate(axes)))
