"""The gradients of a softmax together with its cross entropy. Labels and weights get none."""

from __future__ import annotations

from caffe_lite._ext.ops.loss import SoftmaxLossGradient
from caffe_lite.ops import Kernel, Spec, register, require
from caffe_lite.ops.loss.softmax import SoftmaxAndLoss, SoftmaxWithLoss, SpatialSoftmaxWithLoss
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule


class SoftmaxAndLossGradient(SoftmaxAndLoss):
    inputs = "logits labels weights? softmax dloss"
    outputs = "dlogits"

    def infer(self, *inputs: Spec) -> list[Spec]:
        *forward, softmax, dloss = inputs
        self.check(*forward)
        softmax.expect(FLOAT32, shape=forward[0].shape)
        dloss.expect(FLOAT32)
        require(dloss.size == 1, f"{dloss} must have one item")
        return [softmax]

    def cpu(self, x: Spec, *_: Spec) -> Kernel:
        return self.loop(SoftmaxLossGradient, x)


@register()
class SoftmaxWithLossGradient(SoftmaxAndLossGradient, SoftmaxWithLoss):
    """The gradient of SoftmaxWithLoss's loss."""


@register()
class SpatialSoftmaxWithLossGradient(SoftmaxAndLossGradient, SpatialSoftmaxWithLoss):
    """The gradient of SpatialSoftmaxWithLoss's loss."""


@gradient_rule("SoftmaxWithLoss", "SpatialSoftmaxWithLoss")
def _softmax_and_loss(g: Backward) -> None:
    """Either output may have a gradient, or both."""
    through_softmax, through_loss = (gradient is not None for gradient in g.output_gradients[:2])
    if through_loss:
        g.add(f"{g.definition.type}Gradient", [*g.x, g.y[0], g.dy(1)], [g.dx()], inherit=True)
    if not through_softmax:
        return
    part = f"{g.dx()}_of_softmax" if through_loss else g.dx()
    if g.definition.type == "SoftmaxWithLoss":
        g.add("SoftmaxGradient", [g.y[0], g.dy()], [part], axis=g.forward.axis)
    else:
        products, dots = f"{part}_products", f"{part}_dots"
        g.add("Mul", [g.y[0], g.dy()], [products])
        g.add("ReduceSum", [products], [dots], axes=[1])
        g.add("Sub", [g.dy(), dots], [products])
        g.add("Mul", [g.y[0], products], [part])
    if through_loss:
        g.add("Add", [g.dx(), part], [g.dx()])
