"""The gradients of convolution and of its transpose, in any number of dimensions."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Constant, Flushing, Repeat, StridedCopy
from caffe_lite.ops import Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.halves import takes_float16
from caffe_lite.ops.engines.layers.base import Axis, chain
from caffe_lite.ops.engines.layers.correlation import Correlation
from caffe_lite.ops.engines.layers.live import LiveFilters, offsets
from caffe_lite.ops.engines.layers.pipeline import channels_last_result, read_channels_last
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.conv_transpose import Transposed
from caffe_lite.ops.nn.convolution import Convolving, FilterOperator, convolution, pad, with_unfolding
from caffe_lite.ops.schema.gradients import Backward, gradient_rule
from caffe_lite.ops.schema.sizes import ceil_div, maximum, minimum

FEW_CHANNELS = 4  # would leave most of a vector of outputs empty
MANY_CHANNELS = 256  # from which transposing an image costs more than picking pixels out of it
PATCH_FLOATS = 1 << 17  # that are multiplied out at a time, to stay in cache


class Phase(NamedTuple):
    """Every stride-th pixel of a convolution's input from `first` on, which the same taps have read."""

    first: int
    taps: list[int]  # in the order in which `path` meets their results
    path: Axis  # over the convolution's output


def phases_of(axis: Axis) -> list[Phase]:
    """Without those that no tap has read."""
    by_first: dict[int, list[int]] = {}
    for tap in reversed(range(axis.kernel)):
        by_first.setdefault((tap * axis.dilation - axis.before) % axis.stride, []).append(tap)
    found, dilation = [], axis.dilation // math.gcd(axis.dilation, axis.stride)
    for first, taps in sorted(by_first.items()):
        before = (taps[0] * axis.dilation - axis.before - first) // axis.stride
        steps = ceil_div(axis.size - first, axis.stride)
        if steps > 0:
            found.append(Phase(first, taps, Axis(axis.steps, steps, len(taps), 1, dilation, before)))
    return found


@takes_float16
class FilterGradient(FilterOperator):
    """Its stages speak of the plain convolution: `image` is its input, and `errors` has the shape of its output."""

    inputs = "X filter dY"
    outputs = "dfilter dbias? dX?"
    parameters = (1,)
    no_bias: bool = arg(False, "Whether there is no `dbias`, so that dX is the second output.")

    def check_arguments(self) -> None:
        super().check_arguments()
        counts = (1, 2) if self.no_bias else (2, 3)
        require(self.output_count in counts, f"it has {counts[0]} or {counts[1]} outputs here, not {self.output_count}")

    @property
    def gives_dx(self) -> bool:
        return self.output_count == (2 if self.no_bias else 3)

    def infer(self, x: Spec, w: Spec, dy: Spec) -> list[Spec]:
        expect_like(self.result_of(x, w), dy)
        return [w, x] if self.no_bias else [w, Spec([self.split_shape(dy)[1]]), x]

    def cpu(self, x: Spec, w: Spec, dy: Spec) -> Kernel:
        outputs = self.infer_all([x, w, dy])
        pipeline, dw = Pipeline([x, w, dy], outputs), outputs[0]
        dx = outputs[-1] if self.gives_dx else None
        if not self.no_bias:
            pipeline.add(reduce("sum", dy, self.all_but_channels(dy)), [dy], [outputs[1]])
        if x.size and dy.size:
            self.add_stages(pipeline, self.window(x, w), x, w, dy, dw, dx)
        else:
            for output in filter(None, (dw, dx)):
                pipeline.add(Constant(np.float32(0)), [], [output])
        return Flushing(pipeline.kernel())

    def add_stages(
        self, pipeline: Pipeline, axes: tuple[Axis, ...], x: Spec, w: Spec, dy: Spec, dw: Spec, dx: Spec | None
    ) -> None:
        raise NotImplementedError

    def correlation(self, axes: tuple[Axis, ...], image: Spec, errors: Spec) -> Correlation:
        (batch, inputs, _), outputs = self.split_shape(image), self.split_shape(errors)[1]
        return Correlation(batch, inputs, outputs, axes, self.group, self.channels_last)

    def correlate(
        self, pipeline: Pipeline, plan: Correlation, image: Spec, errors: Spec, errors_last: bool, dw: Spec
    ) -> None:
        if plan.points:
            operands = [
                read_channels_last(pipeline, image, self.channels_last),
                read_channels_last(pipeline, errors, errors_last),
            ]
            pipeline.add(plan.winograd(), operands, [dw])
            return
        order, axes = tuple(range(image.rank)), [Axis.plain(plan.batch), *plan.axes]
        axes.insert(len(axes) if plan.is_depthwise else 1, Axis.plain(plan.inputs))
        if plan.is_depthwise != self.channels_last:
            order = (copies.to_channels_last if plan.is_depthwise else copies.to_channels_first)(image.rank)
        if plan.is_depthwise != self.channels_last or any(axis.padded for axis in axes):
            image = pad(pipeline, image, order, axes)
        pipeline.add(plan.direct(image, errors_last), [image, errors], [dw])

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        return self.product_flops(x, w) * (2 if self.gives_dx else 1)


@register("ConvGradient", "Conv1DGradient", "Conv2DGradient", "Conv3DGradient")
class ConvGradient(FilterGradient, Convolving):
    """The gradients of Conv's filter and bias, and of X if there is an output for it."""

    def add_stages(
        self, pipeline: Pipeline, axes: tuple[Axis, ...], x: Spec, w: Spec, dy: Spec, dw: Spec, dx: Spec | None
    ) -> None:
        skips = any(axis.stride > 1 for axis in axes) and all(axis.kernel == 1 and not axis.padded for axis in axes)
        if skips and not self.channels_last and x.shape[1] >= MANY_CHANNELS:
            self._subsample(pipeline, axes, x, w, dy, dw, dx)
            return
        plan = self.correlation(axes, x, dy)
        folds = len(axes) == 2 and self.group == 1 and plan.inputs <= FEW_CHANNELS and not self.channels_last
        moved = None
        if self.channels_last or plan.points or (dx and not folds):
            moved = read_channels_last(pipeline, dy, self.channels_last)
        self.correlate(pipeline, plan, x, moved or dy, moved is not None, dw)
        if dx and folds:
            self._fold(pipeline, plan, w, dy, dx)
        elif dx and moved:
            with channels_last_result(pipeline, dx, self.channels_last) as result:
                self._spread(pipeline, plan, w, moved, result)

    def _subsample(
        self, pipeline: Pipeline, axes: tuple[Axis, ...], x: Spec, w: Spec, dy: Spec, dw: Spec, dx: Spec | None
    ) -> None:
        """A strided pointwise convolution is a plain one on the pixels that it reads; only those need transposing."""
        picked = Spec([*x.shape[:2], *(axis.steps for axis in axes)])
        steps = [*x.strides[:2], *(axis.stride * step for axis, step in zip(axes, x.strides[2:]))]
        pipeline.add(StridedCopy(picked.shape, steps, picked.strides), [x], [picked])
        dpicked = dx and Spec(picked.shape)
        self.add_stages(pipeline, tuple(Axis.plain(axis.steps) for axis in axes), picked, w, dy, dw, dpicked)
        if dx and dpicked:
            pipeline.add(Constant(np.float32(0)), [], [dx])
            pipeline.add(StridedCopy(picked.shape, picked.strides, steps), [dpicked], [dx])

    def _fold(self, pipeline: Pipeline, plan: Correlation, w: Spec, dy: Spec, dx: Spec) -> None:
        """Multiplies out every window's patch, with the pixels along the vectors, and adds the patches up."""
        taps, pixels = w.size_from(1), dy.size_from(2)
        most = minimum(plan.batch, maximum(1, PATCH_FLOATS // (taps * pixels)))
        patches, whole = Spec([most, taps, pixels]), plan.batch // most
        strides = [0, 4 * most * dy.strides[0], 0, 4 * most * dx.strides[0]]
        for images, turns in ((most, (0, whole)), (plan.batch % most, (whole, ceil_div(plan.batch, most)))):
            chunk = Pipeline([w, dy], [patches, dx])
            product = native.MatMul(taps, pixels, plan.outputs, [(images, 0, dy.strides[0])], transposed_a=True)
            chunk.add(product, [w, dy], [patches])
            chunk.add(nn.Patches(images * plan.inputs, 1, False, plan.axes, True), [patches], [dx])
            pipeline.add(Repeat(chunk.kernel(), turns, strides), [w, dy], [patches, dx])

    def _spread(self, pipeline: Pipeline, plan: Correlation, w: Spec, dy: Spec, dx: Spec) -> None:
        """Between channels-last images: a convolution with stride 1 for each phase, so that no zeros are multiplied."""
        strided = any(axis.stride > 1 for axis in plan.axes)
        by_axis = [phases_of(axis) for axis in plan.axes]
        if any(len(phases) < min(axis.stride, axis.size) for phases, axis in zip(by_axis, plan.axes)):
            pipeline.add(Constant(np.float32(0)), [], [dx])
        shared = Spec([plan.batch, *(ceil_div(axis.size, axis.stride) for axis in plan.axes), plan.inputs])
        for phases in itertools.product(*by_axis):
            paths = tuple(phase.path for phase in phases)
            layer = convolution(plan.batch, plan.outputs, plan.inputs, paths, self.group, self._turned(w, phases))
            layers = with_unfolding(replace(layer, batched=True), paths, plan.outputs)
            pipeline.add(chain(layers), [dy, w], [shared if strided else dx])
            if strided:
                part = Spec([plan.batch, *(path.steps for path in paths), plan.inputs])
                steps = [dx.strides[0], *(axis.stride * step for axis, step in zip(plan.axes, dx.strides[1:])), 1]
                start = sum(phase.first * step for phase, step in zip(phases, dx.strides[1:]))
                pipeline.add(StridedCopy(part.shape, part.strides, steps, 0, start), [shared], [dx])

    def _turned(self, w: Spec, phases: tuple[Phase, ...]) -> LiveFilters:
        """One phase's taps, with the filter's inputs as the outputs."""
        (filters, channels, *_), (by_filter, by_channel, *by_tap) = self.filter_loops(w)
        inputs = offsets([filters // self.group], [by_filter])
        for phase, step in zip(phases, by_tap):
            inputs = inputs[..., None] + np.array(phase.taps) * step
        outputs = offsets([self.group, channels], [filters // self.group * by_filter, by_channel])
        return LiveFilters(w, outputs, inputs, kept=False)


@register()
class ConvTransposeGradient(FilterGradient, Transposed):
    """The gradients of ConvTranspose's filter and bias, and of X if there is an output for it."""

    def add_stages(
        self, pipeline: Pipeline, axes: tuple[Axis, ...], x: Spec, w: Spec, dy: Spec, dw: Spec, dx: Spec | None
    ) -> None:
        plan = self.correlation(axes, dy, x)
        self.correlate(pipeline, plan, dy, x, self.channels_last, dw)
        if dx:
            filters = replace(self.live_filters(w), kept=False)
            layer = convolution(plan.batch, plan.inputs, plan.outputs, axes, self.group, filters)
            self.convolve(pipeline, replace(layer, batched=True), axes, dy, dx)


@gradient_rule("Conv", "Conv1D", "Conv2D", "Conv3D", "ConvRelu", "ConvTranspose")
def _convolution(g: Backward) -> None:
    kind, dy = g.definition.type, g.dy()
    if kind == "ConvRelu":
        kind, dy = "Conv", f"{dy}_before_relu"
        g.add("ReluGradient", [g.y[0], g.dy()], [dy])
    wanted = [*range(1, len(g.x)), *([] if g.forward.no_gradient_to_input else [0])]
    arguments = {"no_bias": 1} if len(g.x) == 2 else {}
    g.add(f"{kind}Gradient", [*g.x[:2], dy], [g.dx(index) for index in wanted], inherit=True, **arguments)
