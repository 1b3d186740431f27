"""Convolution in any number of dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, OperatorError, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.halves import takes_float16
from caffe_lite.ops.engines.layers.base import RELU, Activation, Axis, Layer, Unfolding
from caffe_lite.ops.engines.layers.convolution import Convolution, Filters
from caffe_lite.ops.engines.layers.live import LiveFilters, offsets
from caffe_lite.ops.engines.layers.pipeline import read_channels_last, write_layers
from caffe_lite.ops.nn.window import WindowOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.sizes import maximum, minimum


class FilterOperator(WindowOperator):
    """What convolution and its transpose share with their gradients."""

    group: int = arg(1, "The number of equal parts that the channels are split into, each with filters of its own.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.group > 0, f"group must be positive, not {self.group}")

    def window(self, x: Spec, w: Spec) -> tuple[Axis, ...]:
        raise NotImplementedError

    def result_of(self, x: Spec, w: Spec) -> Spec:
        """The forward operator's output."""
        raise NotImplementedError

    def product_flops(self, x: Spec, w: Spec) -> int:
        raise NotImplementedError

    def kernels_of(self, x: Spec, w: Spec) -> tuple[int, ...]:
        """The filter's spatial sizes, checked against the arguments."""
        x.expect(FLOAT32, min_rank=3)
        w.expect(FLOAT32)
        if x.rank != w.rank:
            raise OperatorError(f"{x} must have as many dimensions as the filter {w}")
        found = self.split_shape(w)[2]
        asked = self.setting("kernel", len(found), 0)
        if asked != found and any(asked):
            raise OperatorError(f"{w} doesn't have the kernel size {list(asked)}")
        return found

    def filters(self, w: Spec) -> Filters:
        """With the channel dimensions first."""
        return Filters(w).then("NHWC", lambda raw: np.moveaxis(raw, -1, 1)) if self.channels_last else Filters(w)

    def filter_loops(self, w: Spec) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The filter's sizes and strides, with the channel dimensions first."""
        order = copies.to_channels_first(w.rank) if self.channels_last else range(w.rank)
        return tuple(w.shape[axis] for axis in order), tuple(w.strides[axis] for axis in order)

    def live_filters(self, w: Spec, bias: Spec | None = None) -> LiveFilters:
        sizes, strides = self.filter_loops(w)
        return LiveFilters(w, offsets(sizes[:1], strides[:1]), offsets(sizes[1:], strides[1:]), bias)

    def convolve(self, pipeline: Pipeline, layer: Convolution, axes: tuple[Axis, ...], x: Spec, y: Spec) -> None:
        """Runs the result of `convolution` between images in this operator's order."""
        if x.rank <= 4 and not self.channels_last and layer.prefers_planar:
            write_layers(pipeline, [replace(layer, planar=True)], x, y, self.channels_last)
            return
        x = read_channels_last(pipeline, x, self.channels_last)
        write_layers(pipeline, with_unfolding(layer, axes, x.shape[-1]), x, y, self.channels_last)


class Convolving(FilterOperator):
    """The geometry of a convolution."""

    def window(self, x: Spec, w: Spec) -> tuple[Axis, ...]:
        return self.axes(self.split_shape(x)[2], self.kernels_of(x, w))

    def result_of(self, x: Spec, w: Spec) -> Spec:
        axes = self.window(x, w)
        (batch, channels, _), (outputs, per_group, _) = self.split_shape(x), self.split_shape(w)
        if channels != per_group * self.group:
            raise OperatorError(f"{x} must have {per_group * self.group} channels for {w}")
        if outputs % self.group:
            raise OperatorError(f"the filters of {w} don't divide into {self.group} groups")
        if channels <= 0:
            raise OperatorError(f"{x} has no channels")
        return Spec(self.join_shape(batch, outputs, tuple(axis.steps for axis in axes)))

    def product_flops(self, x: Spec, w: Spec) -> int:
        return 2 * self.result_of(x, w).size * w.size_from(1)


class FilterLayer(FilterOperator):
    """What Conv and ConvTranspose share, but not their gradients."""

    inputs = "X filter bias?"
    parameters = (1, 2)
    no_gradient_to_input: bool = arg(False, "Leaves X without a gradient, which saves time in a first layer.")

    def infer(self, x: Spec, w: Spec, bias: Spec | None = None) -> Spec:
        y = self.result_of(x, w)
        if bias is not None:
            bias.expect(FLOAT32, shape=[self.split_shape(y)[1]])
        return y

    def flops(self, x: Spec, w: Spec, bias: Spec | None = None) -> int:
        return self.product_flops(x, w)


@register("Conv", "Conv1D", "Conv2D", "Conv3D")
@takes_float16
class Conv(FilterLayer, Convolving):
    """Convolves X [N, C, ...] with `filter` [M, C / group, ...] and adds `bias` [M], giving [N, M, ...].

    In NHWC order the channels are last in X, Y and `filter`. The kernel size may be left to the filter's shape.
    The inputs may all be float16; the sums are then float32.
    """

    activation: Activation | None = None

    def layer(self, x: Spec, w: Spec, bias: Spec | None = None) -> Convolution:
        batch, channels, _ = self.split_shape(x)
        filters: Filters | LiveFilters
        if w.changing or (bias is not None and bias.changing):
            filters, values = self.live_filters(w, bias), None
        else:
            filters, values = self.filters(w), None if bias is None else bias.value
        layer = convolution(batch, channels, w.shape[0], self.window(x, w), self.group, filters, values)
        return replace(layer, activation=self.activation)

    def cpu(self, *inputs: Spec) -> Kernel:
        x, y = inputs[0], self.infer(*inputs)
        if y.size == 0:
            return Kernel()
        pipeline = Pipeline(inputs, [y])
        self.convolve(pipeline, self.layer(*inputs), self.window(*inputs[:2]), x, y)
        return pipeline.kernel()


@register()
class ConvRelu(Conv):
    """Conv, then Relu."""

    activation = RELU


def convolution(
    batch: int,
    inputs: int,
    outputs: int,
    axes: tuple[Axis, ...],
    groups: int,
    filters: Filters | LiveFilters,
    bias: Array | None = None,
) -> Convolution:
    """The 2-D layer for a convolution in any number of dimensions; see `with_unfolding`."""
    *depths, y, x = (Axis.plain(1), *axes) if len(axes) == 1 else axes
    taps = math.prod(axis.kernel for axis in depths)
    in_rows = taps > 1 and groups == inputs == outputs > 1 and y.dilation == 1  # so that it stays depthwise
    tall = Axis(y.size * taps, y.steps, y.kernel * taps, y.stride * taps, 1, y.before * taps) if in_rows else y

    def flatten(weights: Array) -> Array:
        by_tap = weights.reshape(-1, inputs // groups, taps, y.kernel, x.kernel).swapaxes(2, 3 if in_rows else 1)
        return by_tap.reshape(len(by_tap), -1, tall.kernel, x.kernel)

    return Convolution(
        batch=batch * math.prod(axis.steps for axis in depths),
        y=tall,
        x=x,
        inputs=inputs if in_rows else inputs * taps,
        outputs=outputs,
        groups=groups,
        filters=filters.then(("flat", in_rows), flatten),
        bias=bias,
    )


def with_unfolding(layer: Convolution, axes: tuple[Axis, ...], channels: int) -> list[Layer]:
    """The result of `convolution` on these axes and channels, after the Unfolding that it may need."""
    depths = axes[:-2]
    if all(axis.kernel == axis.stride == 1 and not axis.padded and axis.steps == axis.size for axis in depths):
        return [layer]
    y, x = Axis(axes[-2].size, layer.y.size), Axis.plain(layer.x.size)
    unfolding = Unfolding(
        batch=layer.batch, y=y, x=x, inputs=channels, outputs=layer.inputs, depths=depths, groups=layer.groups
    )
    return [unfolding, replace(layer, unfolded=True)]


def pad(pipeline: Pipeline, x: Spec, order: Sequence[int], axes: Sequence[Axis], into: Spec | None = None) -> Spec:
    """X's dimensions in this order, each padded with zeros or cut to the reach of its axis."""
    padded, strides = into or Spec([axis.reach for axis in axes]), [x.strides[axis] for axis in order]
    kept = [maximum(0, minimum(axis.size + axis.before, axis.reach) - maximum(axis.before, 0)) for axis in axes]
    source = sum(maximum(-axis.before, 0) * stride for axis, stride in zip(axes, strides))
    target = sum(maximum(axis.before, 0) * stride for axis, stride in zip(axes, padded.strides))
    if tuple(kept) != padded.shape:
        pipeline.add(Constant(np.float32(0)), [], [padded])
    pipeline.add(StridedCopy(kept, strides, padded.strides, source, target), [x], [padded])
    return padded
