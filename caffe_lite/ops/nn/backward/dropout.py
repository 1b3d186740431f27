"""The gradient of Dropout."""

from __future__ import annotations

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.nn.dropout import check_ratio
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule


@register()
class DropoutGrad(Operator):
    """dY divided by 1 - `ratio` where `mask` is true, and 0 elsewhere."""

    inputs = "dY mask?"
    outputs = "dX"
    in_place = {0: 0}
    is_test: bool = arg(False, "If set, dX is dY and no mask is needed.")
    ratio: float = arg(0.5, "As in Dropout.")

    def check_arguments(self) -> None:
        check_ratio(self.ratio)
        require(self.is_test or self.input_count == 2, "it needs the mask without is_test")

    def infer(self, dy: Spec, *mask: Spec) -> Spec:
        dy.expect(FLOAT32)
        if not self.is_test:
            mask[0].expect(BOOL, shape=dy.shape)
        return dy

    def cpu(self, dy: Spec, *mask: Spec) -> Kernel:
        return plain_copy(dy.size) if self.is_test else nn.DropGradient(self.ratio)

    def flops(self, dy: Spec, *mask: Spec) -> int:
        return 0 if self.is_test else dy.size


@gradient_rule("Dropout")
def _dropout(g: Backward) -> None:
    require(g.forward.is_test or len(g.y) == 2, "its gradient needs the mask: name a second output")
    g.add("DropoutGrad", [g.dy(), *([] if g.forward.is_test else g.y[1:])], [g.dx()], inherit=True)
