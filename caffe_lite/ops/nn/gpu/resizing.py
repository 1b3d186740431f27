"""Resizing and padding images, one axis at a time. Where each step comes from is worked out by the CPU's code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import reduce
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64, Array
from caffe_lite.ops.tensor.gpu.margins import place_on, regrid
from caffe_lite.ops.tensor.gpu.moves import strided_copy

if TYPE_CHECKING:
    from caffe_lite.ops.nn.interpolation import Interpolate
    from caffe_lite.ops.nn.padding import PadImage
    from caffe_lite.ops.nn.resizing import Scaling, UpsampleNearest


class _Taps(NamedTuple):
    """A sparse matrix along an axis: item `steps[i]` of the result gets `weights[i]` times item `indices[i]`."""

    axis: int
    steps: Array
    indices: Array
    weights: Array
    fill: float = 0  # for a step without taps

    @classmethod
    def copying(cls, axis: int, positions: nn.Positions) -> _Taps:
        indices = np.array(positions.indices(), INT64)
        return cls(axis, np.arange(indices.size), indices, np.ones(indices.size))

    @classmethod
    def blending(cls, axis: int, kernel: nn.Resample) -> _Taps:
        indices, weights = kernel.taps()
        return cls(axis, np.arange(indices.size) // indices.shape[1], indices.ravel(), weights.ravel())

    def transposed(self) -> _Taps:
        order = np.argsort(self.indices, kind="stable")
        return _Taps(self.axis, self.indices[order], self.steps[order], self.weights[order])


def _resample(plan: Launches, x: Spec, y: Spec, passes: Sequence[_Taps]) -> None:
    for taps in passes:
        axis = taps.axis
        result = y if taps is passes[-1] else Spec([*x.shape[:axis], y.shape[axis], *x.shape[axis + 1 :]])
        starts = np.searchsorted(taps.steps, np.arange(y.shape[axis] + 1)).astype(INT64)
        tables = map(plan.table, (starts, taps.indices.astype(INT64), taps.weights.astype(FLOAT32)))
        layout = *tables, divisor(y.shape[axis]), divisor(x.size_from(axis + 1)), x.shape[axis], float(taps.fill)
        launch_each(plan, "nn_resample", "resample", result.size, layout, result, x)
        x = result


@on_gpu("Interpolate")
def interpolate(op: Interpolate, plan: Launches, x: Spec, *others: Spec) -> None:
    if not (y := plan.outputs[0]).size:
        return
    moved = op.moved(x, *others)
    if not moved or (op.mode == "nearest" and not op.crops):
        regrid(plan, x, y, moved)
        return
    passes = [_Taps.blending(axis, op.resampler(positions, 1)) for axis, positions in moved.items()]
    for axis, positions in moved.items() if op.crops else ():
        inside = np.flatnonzero(np.logical_not(positions.outside()))
        passes += [_Taps(axis, inside, inside, np.ones(inside.size), op.extrapolation_value)] * (
            inside.size < y.shape[axis]
        )
    _resample(plan, x, y, passes)


def _spatial(op: Any, down: nn.Positions, across: nn.Positions) -> dict[int, Any]:
    return {1: down, 2: across} if op.channels_last else {2: down, 3: across}


def _scaled(op: Scaling, x: Spec, scales: Spec | None) -> dict[int, Any]:
    return _spatial(op, *map(op.positions, op.split_shape(x)[2], op.factors(scales)))


def _taps(op: Scaling, x: Spec, scales: Spec | None) -> list[_Taps]:
    axes = _scaled(op, x, scales).items()
    if op.type.startswith("ResizeNearest"):
        return [_Taps.copying(*axis) for axis in axes]
    return [_Taps.blending(axis, nn.Resample(positions, 1, "linear", False, 0, False)) for axis, positions in axes]


@on_gpu("ResizeNearest")
def resize_nearest(op: Scaling, plan: Launches, x: Spec, scales: Spec | None = None) -> None:
    regrid(plan, x, plan.outputs[0], _scaled(op, x, scales))


@on_gpu("UpsampleBilinear")
def resize_bilinear(op: Scaling, plan: Launches, x: Spec, scales: Spec | None = None) -> None:
    if plan.outputs[0].size:
        _resample(plan, x, plan.outputs[0], _taps(op, x, scales))


@on_gpu("ResizeNearestGradient", "UpsampleBilinearGradient")
def resize_gradient(op: Scaling, plan: Launches, dy: Spec, x: Spec, scales: Spec | None = None) -> None:
    if dy.size:
        _resample(plan, dy, plan.outputs[0], [taps.transposed() for taps in _taps(op, x, scales)])
    else:
        plan.zero(plan.outputs[0])


def _blocks(op: UpsampleNearest, x: Spec) -> Spec:
    return Spec([x.size_to(x.rank - 1), op.scale, x.shape[-1], op.scale])


@on_gpu("UpsampleNearest")
def upsample(op: UpsampleNearest, plan: Launches, x: Spec) -> None:
    blocks = _blocks(op, x)
    strided_copy(plan, x, plan.outputs[0], blocks.shape, [x.shape[-1], 0, 1, 0], blocks.strides)


@on_gpu("UpsampleNearestGradient")
def upsample_gradient(op: UpsampleNearest, plan: Launches, x: Spec, dy: Spec) -> None:
    reduce(plan, "sum", dy.viewed(*_blocks(op, x).shape), (1, 3), plan.outputs[0])


def _shifts(op: PadImage, sign: int) -> tuple[int, ...]:
    top, left, _, _ = op.sides()
    return op.join_shape(0, 0, (sign * top, sign * left))


@on_gpu("PadImage")
def pad(op: PadImage, plan: Launches, x: Spec) -> None:
    if op.mode == "constant":
        place_on(plan, x, plan.outputs[0], _shifts(op, 1), np.array(op.value, FLOAT32))
    else:
        regrid(plan, x, plan.outputs[0], _spatial(op, *op.grid(x, op.sides(), op.mode)[:2]))


@on_gpu("PadImageGradient")
def pad_gradient(op: PadImage, plan: Launches, dy: Spec) -> None:
    dx = plan.outputs[0]
    if op.mode == "constant" or not (dx.size and dy.size):
        place_on(plan, dy, dx, _shifts(op, -1), np.zeros((), FLOAT32))
    else:
        axes = _spatial(op, *op.grid(dx, op.sides(), op.mode)[:2])
        _resample(plan, dy, dx, [_Taps.copying(*axis).transposed() for axis in axes.items()])
