"""The gradient of hierarchical softmax."""

from __future__ import annotations

from caffe_lite._ext.ops import loss as loops
from caffe_lite.ops import Kernel, Spec, register
from caffe_lite.ops.loss.hierarchy import OnPaths
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule


@register()
class HSoftmaxGradient(OnPaths):
    """The gradients of HSoftmax. `dlogits` is laid out as `saved`, with zeros for the softmaxes."""

    inputs = "X W b labels saved dloss"
    outputs = "dX dW db dlogits?"

    def infer(self, x: Spec, w: Spec, b: Spec, labels: Spec, saved: Spec, dloss: Spec) -> list[Spec]:
        dloss.expect(FLOAT32, shape=[self.count_examples(x, w, b, labels)])
        saved.expect(FLOAT32)
        return [x, w, b, saved]

    def cpu(self, *_: Spec) -> Kernel:
        return loops.PathLossGradient(*self.paths)


@gradient_rule("HSoftmax")
def _hierarchical_softmax(g: Backward) -> None:
    """Caffe2 needs the fourth output."""
    g.add("HSoftmaxGradient", [*g.x, g.y[1], g.dy()], [*map(g.dx, range(3)), f"{g.y[1]}_logits_grad"], inherit=True)
