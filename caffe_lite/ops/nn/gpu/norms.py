"""Maps with coefficients for each channel, SpatialBN, Softmax, Normalize and LRN, with their gradients."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import (
    Struct,
    activation,
    ceil_div,
    divisor,
    grid_for,
    launch_each,
    optional,
)
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import combine, launch_lines, launch_reduction, reduce, split_axes
from caffe_lite.ops.schema.dtypes import FLOAT64

if TYPE_CHECKING:
    from caffe_lite.ops.nn.backward.image_norms import ChannelBackpropStats, SpatialBNGradient
    from caffe_lite.ops.nn.backward.pooling import LRNGradient
    from caffe_lite.ops.nn.channels import AffineChannel, ElementwiseLinear, PRelu
    from caffe_lite.ops.nn.image_norms import SpatialBN
    from caffe_lite.ops.nn.lrn import LRN
    from caffe_lite.ops.nn.row_norms import RowOperator, VectorOperator


def _launch_channels(plan: Launches, kernel: str, layout: tuple[int, int, int], *arguments: Any) -> None:
    """For a kernel of cuda/nn_channels.cu on a tensor [outer, channels, inner]."""
    count = math.prod(layout)
    channels = count, divisor(layout[1]), divisor(layout[2])
    plan.launch("nn_channels", kernel, *grid_for(plan, ceil_div(count, 4)), channels, *arguments)


def _fused(op: Any, plan: Launches) -> Struct:
    return activation(plan, getattr(op, "activation", None))


@on_gpu("AffineChannel")
def affine(op: AffineChannel, plan: Launches, x: Spec, scale: Spec, bias: Spec) -> None:
    _launch_channels(plan, "affine", op.layout(x), plan.outputs[0], x, scale, bias, _fused(op, plan))


@on_gpu("ElementwiseLinear")
def linear(op: ElementwiseLinear, plan: Launches, x: Spec, w: Spec, b: Spec) -> None:
    _launch_channels(
        plan, "affine", (x.size_to(x.axis(op.axis)), w.size, 1), plan.outputs[0], x, w, b, _fused(op, plan)
    )


def _affine_gradient(plan: Launches, layout: tuple[int, int, int], dy: Spec, x: Spec | None, scale: Spec) -> None:
    """dX comes last, since it may lie on dY."""
    dx, *others = plan.outputs
    if x:
        launch_reduction(plan, "math_reduce", "product_float32", split_axes(layout, (0, 2)), others[0], dy, x)
        reduce(plan, "sum", dy.viewed(*layout), (0, 2), others[1])
    combine(plan, "mul", dy.viewed(*layout), scale.viewed(scale.size, 1), dx)


@on_gpu("AffineChannelGradient")
def affine_gradient(op: AffineChannel, plan: Launches, dy: Spec, *others: Spec) -> None:
    _affine_gradient(plan, op.layout(dy), dy, others[0] if op.is_learnable else None, others[-1])


@on_gpu("ElementwiseLinearGradient")
def linear_gradient(op: ElementwiseLinear, plan: Launches, dy: Spec, x: Spec, w: Spec) -> None:
    _affine_gradient(plan, (x.size_to(x.axis(op.axis)), w.size, 1), dy, x, w)


@on_gpu("PRelu")
def prelu(op: PRelu, plan: Launches, x: Spec, slope: Spec) -> None:
    _launch_channels(plan, "prelu", (1, 1, x.size) if slope.size == 1 else op.layout(x), plan.outputs[0], x, slope)


@on_gpu("SpatialBN")
def batch_norm(
    op: SpatialBN, plan: Launches, x: Spec, scale: Spec, bias: Spec, mean: Spec, var: Spec, *sums: Spec
) -> None:
    (outer, channels, inner), (y, *statistics) = (layout := op.layout(x)), plan.outputs
    if op.is_test:
        _launch_channels(plan, "batch_norm_given", layout, y, x, scale, bias, mean, var, op.epsilon, _fused(op, plan))
        return
    table, running = Spec([channels, 4]), (spec if spec.size else None for spec in (mean, var))
    count = outer * inner * (op.num_batches if op.takes_sums else 1)
    norm = table, scale, bias, *running, *statistics, count, np.float64(op.epsilon), np.float64(op.momentum)
    if op.takes_sums:
        launch_each(plan, "nn_channels", "batch_norm_from_sums", channels, norm, *sums)
    else:
        launch_reduction(plan, "nn_channels", "batch_norm_measure", split_axes(layout, (0, 2)), norm, x, inner)
    _launch_channels(plan, "batch_norm_apply", layout, y, x, table, _fused(op, plan))


def _measure_gradient(plan: Launches, layout: tuple[int, int, int], norm: Struct, x: Spec, dy: Spec) -> None:
    launch_reduction(plan, "nn_channels", "batch_norm_gradient_measure", split_axes(layout, (0, 2)), norm, x, dy)


@on_gpu("SpatialBNGradient")
def batch_norm_gradient(
    op: SpatialBNGradient, plan: Launches, x: Spec, scale: Spec, dy: Spec, *statistics: Spec
) -> None:
    (outer, channels, inner), (dx, *others) = (layout := op.layout(x)), plan.outputs
    table = Spec([channels, 4])
    norm = table, scale, *statistics[:2], *others, outer * inner, np.float64(op.epsilon), op.is_test
    if op.batches > 1:
        launch_each(plan, "nn_channels", "batch_norm_gradient_from_sums", channels, norm, *statistics[2:], op.batches)
    else:
        _measure_gradient(plan, layout, norm, x, dy)
    _launch_channels(plan, "batch_norm_gradient_apply", layout, dx, x, dy, table, op.is_test)


@on_gpu("ChannelBackpropStats")
def backprop_statistics(op: ChannelBackpropStats, plan: Launches, x: Spec, mean: Spec, inv_std: Spec, dy: Spec) -> None:
    outer, _, inner = layout = op.layout(x)
    _measure_gradient(
        plan, layout, (None, None, mean, inv_std, *plan.outputs, outer * inner, np.float64(0), False), x, dy
    )


@on_gpu("Softmax", "LogSoftmax", "SoftmaxGradient")
def softmax(op: RowOperator, plan: Launches, *inputs: Spec) -> None:
    kernel = {"Softmax": "softmax", "LogSoftmax": "log_softmax", "SoftmaxGradient": "softmax_gradient"}[op.type]
    rows, width = op.matrix(inputs[0])
    launch_lines(plan, "nn_vectors", kernel, (rows, width, 1), plan.outputs[0], *inputs)


@on_gpu("Normalize", "NormalizeL1", "NormalizeGradient", "NormalizeL1Gradient")
def unit_norm(op: VectorOperator, plan: Launches, x: Spec, *dy: Spec) -> None:
    axis, kernel = x.axis(op.axis), "unit_norm_gradient" if dy else "unit_norm"
    layout = x.size_to(axis), x.shape[axis], x.size_from(axis + 1)
    launch_lines(plan, "nn_vectors", kernel, layout, plan.outputs[0], x, *dy, op.p, np.float64(op.least_norm))


def _local_norm(op: Any, x: Spec) -> Struct:
    channels, inner = op.split_shape(x)[1], 1 if op.channels_last else x.size_from(2)
    return divisor(channels), divisor(inner), op.size // 2, op.alpha / op.size, op.beta, op.bias


@on_gpu("LRN")
def local_norm(op: LRN, plan: Launches, x: Spec) -> None:
    arguments = _local_norm(op, x), plan.outputs[0], optional(plan.outputs, 1), x
    launch_each(plan, "nn_vectors", "local_norm", x.size, *arguments)


@on_gpu("LRNGradient")
def local_norm_gradient(op: LRNGradient, plan: Launches, x: Spec, y: Spec, dy: Spec) -> None:
    arguments = _local_norm(op, x), plan.outputs[0], Spec(x.shape, FLOAT64), x
    launch_each(plan, "nn_vectors", "local_norm_gradient_begin", x.size, *arguments, dy)
    launch_each(plan, "nn_vectors", "local_norm_gradient_finish", x.size, *arguments)
