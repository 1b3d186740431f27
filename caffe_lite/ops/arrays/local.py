"""Locally connected layers: convolutions whose every step has filters of its own."""

from __future__ import annotations

import math
from dataclasses import dataclass

from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.nn.convolution import Convolving, FilterLayer, pad
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.schema.dtypes import FLOAT32

Loops = list[tuple[int, int]]  # sizes and strides


@dataclass
class Products:
    """A layer as a product for each step and group: patches [N, depth] times transposed filters [outputs, depth]."""

    axes: list[Axis]  # for all of X's dimensions
    image: Spec  # X, padded if need be
    rows: Loops  # over the steps, the groups and the batch, in `image`
    depth: Loops  # over a patch, in `image`
    results: Loops  # over `rows` and a group's outputs, in Y
    count: int
    batch: int
    outputs: int

    @property
    def is_padded(self) -> bool:
        return any(axis.padded for axis in self.axes)

    def patches(self) -> Spec:
        return Spec([self.count, self.batch, math.prod(size for size, _ in self.depth)])

    def products(self) -> Spec:
        return Spec([self.count, self.batch, self.outputs])

    def filters(self) -> tuple[int, ...]:
        return self.count, self.outputs, self.patches().shape[2]

    def read_patches(self, pipeline: Pipeline, x: Spec) -> Spec:
        patches = self.patches()
        image = pad(pipeline, x, range(x.rank), self.axes) if self.is_padded else x
        pipeline.add(strided_read([*self.rows, *self.depth]), [image], [patches])
        return patches


def strided_read(loops: Loops) -> Kernel:
    sizes, strides = zip(*loops)
    return StridedCopy(sizes, strides, Spec(sizes).strides)


class LocalWindow(Convolving):
    """What LC shares with its gradient."""

    def one_step(self, x: Spec, w: Spec) -> Spec:
        """The filters of one step, as Conv would have them."""
        require(3 <= x.rank <= 5, f"{x} must have 3 to 5 dimensions")
        w.expect(FLOAT32, rank=2 * x.rank - 2)
        return Spec(w.shape[x.rank - 2 :], name=w.name)

    def result_of(self, x: Spec, w: Spec) -> Spec:
        y = super().result_of(x, self.one_step(x, w))
        steps = self.split_shape(y)[2]
        require(w.shape[: len(steps)] == steps, f"the shape of {w} must start with the output's sizes {list(steps)}")
        return y

    def product_flops(self, x: Spec, w: Spec) -> int:
        return 2 * x.shape[0] * w.size

    def _strides(self, image: Spec) -> tuple[int, int, tuple[int, ...]]:
        """Of the batch, the channels and the spatial dimensions."""
        return self.split_shape(Spec(image.strides))

    def plan(self, x: Spec, w: Spec) -> Products:
        y, window, groups = self.result_of(x, w), self.window(x, self.one_step(x, w)), self.group
        (batch, channels, _), (_, outputs, steps) = self.split_shape(x), self.split_shape(y)
        channels, outputs = channels // groups, outputs // groups
        axes = [Axis.plain(batch), *window]
        axes.insert(len(axes) if self.channels_last else 1, Axis.plain(channels * groups))
        image = Spec([axis.reach for axis in axes] if any(axis.padded for axis in window) else x.shape)

        by_image, by_channel, by_pixel = self._strides(image)
        rows = [(axis.steps, axis.stride * stride) for axis, stride in zip(window, by_pixel)]
        rows += [(groups, channels * by_channel), (batch, by_image)]
        depth = [(axis.kernel, axis.dilation * stride) for axis, stride in zip(window, by_pixel)]
        depth.insert(len(depth) if self.channels_last else 0, (channels, by_channel))

        by_image, by_channel, by_pixel = self._strides(y)
        results = [*zip(steps, by_pixel), (groups, outputs * by_channel), (batch, by_image), (outputs, by_channel)]
        return Products(axes, image, rows, depth, results, math.prod(steps) * groups, batch, outputs)


@register("LC", "LC1D", "LC2D", "LC3D")
class LC(LocalWindow, FilterLayer):
    """A locally connected layer: Conv, with other filters and biases at each step, in 1 to 3 dimensions.

    `filter` is [steps..., M, C / group, kernel...], or [steps..., M, kernel..., C / group] in NHWC order, and `bias` is
    [steps..., M].
    """

    def infer(self, x: Spec, w: Spec, bias: Spec | None = None) -> Spec:
        y = self.result_of(x, w)
        if bias is not None:
            bias.expect(FLOAT32, shape=w.shape[: x.rank - 1])
        return y

    def cpu(self, x: Spec, w: Spec, *bias: Spec) -> Kernel:
        y = self.result_of(x, w)
        if y.size == 0:
            return Kernel()
        pipeline, plan = Pipeline([x, w, *bias], [y]), self.plan(x, w)
        patches, products = plan.read_patches(pipeline, x), plan.products()
        multiply = stacked_product((plan.count,), patches.shape, plan.filters(), False, True)
        pipeline.add(multiply, [patches, w], [products])
        if bias:
            pipeline.add(broadcast("add", products.shape, [plan.count, 1, plan.outputs]), [products, *bias], [products])
        sizes, strides = zip(*plan.results)
        pipeline.add(StridedCopy(sizes, Spec(sizes).strides, strides), [products], [y])
        return pipeline.kernel()
