"""The Window of cuda/window.cuh; pooling, its gradients, Im2Col and Col2Im."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import reduce

if TYPE_CHECKING:
    from caffe_lite.ops.nn.backward.pooling import AveragePoolGradient, MaxPoolGradient
    from caffe_lite.ops.nn.patches import PatchOperator
    from caffe_lite.ops.nn.pooling import Pool

_DIMENSIONS = 3
_SUFFIXES = ("", "1D", "2D", "3D")


def expect_dimensions(plan: Launches, axes: Sequence[Axis]) -> None:
    plan.require(len(axes) <= _DIMENSIONS, f"more than {_DIMENSIONS} spatial dimensions")


def window(plan: Launches, axes: Sequence[Axis], channels: int, channels_last: bool) -> Struct:
    expect_dimensions(plan, axes)
    plan.require(all(max(a.size, a.reach) + abs(a.before) + a.stride < 2**31 for a in axes), "a side this long")
    sides = (
        (*map(divisor, (a.size, a.steps, a.kernel, a.stride)), np.int32(a.dilation), np.int32(a.before))
        for a in [*[Axis.plain(1)] * (_DIMENSIONS - len(axes)), *axes]
    )
    taps, steps = math.prod(axis.kernel for axis in axes), math.prod(axis.steps for axis in axes)
    return *sides, divisor(channels if channels_last else 1), divisor(channels), taps, steps


def _window_of(op: Any, plan: Launches, axes: Sequence[Axis], image: Spec) -> Struct:
    return window(plan, axes, op.split_shape(image)[1], op.channels_last)


def _is_small_square(axes: Sequence[Axis]) -> bool:
    touching = all(a.before < a.kernel and (a.steps - 1) * a.stride - a.before < a.size > 0 for a in axes)
    return touching and [axis.kernel for axis in axes] in ([2, 2], [3, 3])


@on_gpu(*(f"{kind}Pool{suffix}" for kind in ("Max", "Average") for suffix in _SUFFIXES))
def pool(op: Pool, plan: Launches, x: Spec) -> None:
    y, axes = plan.outputs[0], op.window(x)
    if all(axis.kernel == axis.size and not axis.padded for axis in axes):  # one window over the whole image
        spatial = range(1, x.rank - 1) if op.channels_last else range(2, x.rank)
        reduce(plan, "sum" if op.average else "max", x, spatial, y, mean=op.average)
    elif op.average:
        launch_each(
            plan, "nn_window", "average_pool", y.size, _window_of(op, plan, axes, x), y, x, op.count_include_pad
        )
    else:
        kernel = f"max_pool_{axes[0].kernel}" if _is_small_square(axes) and x.size_from(1) < 2**31 else "max_pool"
        launch_each(plan, "nn_window", kernel, y.size, _window_of(op, plan, axes, x), y, x)


@on_gpu(*(f"MaxPool{suffix}Gradient" for suffix in _SUFFIXES))
def max_pool_gradient(op: MaxPoolGradient, plan: Launches, x: Spec, y: Spec, dy: Spec) -> None:
    arguments = _window_of(op, plan, op.window(x), x), plan.outputs[0], x, y, dy
    launch_each(plan, "nn_window", "max_pool_gradient", x.size, *arguments)


@on_gpu(*(f"AveragePool{suffix}Gradient" for suffix in _SUFFIXES))
def average_pool_gradient(op: AveragePoolGradient, plan: Launches, x: Spec, y: Spec, dy: Spec) -> None:
    arguments = _window_of(op, plan, op.window(x), x), plan.outputs[0], dy, op.count_include_pad
    launch_each(plan, "nn_window", "average_pool_gradient", x.size, *arguments)


@on_gpu("Im2Col", "Col2Im")
def patches(op: PatchOperator, plan: Launches, x: Spec, *like: Spec) -> None:
    y, image = plan.outputs[0], optional(like, 0) or x
    _, channels, sizes = op.split_shape(image)
    axes = op.axes(sizes)
    taps, steps = math.prod(axis.kernel for axis in axes), math.prod(axis.steps for axis in axes)
    strides = (channels, taps * channels) if op.channels_last else (steps, 1)
    kernel, count = ("col2im", y.size) if like else ("im2col", y.size // taps)
    launch_each(plan, "nn_window", kernel, count, _window_of(op, plan, axes, image), strides, y, x)
