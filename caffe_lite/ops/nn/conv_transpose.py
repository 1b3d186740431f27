"""Transposed convolution, as an ordinary one that makes all of a stride's phases at once."""

from __future__ import annotations

import math

import numpy as np

from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.halves import takes_float16
from caffe_lite.ops.engines.layers.base import Axis, chain
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.live import LiveFilters, offsets
from caffe_lite.ops.engines.layers.pipeline import channels_last_result, read_channels_last
from caffe_lite.ops.nn.convolution import FilterLayer, FilterOperator, convolution, with_unfolding
from caffe_lite.ops.nn.window import LegacyPad
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.sizes import ceil_div


def _spacing(axis: Axis) -> int:
    """Of the taps in the filter that is split into phases. With a single phase, the layer itself is dilated instead."""
    return axis.dilation if axis.stride > 1 else 1


class Transposed(FilterOperator):
    """The geometry of a transposed convolution."""

    changes = {2: "Honours `dilation`, which Caffe2 ignores."}

    adj: int | None = arg(None, "Extra output at the end of every dimension, at most the stride; 0 by default.")
    adj_h: int | None = arg(None, "Extra rows.")
    adj_w: int | None = arg(None, "Extra columns.")
    adjs: tuple[int, ...] = arg((), "Extra output in each dimension.")

    def window(self, x: Spec, w: Spec) -> tuple[Axis, ...]:
        """The axes of the convolution that this is the transpose of: `size` is the output's."""
        kernels, sizes = self.kernels_of(x, w), self.split_shape(x)[2]
        count = len(sizes)
        strides, dilations = self.setting("stride", count, 1), self.setting("dilation", count, 1)
        require(all((*kernels, *strides, *dilations, *sizes)), "sizes, kernels, strides and dilations must be positive")
        require(self.legacy_pad <= LegacyPad.SAME, f"legacy_pad {self.legacy_pad} is not for transposed convolution")
        axes = []
        settings = zip(sizes, kernels, strides, dilations, self.setting("adj", count, 0), *self.paddings(count))
        for steps, kernel, stride, dilation, adj, before, after in settings:
            require(adj <= stride, f"adj {adj} is larger than the stride {stride}")
            size = (steps - 1) * stride + (kernel - 1) * dilation + 1 + adj - before - after
            require(size > 0, f"a padding of {before} and {after} leaves no output")
            axes.append(Axis(size, steps, kernel, stride, dilation, before))
        return tuple(axes)

    def result_of(self, x: Spec, w: Spec) -> Spec:
        axes = self.window(x, w)
        (batch, channels, _), (filters, per_group, _) = self.split_shape(x), self.split_shape(w)
        require(channels == filters > 0, f"{x} must have one channel for each of the filters in {w}")
        require(channels % self.group == 0, f"the channels of {x} don't divide into {self.group} groups")
        return Spec(self.join_shape(batch, per_group * self.group, tuple(axis.size for axis in axes)))

    def product_flops(self, x: Spec, w: Spec) -> int:
        return 2 * x.size * w.size_from(1)


@register()
@takes_float16
class ConvTranspose(FilterLayer, Transposed):
    """Spreads each pixel of X [N, M, ...] through `filter` [M, C / group, ...] and adds `bias` [C], giving [N, C, ...].

    A size becomes (size - 1) * stride + (kernel - 1) * dilation + 1 + adj, less the padding. As in Caffe2, `legacy_pad`
    VALID and SAME both mean no padding. In NHWC order the channels are last in X, Y and `filter`.
    The inputs may all be float16; the sums are then float32.
    """

    def phase_axes(self, x: Spec, w: Spec) -> tuple[Axis, ...]:
        """Step q gives the outputs from q * stride on, counted before the padding is cut off."""
        found = []
        for axis in self.window(x, w):
            span, skipped = math.ceil(axis.span / axis.stride), axis.before // axis.stride
            dilation = axis.dilation // _spacing(axis)
            steps = ceil_div(axis.before + axis.size, axis.stride) - skipped
            found.append(Axis(axis.steps, steps, math.ceil(span / dilation), 1, dilation, span - 1 - skipped))
        return tuple(found)

    def for_each_phase(self, values: Array, w: Spec) -> Array:
        """Each channel's value for each of its outputs in `layer`."""
        phase_count = math.prod(self.setting("stride", w.rank - 2, 1))
        return np.repeat(values.reshape(self.group, 1, -1), phase_count, 1).ravel()

    def layer(self, x: Spec, w: Spec, bias: Spec | None = None) -> Convolution:
        """Its output channels are [group, phase in each dimension, channel]."""
        axes, phases, groups = self.window(x, w), self.phase_axes(x, w), self.group
        (batch, inputs, _), columns = self.split_shape(x), self.split_shape(w)[1]
        count, phase_count = len(axes), math.prod(axis.stride for axis in axes)

        def by_phase(weights: Array) -> Array:
            sizes = [(phase.kernel, axis.stride) for phase, axis in zip(phases, axes)]
            spread = np.zeros((inputs, columns, *map(math.prod, sizes)), FLOAT32)
            places = tuple(slice(0, (axis.kernel - 1) * _spacing(axis) + 1, _spacing(axis)) for axis in axes)
            spread[(slice(None),) * 2 + places] = weights
            split = spread.reshape(groups, inputs // groups, columns, *(size for pair in sizes for size in pair))
            taps = range(3, 3 + 2 * count, 2)
            return np.flip(split, tuple(taps)).transpose(0, *(axis + 1 for axis in taps), 2, 1, *taps)

        filters = self.filters(w).then(("phases", *((axis.stride, axis.dilation) for axis in axes)), by_phase)
        values = None if bias is None else self.for_each_phase(bias.value, w)
        return convolution(batch, inputs, groups * phase_count * columns, phases, groups, filters, values)

    def live_layer(self, pipeline: Pipeline, x: Spec, w: Spec, bias: Spec | None = None) -> Convolution:
        """As `layer`, for weights that change: the pipeline spreads them out, and repeats the bias, at every run."""
        axes, phases, groups = self.window(x, w), self.phase_axes(x, w), self.group
        (sizes, strides), phase_count = self.filter_loops(w), math.prod(axis.stride for axis in axes)
        spread = Spec([*sizes[:2], *(phase.kernel * axis.stride for phase, axis in zip(phases, axes))])
        by_input, by_column, *steps = spread.strides
        dilated = [step * _spacing(axis) for step, axis in zip(steps, axes)]
        pipeline.add(Constant(np.float32(0)), [], [spread])
        pipeline.add(StridedCopy(sizes, strides, [by_input, by_column, *dilated]), [w], [spread])
        repeated = None
        if bias is not None:
            repeated = Spec([groups, phase_count, sizes[1]])
            pipeline.add(StridedCopy(repeated.shape, [sizes[1], 0, 1], repeated.strides), [bias], [repeated])
        inputs, taps = sizes[0] // groups, [step * axis.stride for step, axis in zip(steps, axes)]
        kernels = [phase.kernel for phase in phases]
        last_tap = sum((kernel - 1) * step for kernel, step in zip(kernels, taps))
        filters = LiveFilters(
            spread,
            offsets([groups, *(axis.stride for axis in axes), sizes[1]], [inputs * by_input, *steps, by_column]),
            offsets([inputs, *kernels], [by_input, *(-step for step in taps)], last_tap),
            repeated,
        )
        return convolution(x.shape[0], sizes[0], filters.outputs.size, phases, groups, filters)

    def interleave(self, pipeline: Pipeline, x: Spec, w: Spec, phased: Spec, y: Spec) -> None:
        """Puts the result of `layer` in order, in a channels-last `y`."""
        axes, phases = self.window(x, w), self.phase_axes(x, w)
        count, columns = len(axes), self.split_shape(w)[1]
        phased = phased.viewed(y.shape[0], *(p.steps for p in phases), self.group, *(a.stride for a in axes), columns)
        pairs = [axis for at in range(count) for axis in (1 + at, count + 2 + at)]
        order = [0, *pairs, count + 1, phased.rank - 1]
        whole = Spec([y.shape[0], *(p.steps * a.stride for p, a in zip(phases, axes)), y.shape[-1]], y.dtype)
        pipeline.add(copies.transpose(phased, order), [phased], [y if whole.shape == y.shape else whole])
        if whole.shape != y.shape:
            start = sum(axis.before % axis.stride * stride for axis, stride in zip(axes, whole.strides[1:]))
            pipeline.add(StridedCopy(y.shape, whole.strides, y.strides, start), [whole], [y])

    def cpu(self, *inputs: Spec) -> Kernel:
        (x, w), y = inputs[:2], self.infer(*inputs)
        if y.size == 0:
            return Kernel()
        pipeline = Pipeline(inputs, [y])
        changing = any(spec.changing for spec in inputs[1:])
        layer = self.live_layer(pipeline, *inputs) if changing else self.layer(*inputs)
        source = read_channels_last(pipeline, x, self.channels_last)
        layers = with_unfolding(layer, self.phase_axes(x, w), source.shape[-1])
        phased = Spec(layer.output_shape)
        pipeline.add(chain(layers), [source, *layer.operands], [phased])
        with channels_last_result(pipeline, y, self.channels_last) as result:
            self.interleave(pipeline, x, w, phased, result)
        return pipeline.kernel()
