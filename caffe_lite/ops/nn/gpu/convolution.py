"""Convolution, its transpose and their gradients, in both orders, as implicit products on the filters as they are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.halves import shapes_of
from caffe_lite.ops.engines.layers.base import Activation, Axis
from caffe_lite.ops.execution.gpu_arguments import Struct, activation, ceil_div, divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_reduction, reduce, split_axes
from caffe_lite.ops.nn.gpu.product import Digit, Operand, Result, multiply
from caffe_lite.ops.nn.gpu.windows import expect_dimensions, window
from caffe_lite.ops.schema.dtypes import FLOAT32

if TYPE_CHECKING:
    from caffe_lite.ops.nn.backward.convolution import FilterGradient
    from caffe_lite.ops.nn.conv_transpose import ConvTranspose
    from caffe_lite.ops.nn.convolution import Conv

_NAMES = ("Conv", "Conv1D", "Conv2D", "Conv3D")
_MOST_PHASES = 4096  # each is a launch
# As in cuda/nn_depthwise.cu.
_BAND = 4
_BANDED = {(3, 1), (3, 2), (5, 1), (5, 2)}
_TAPS = 9


class _Strides(NamedTuple):
    """Of an image, or of filters, whose `first` is from one to the next."""

    first: int
    channel: int
    spatial: tuple[int, ...]


class _Phase(NamedTuple):
    """Along one axis, every stride-th pixel of the image from `first` on. The same taps have read them all."""

    first: int
    pixels: int
    taps: range
    step: int  # the one at which the first tap was on the first pixel
    step_change: int  # from one tap to the next


def _phases(axis: Axis) -> Iterator[_Phase]:
    common = math.gcd(axis.stride, axis.dilation)
    period = axis.stride // common
    first_taps = {(tap * axis.dilation - axis.before) % axis.stride: tap for tap in range(min(period, axis.kernel))}
    for first in range(min(axis.stride, axis.size)):
        tap = first_taps.get(first, axis.kernel)
        step = (first + axis.before - tap * axis.dilation) // axis.stride if first in first_taps else 0
        pixels = ceil_div(axis.size - first, axis.stride)
        yield _Phase(first, pixels, range(tap, axis.kernel, period), step, -axis.dilation // common)


@dataclass
class _Convolution:
    """The plain convolution of `image` with `filters`, which gives `result`; a method writes one of the three."""

    op: Any
    plan: Launches
    axes: Sequence[Axis]
    image: Spec
    filters: Spec
    result: Spec

    def __post_init__(self) -> None:
        expect_dimensions(self.plan, self.axes)
        self.groups: int = self.op.group
        self.batch = self.image.shape[0]
        self.inputs: int = self.op.split_shape(self.filters)[1]  # in each group, as are the outputs
        self.outputs = self.filters.shape[0] // self.groups
        self.is_depthwise = self.inputs == self.outputs == 1 and self.filters.dtype == FLOAT32
        self.of_image, self.of_filters, self.of_result = map(self._strides, (self.image, self.filters, self.result))

    def _strides(self, spec: Spec) -> _Strides:
        return _Strides(*self.op.split_shape(Spec(spec.strides)))

    def _window(self) -> Struct:
        return window(self.plan, self.axes, self.groups, self.op.channels_last)

    def _steps(self) -> list[Digit]:
        """Through the result."""
        spatial = (Digit(axis.steps, stride) for axis, stride in zip(self.axes, self.of_result.spatial))
        return [Digit(self.batch, self.of_result.first), *spatial]

    def _patches(self) -> Operand:
        """A row for each step, whose items are in the order of a filter's."""
        numbered = list(enumerate(zip(self.axes, self.of_image.spatial)))
        steps = [Digit(axis.steps, axis.stride * stride, at, axis.stride) for at, (axis, stride) in numbered]
        taps = [Digit(axis.kernel, axis.dilation * stride, at, axis.dilation) for at, (axis, stride) in numbered]
        channels = Digit(self.inputs, self.of_image.channel)
        return Operand(
            self.image,
            [Digit(self.batch, self.of_image.first), *steps],
            [*taps, channels] if self.op.channels_last else [channels, *taps],
            -sum(axis.before * stride for _, (axis, stride) in numbered),
            [(-axis.before, axis.size) for axis in self.axes],
        )

    def write_result(
        self, bias: Spec | None = None, residual: Spec | None = None, fused: Activation | None = None
    ) -> None:
        if self.is_depthwise:
            self._write_depthwise((self.result, residual, bias, activation(self.plan, fused)))
            return
        size, step = self.of_filters.first, self.of_result.channel
        filters = Operand(self.filters, [Digit(self.outputs, size)], [Digit(size, 1)])
        result = Result(
            self.result, [Digit(self.outputs, step)], self._steps(), 0, self.outputs * step, bias, residual, fused
        )
        stack = [(self.groups, self.outputs * size, self.inputs * self.of_image.channel)]
        multiply(self.plan, filters, self._patches(), result, stack)

    def _write_depthwise(self, epilogue: Struct) -> None:
        operands = epilogue, self.image, self.filters
        (size, stride, dilation), *others = {(axis.kernel, axis.stride, axis.dilation) for axis in self.axes}
        if len(self.axes) == 2 and not others and dilation == 1 and (size, stride) in _BANDED:
            bands = ceil_div(self.axes[0].steps, _BAND)
            kernel, count = f"depthwise_{size}_by_{stride}", self.result.size // self.axes[0].steps * bands
            launch_each(self.plan, "nn_depthwise", kernel, count, self._window(), divisor(bands), *operands)
        else:
            launch_each(self.plan, "nn_depthwise", "depthwise", self.result.size, self._window(), *operands)

    def write_image(self, bias: Spec | None = None, fused: Activation | None = None) -> None:
        """The transpose: a product for each phase of the strides, so that no zeros are multiplied."""
        if self.is_depthwise:
            operands = (self.image, None, bias, activation(self.plan, fused)), self.result, self.filters
            launch_each(self.plan, "nn_depthwise", "depthwise_transposed", self.image.size, self._window(), *operands)
            return
        count = math.prod(min(axis.stride, axis.size) for axis in self.axes)
        self.plan.require(count <= _MOST_PHASES, "strides this large")
        for phases in itertools.product(*map(_phases, self.axes)):
            self._write_phase(phases, bias, fused)

    def _write_phase(self, phases: Sequence[_Phase], bias: Spec | None, fused: Activation | None) -> None:
        of_filters, of_result, of_image = self.of_filters, self.of_result, self.of_image

        def with_outputs(taps: list[Digit], stride: int) -> list[Digit]:
            return (
                [*taps, Digit(self.outputs, stride)] if self.op.channels_last else [Digit(self.outputs, stride), *taps]
            )

        by_filter = list(zip(phases, of_filters.spatial))
        taps = [Digit(len(phase.taps), phase.taps.step * stride) for phase, stride in by_filter]
        start = sum(phase.taps.start * stride for phase, stride in by_filter if phase.taps)
        filters = Operand(
            self.filters, [Digit(self.inputs, of_filters.channel)], with_outputs(taps, of_filters.first), start
        )

        by_step = list(enumerate(zip(phases, of_result.spatial)))
        taps = [Digit(len(p.taps), p.step_change * stride, at, p.step_change) for at, (p, stride) in by_step]
        patches = Operand(
            self.result,
            [Digit(self.batch, of_result.first), *(Digit(p.pixels, stride, at, 1) for at, (p, stride) in by_step)],
            with_outputs(taps, of_result.channel),
            sum(phase.step * stride for _, (phase, stride) in by_step),
            [(phase.step, axis.steps) for phase, axis in zip(phases, self.axes)],
        )

        by_pixel = list(zip(phases, self.axes, of_image.spatial))
        pixels = [Digit(self.batch, of_image.first), *(Digit(p.pixels, a.stride * stride) for p, a, stride in by_pixel)]
        start, step = sum(phase.first * stride for phase, _, stride in by_pixel), of_image.channel
        result = Result(self.image, [Digit(self.inputs, step)], pixels, start, self.inputs * step, bias, None, fused)
        stack = [(self.groups, self.outputs * of_filters.first, self.outputs * of_result.channel)]
        multiply(self.plan, filters, patches, result, stack)

    def write_filters(self) -> None:
        size, step = self.of_filters.first, self.of_result.channel
        if self.is_depthwise:
            channels, items = split_axes(self.result.shape, self.op.all_but_channels(self.result))
            nests = [*channels, (ceil_div(size, _TAPS), 0, 0)], items
            operands = self._window(), self.filters, self.image, self.result
            launch_reduction(self.plan, "nn_depthwise", "depthwise_filter_gradient", nests, *operands)
            return
        patches = self._patches()
        patches.rows, patches.depth = patches.depth, patches.rows
        errors = Operand(self.result, [Digit(self.outputs, step)], self._steps())
        result = Result(self.filters, [Digit(self.outputs, size)], [Digit(size, 1)], 0, self.outputs * size)
        stack = [(self.groups, self.outputs * step, self.inputs * self.of_image.channel)]
        multiply(self.plan, errors, patches, result, stack)


@on_gpu(*_NAMES, "ConvRelu")
def convolution(
    op: Conv, plan: Launches, x: Spec, w: Spec, bias: Spec | None = None, residual: Spec | None = None
) -> None:
    _Convolution(op, plan, op.window(*shapes_of(x, w)), x, w, plan.outputs[0]).write_result(
        bias, residual, op.activation
    )


@on_gpu("ConvTranspose")
def transposed(op: ConvTranspose, plan: Launches, x: Spec, w: Spec, bias: Spec | None = None) -> None:
    _Convolution(op, plan, op.window(*shapes_of(x, w)), plan.outputs[0], w, x).write_image(
        bias, getattr(op, "activation", None)
    )


@on_gpu(*(f"{name}Gradient" for name in _NAMES), "ConvTransposeGradient")
def gradient(op: FilterGradient, plan: Launches, x: Spec, w: Spec, dy: Spec) -> None:
    axes, (dw, *others) = op.window(*shapes_of(x, w)), plan.outputs
    if not op.no_bias:
        reduce(plan, "sum", dy, op.all_but_channels(dy), others.pop(0))
    if op.type == "ConvTransposeGradient":
        _Convolution(op, plan, axes, dy, dw, x).write_filters()
        for dx in others:
            _Convolution(op, plan, axes, dy, w, dx).write_result()
    else:
        _Convolution(op, plan, axes, x, dw, dy).write_filters()
        for dx in others:
            _Convolution(op, plan, axes, dx, w, dy).write_image()
