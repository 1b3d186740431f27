"""The gradients of the operators that treat each channel on its own."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.backward.image_norms import over_batch
from caffe_lite.ops.nn.channels import ChannelOperator, expect_each
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


def _filled(pipeline: Pipeline, count: int, value: float) -> Spec:
    spec = Spec([count])
    pipeline.add(Constant(np.float32(value)), [], [spec])
    return spec


def affine_gradient(inputs: tuple[Spec, ...], outputs: list[Spec], layout: tuple[int, int, int]) -> Kernel:
    """dY, X, scale -> dX, dscale, dbias"""
    pipeline, (dy, x, scale) = Pipeline(inputs, outputs), inputs
    statistics = [_filled(pipeline, scale.size, value) for value in (0, 1)]
    pipeline.add(over_batch(layout), [x, dy, *statistics], outputs[1:])
    pipeline.add(broadcast("mul", layout, [scale.size, 1]), [dy, scale], outputs[:1])
    return pipeline.kernel()


@register()
class AffineChannelGradient(ChannelOperator):
    """dY, scale -> dX; or with `is_learnable`, dY, X, scale -> dX, dscale, dbias."""

    inputs = "dY X_or_scale scale?"
    outputs = "dX dscale? dbias?"
    in_place = {0: 0}
    is_learnable: bool = arg(False, "As in AffineChannel.")

    def check_arguments(self) -> None:
        super().check_arguments()
        fits = (self.input_count, self.output_count) == ((3, 3) if self.is_learnable else (2, 1))
        require(fits, "it has 3 inputs and 3 outputs with is_learnable, and otherwise 2 and 1")

    def infer(self, *inputs: Spec) -> list[Spec]:
        dy, *x, scale = inputs
        self.expect_channels(dy, scale)
        expect_like(dy, *x)
        return [dy, scale, scale]

    def cpu(self, *inputs: Spec) -> Kernel:
        layout = self.layout(inputs[0])
        if self.is_learnable:
            return affine_gradient(inputs, self.infer_all(inputs), layout)
        return broadcast("mul", layout, [layout[1], 1])

    def flops(self, dy: Spec, *others: Spec) -> int:
        return dy.size * (4 if self.is_learnable else 1)


@gradient_rule("AffineChannel")
def _affine_channel(g: Backward) -> None:
    inputs, count = (g.x[:2], 3) if g.forward.is_learnable else (g.x[1:2], 1)
    g.add("AffineChannelGradient", [g.dy(), *inputs], [g.dx(index) for index in range(count)], inherit=True)


@gradient_of("ElementwiseLinear")
class ElementwiseLinearGradient(Operator):
    """The gradients of ElementwiseLinear's inputs."""

    inputs = "dY X w"
    outputs = "dX dw db"
    in_place = {0: 0}
    axis: int = arg(1, "As in ElementwiseLinear.")

    def infer(self, dy: Spec, x: Spec, w: Spec) -> list[Spec]:
        expect_like(x, x, dy)
        expect_each(x.size_from(x.axis(self.axis)), "columns", w)
        return [x, w, w]

    def cpu(self, dy: Spec, x: Spec, w: Spec) -> Kernel:
        return affine_gradient((dy, x, w), self.infer_all([dy, x, w]), (x.size_to(x.axis(self.axis)), w.size, 1))

    def flops(self, dy: Spec, x: Spec, w: Spec) -> int:
        return 4 * x.size


@gradient_of("PRelu")
class PReluGradient(ChannelOperator):
    """The gradients of PRelu's inputs. Only the shape of Y is used."""

    inputs = "Y dY X slope"
    outputs = "dX dslope"
    in_place = {0: 1}

    def infer(self, y: Spec, dy: Spec, x: Spec, slope: Spec) -> list[Spec]:
        expect_like(x, x, y, dy)
        expect_each(1 if slope.size == 1 else self.layout(x)[1], "channels", slope)
        return [x, slope]

    def cpu(self, *inputs: Spec) -> Kernel:
        (_, dy, x, slope), (dx, dslope) = inputs, self.infer_all(inputs)
        layout = (1, 1, x.size) if slope.size == 1 else self.layout(x)
        pipeline, above, below = Pipeline(inputs, [dx, dslope]), Spec(layout), Spec(layout)
        pipeline.add(nn.ActivationGradient("relu", 0, 1), [x, dy], [above])
        pipeline.add(broadcast("sub", layout, layout), [dy, above], [below])
        pipeline.add(reduce("product", below, (0, 2)), [below, x], [dslope])
        pipeline.add(broadcast("mul", layout, [slope.size, 1]), [below, slope], [below])
        pipeline.add(broadcast("add", layout, layout), [above, below], [dx])
        return pipeline.kernel()

    def flops(self, y: Spec, *others: Spec) -> int:
        return 3 * y.size
