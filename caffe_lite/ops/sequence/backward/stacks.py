"""The gradient of cuDNN's recurrent layers."""

from __future__ import annotations

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import Kernel, Spec, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule
from caffe_lite.ops.sequence.stacks import Stack


@gradient_rule("Recurrent")
def _recurrent(g: Backward) -> None:
    require(not g.forward.is_test, "with is_test it keeps nothing for a gradient")
    last = [g.dy_or_zeros(1), g.dy_or_zeros(2)] if any(g.output_gradients[1:3]) else []
    inputs = [*g.x, g.y[3], g.y[0], g.dy_or_zeros(0), *last]
    g.add("RecurrentGradient", inputs, list(map(g.dx, range(4))), inherit=True)


@register()
class RecurrentGradient(Stack):
    """The gradients of Recurrent's inputs. Those of the last states are given together, or else are zeros."""

    inputs = "X hidden cell weights scratch Y dY dlast_hidden? dlast_cell?"
    outputs = "dX dhidden dcell dweights dropout_states? same_scratch?"
    updates = {5: 4}

    def check_arguments(self) -> None:
        super().check_arguments()
        require(not self.is_test, "with is_test there is no gradient")
        require(self.input_count != 8, "it takes the gradients of both last states, or of neither")

    def infer(self, *inputs: Spec) -> list[Spec]:
        y, hidden, cell, scratch, states = self.results(*inputs[:4])
        for given, wanted in zip(inputs[4:], (scratch, y, y, hidden, cell)):
            given.expect(FLOAT32, shape=wanted.shape)
        inputs[2].expect(FLOAT32)
        return [*inputs[:4], states, scratch]

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.kernel(sequence.StackGradient)

    def flops(self, x: Spec, *others: Spec) -> int:
        return 2 * super().flops(x)
