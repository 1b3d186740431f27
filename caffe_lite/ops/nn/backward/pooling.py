"""The gradients of the pools, of LRN, and of the patch operators."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Spec, arg, require
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.lrn import NeighbourOperator
from caffe_lite.ops.nn.pooling import PoolWindow, PowerWindow
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


class PoolGradient(PoolWindow):
    inputs = "X Y dY"
    outputs = "dX"

    def form(self) -> tuple[str, float]:
        """The kernel's kind, and its p."""
        raise NotImplementedError

    def infer(self, x: Spec, y: Spec, dy: Spec) -> Spec:
        require(x.rank <= 5, f"{x} must have at most 3 spatial dimensions")
        expect_like(self.pooled(x), y, dy)
        return x

    def cpu(self, x: Spec, y: Spec, dy: Spec) -> Kernel:
        if x.size == 0:
            return Kernel()
        kind, p = self.form()
        if kind != "power" and self.halves_planes(x):
            return nn.Halving(y.shape[3], kind == "max")
        return nn.PoolGradient(kind, self.split_shape(x)[1], self.channels_last, self.three_axes(x), p)


@gradient_of("MaxPool", "MaxPool1D", "MaxPool2D", "MaxPool3D")
class MaxPoolGradient(PoolGradient):
    """Adds each dY to the pixels of its window that equal its Y: to all of them, where several tie."""

    def form(self) -> tuple[str, float]:
        return "max", 0


@gradient_of("AveragePool", "AveragePool1D", "AveragePool2D", "AveragePool3D")
class AveragePoolGradient(PoolGradient):
    """Shares each dY evenly among the pixels of its window. Only the shapes of X and Y are used."""

    count_include_pad: bool = arg(False, "As in AveragePool.")

    def form(self) -> tuple[str, float]:
        return "padded_average" if self.count_include_pad else "average", 0


@gradient_of("LpPool")
class LpPoolGradient(PoolGradient, PowerWindow):
    """Adds each dY times sign(X) * (|X| / Y) ^ (p - 1) to the pixels of its window; 0 where X is 0."""

    def form(self) -> tuple[str, float]:
        return "power", self.p


@gradient_of("LRN")
class LRNGradient(NeighbourOperator):
    """The gradient of LRN's X. Only the shape of Y is used."""

    inputs = "X Y dY"
    outputs = "dX"
    in_place = {0: 2}

    def infer(self, x: Spec, y: Spec, dy: Spec) -> Spec:
        expect_like(x, x, y, dy)
        x.expect(min_rank=2)
        return x

    def cpu(self, x: Spec, y: Spec, dy: Spec) -> Kernel:
        if x.size == 0:
            return Kernel()
        channels, inner = self.split_shape(x)[1], 1 if self.channels_last else x.size_from(2)
        return nn.LocalNormGradient(channels, inner, self.size, self.alpha, self.beta, self.bias)

    def flops(self, x: Spec, y: Spec, dy: Spec) -> int:
        return x.size * (3 * self.size + 6)


@gradient_rule("Im2Col")
def _im2col(g: Backward) -> None:
    g.add("Col2Im", [g.dy(), g.x[0]], [g.dx()], inherit=True)


@gradient_rule("Col2Im")
def _col2im(g: Backward) -> None:
    dx = g.dx()
    g.add("Im2Col", [g.dy()], [dx], inherit=True)
    g.add("ResizeLike", [dx, g.x[0]], [dx])
