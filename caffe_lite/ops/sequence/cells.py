"""One time step of a recurrent cell, after its matrix products."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES


class Cell(Operator):
    state_count: ClassVar[int]
    gate_count: ClassVar[int]
    inputs_per_state: ClassVar[int] = 1
    forget_bias: float = 0
    flops_per_item: ClassVar[int]
    sequence_lengths: bool = arg(True, "Whether `lengths` is among the inputs.")
    drop_states: bool = arg(False, "Whether an example whose sequence has ended gets zeros, or keeps its state.")

    def check_arguments(self) -> None:
        wanted = self.inputs_per_state * self.state_count + 2 + self.sequence_lengths
        require(
            self.input_count == wanted, f"it takes {wanted} inputs when sequence_lengths is {self.sequence_lengths}"
        )

    def infer(self, *inputs: Spec) -> list[Spec]:
        states, (gates, *lengths, timestep) = inputs[: self.state_count], inputs[self.state_count :]
        states[-1].expect(rank=3)
        _, batch, width = states[-1].shape
        for state in states:
            state.expect(FLOAT32, shape=[1, batch, width])
        gates.expect(FLOAT32, shape=[1, batch, self.gate_count * width])
        for spec, size in [*((spec, batch) for spec in lengths), (timestep, 1)]:
            spec.expect(*INDICES)
            require(spec.size == size, f"{spec} must have {size} item{'s' * (size != 1)}")
        return list(states)

    def cpu(self, *inputs: Spec) -> Kernel:
        return sequence.Cell(self.sequence_lengths, self.drop_states, self.forget_bias)

    def flops(self, hidden: Spec, *others: Spec) -> int:
        return self.flops_per_item * hidden.size


@register()
class LSTMUnit(Cell):
    """An LSTM step on `hidden` and `cell` [1, N, D]; `gates` [1, N, 4 * D] holds i, f, o and g side by side.

    new_cell = sigmoid(f + forget_bias) * cell + sigmoid(i) * tanh(g)
    new_hidden = sigmoid(o) * tanh(new_cell)

    Example n takes the step only while the one-item `timestep` is below `lengths[n]`.
    """

    inputs = "hidden cell gates lengths? timestep"
    outputs = "new_hidden new_cell"
    in_place = {0: 0, 1: 1}
    state_count = 2
    gate_count = 4
    flops_per_item = 10
    forget_bias: float = arg(0.0, "Added to the forget gate.")


@register()
class GRUUnit(Cell):
    """A GRU step on `hidden` [1, N, D]; `gates` [1, N, 3 * D] holds r, z and g side by side, and r is not read.

    new_hidden = sigmoid(z) * hidden + (1 - sigmoid(z)) * tanh(g)

    Example n takes the step only while the one-item `timestep` is below `lengths[n]`.
    """

    inputs = "hidden gates lengths? timestep"
    outputs = "new_hidden"
    in_place = {0: 0}
    state_count = 1
    gate_count = 3
    flops_per_item = 6
