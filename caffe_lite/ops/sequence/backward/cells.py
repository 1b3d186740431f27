"""The gradients of the recurrent cells."""

from __future__ import annotations

from caffe_lite._ext.ops import sequence
from caffe_lite._ext.ops.engines import Flushing
from caffe_lite.ops import Kernel, Spec, register
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.schema.gradients import Backward, gradient_rule
from caffe_lite.ops.sequence.cells import Cell, GRUUnit, LSTMUnit


class CellGradient(Cell):
    """The inputs are the cell's, then its outputs, then their gradients."""

    in_place = {}
    inputs_per_state = 3

    def infer(self, *inputs: Spec) -> list[Spec]:
        states = super().infer(*inputs[: -2 * self.state_count])
        for spec in inputs[-2 * self.state_count :]:
            spec.expect(FLOAT32, shape=states[0].shape)
        return [*states, inputs[self.state_count]]

    def cpu(self, *inputs: Spec) -> Kernel:
        """Gradients that vanish over a long sequence would pass through the denormals."""
        return Flushing(sequence.CellGradient(self.sequence_lengths, self.drop_states, self.forget_bias))


@register()
class LSTMUnitGradient(CellGradient, LSTMUnit):
    """The gradients of LSTMUnit."""

    inputs = "hidden cell gates lengths? timestep new_hidden new_cell dnew_hidden dnew_cell"
    outputs = "dhidden dcell dgates"
    flops_per_item = 24


@register()
class GRUUnitGradient(CellGradient, GRUUnit):
    """The gradients of GRUUnit."""

    inputs = "hidden gates lengths? timestep new_hidden dnew_hidden"
    outputs = "dhidden dgates"
    flops_per_item = 12


@gradient_rule("LSTMUnit", "GRUUnit")
def _cell(g: Backward) -> None:
    inputs = [*g.x, *g.y, *map(g.dy_or_zeros, range(len(g.y)))]
    g.add(f"{g.definition.type}Gradient", inputs, [g.dx(at) for at in range(len(g.y) + 1)], inherit=True)
