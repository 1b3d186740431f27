"""The operators of a RecurrentNetwork's time step, and the reversal that makes one bidirectional."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.moves import launch_words, word_for

if TYPE_CHECKING:
    from caffe_lite.ops.sequence.cells import Cell


def _step(op: Cell, plan: Launches) -> Struct:
    lengths, time = (plan.inputs[op.state_count + at] for at in (1, 1 + op.sequence_lengths))
    counts = (lengths, time) if op.sequence_lengths else (None, None)
    return divisor(plan.outputs[0].shape[2]), *map(integers, counts), op.drop_states, float(op.forget_bias)


@on_gpu("LSTMUnit", "GRUUnit")
def cell(op: Cell, plan: Launches, *inputs: Spec) -> None:
    kernel, operands = "lstm" if op.state_count == 2 else "gru", inputs[: op.state_count + 1]
    launch_each(plan, "sequence_cells", kernel, inputs[0].size, _step(op, plan), *plan.outputs, *operands)


@on_gpu("LSTMUnitGradient")
def lstm_gradient(op: Cell, plan: Launches, hidden: Spec, cell: Spec, gates: Spec, *others: Spec) -> None:
    operands = *plan.outputs, cell, gates, *others[-3:]
    launch_each(plan, "sequence_cells", "lstm_gradient", hidden.size, _step(op, plan), *operands)


@on_gpu("GRUUnitGradient")
def gru_gradient(op: Cell, plan: Launches, hidden: Spec, gates: Spec, *others: Spec) -> None:
    operands = *plan.outputs, hidden, gates, others[-1]
    launch_each(plan, "sequence_cells", "gru_gradient", hidden.size, _step(op, plan), *operands)


def check_lengths(plan: Launches, lengths: Spec, steps: int) -> None:
    check = plan.check(lengths, "length {} is negative, or above the {} time steps")
    launch_each(plan, "sequence_cells", "check_lengths", lengths.size, integers(lengths), steps, check)


@on_gpu("ReversePackedSegs")
def reverse(op: Operator, plan: Launches, packed: Spec, lengths: Spec) -> None:
    (steps, batch, *_), nbytes = packed.shape, packed.size_from(2) * packed.dtype.itemsize
    check_lengths(plan, lengths, steps)
    word = word_for(nbytes)
    reversal = integers(lengths), steps, divisor(batch), divisor(nbytes // word)
    launch_words(plan, "sequence_cells", "reverse", word, packed.nbytes, reversal, plan.outputs[0], packed)
