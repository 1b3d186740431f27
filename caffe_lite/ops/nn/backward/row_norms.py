"""The gradients of the normalisations of vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Action, Kernel, Pipeline, Spec, arg, in_python, register, require
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.row_norms import Normalize, NormalizeL1, RowNorm, RowOperator, VectorOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


@gradient_of("Softmax")
class SoftmaxGradient(RowOperator):
    """Y * (dY - the sum of Y * dY over each row)."""

    inputs = "Y dY"
    outputs = "dX"
    in_place = {0: 1}

    def infer(self, y: Spec, dy: Spec) -> Spec:
        expect_like(y, y, dy)
        y.axis(self.axis)
        return y

    def cpu(self, y: Spec, dy: Spec) -> Kernel:
        return nn.SoftmaxGradient(*self.matrix(y))

    def flops(self, y: Spec, dy: Spec) -> int:
        return 4 * y.size


@gradient_rule("LogSoftmax")
def _log_softmax(g: Backward) -> None:
    """dY - exp(Y) * the sum of dY over each row."""
    dx = g.dx()
    sums, shares = f"{dx}_sums", f"{dx}_shares"
    g.add("Flatten", [g.dy()], [sums], axis=g.forward.axis)
    g.add("ReduceBackSum", [sums], [sums])
    g.add("Flatten", [g.y[0]], [shares], axis=g.forward.axis)
    g.add("Exp", [shares], [shares])
    g.add("Mul", [shares, sums], [shares], broadcast=1, axis=0)
    g.add("ResizeLike", [shares, g.y[0]], [shares])
    g.add("Sub", [g.dy(), shares], [dx])


class RowNormGradient(RowNorm):
    parameters = ()

    def checked(self, x: Spec, dy: Spec, statistics: Sequence[Spec], gamma: Sequence[Spec]) -> list[Spec]:
        self.check(x, 0, *gamma)
        dy.expect(x.dtype, shape=x.shape)
        rows = self.matrix(x)[0]
        for spec in statistics:
            spec.expect(x.dtype)
            require(spec.size == rows, f"{spec} must have one value for each of the {rows} rows")
        return [x, *gamma, *gamma]

    def kernel(self, inputs: Sequence[Spec], order: Sequence[int], *, centered: bool) -> Kernel | Action:
        """`order` picks the operands of nn.RowNormGradient from the inputs."""
        outputs, (rows, width) = self.infer_all(inputs), self.matrix(inputs[0])
        if inputs[0].dtype == FLOAT32:
            pipeline = Pipeline(inputs, outputs)
            pipeline.add(nn.RowNormGradient(rows, width, centered), [inputs[at] for at in order], outputs)
            return pipeline.kernel()

        @np.errstate(all="ignore")
        def compute(*arrays: Array) -> list[Array]:
            x, dy = (arrays[at].reshape(rows, width) for at in order[:2])
            spread, mean = (arrays[at].reshape(rows, 1) for at in order[2:4])
            standard, factor = ((x - mean) / spread, 1 / spread) if centered else (x * spread, spread)
            scaled = dy * arrays[order[4]].ravel() if len(order) > 4 else dy
            through = standard * (scaled * standard).sum(1, keepdims=True) + centered * scaled.sum(1, keepdims=True)
            found = (scaled - through / width) * factor, (dy * standard).sum(0), dy.sum(0)
            return [array.reshape(spec.shape) for array, spec in zip(found, outputs)]

        return in_python(compute)

    def flops(self, dy: Spec, *others: Spec) -> int:
        return 8 * dy.size


@register()
class LayerNormGradient(RowNormGradient):
    """The gradients of LayerNorm's X, and with `elementwise_affine` of gamma and beta. Y is not read."""

    inputs = "dY Y mean std X gamma?"
    outputs = "dX dgamma? dbeta?"
    elementwise_affine: bool = arg(False, "As in LayerNorm.")

    def check_arguments(self) -> None:
        fits = (self.input_count, self.output_count) == (6, 3) if self.elementwise_affine else self.output_count == 1
        require(fits, "it has 6 inputs and 3 outputs with elementwise_affine, and otherwise 1 output")

    def infer(self, dy: Spec, y: Spec, mean: Spec, std: Spec, x: Spec, *gamma: Spec) -> list[Spec]:
        return self.checked(x, dy, [mean, std], gamma if self.elementwise_affine else ())

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return self.kernel(inputs, (4, 0, 3, 2, 5)[: 4 + self.elementwise_affine], centered=True)


@register()
class RMSNormGradient(RowNormGradient):
    """The gradients of RMSNorm's inputs."""

    inputs = "dY X gamma rrms"
    outputs = "dX dgamma dbeta"

    def infer(self, dy: Spec, x: Spec, gamma: Spec, rrms: Spec) -> list[Spec]:
        return self.checked(x, dy, [rrms], [gamma])

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return self.kernel(inputs, (1, 0, 3, 3, 2), centered=False)


def _all_outputs(g: Backward, count: int) -> list[str]:
    """The forward operator's, which is run again if it left out its statistics."""
    if len(g.y) == count:
        return g.y
    outputs = [f"{g.y[0]}_again_{index}" for index in range(count)]
    g.add(g.definition.type, g.x, outputs, inherit=True)
    return outputs


@gradient_rule("LayerNorm")
def _layer_norm(g: Backward) -> None:
    count = 3 if g.forward.elementwise_affine else 1
    inputs = [g.dy(), *_all_outputs(g, 3), *g.x[: min(count, 2)]]
    g.add("LayerNormGradient", inputs, [g.dx(index) for index in range(count)], inherit=True)


@gradient_rule("RMSNorm")
def _rms_norm(g: Backward) -> None:
    g.add("RMSNormGradient", [g.dy(), *g.x[:2], _all_outputs(g, 2)[1]], [*map(g.dx, range(3))], inherit=True)


class UnitNormGradient(VectorOperator):
    inputs = "X dY"
    outputs = "dX"
    in_place = {0: 1}

    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_like(x, x, dy)
        x.axis(self.axis)
        return x

    def cpu(self, x: Spec, dy: Spec) -> Kernel:
        return nn.UnitNormGradient(*self.vectors(x))

    def flops(self, x: Spec, dy: Spec) -> int:
        return 7 * x.size


@gradient_of("Normalize")
class NormalizeGradient(UnitNormGradient):
    """The gradient of Normalize's X."""

    p, least_norm = Normalize.p, Normalize.least_norm


@gradient_of("NormalizeL1")
class NormalizeL1Gradient(UnitNormGradient):
    """The gradient of NormalizeL1's X; zeros for a zero vector."""

    p, least_norm = NormalizeL1.p, NormalizeL1.least_norm
