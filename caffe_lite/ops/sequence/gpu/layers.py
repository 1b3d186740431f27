"""ONNX's recurrent layers: for each time step, a product and a cell, each for both directions at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, integers, launch_each, optional
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.nn.gpu.product import Digit, Operand, Result, multiply
from caffe_lite.ops.sequence.gpu.cells import check_lengths

if TYPE_CHECKING:
    from caffe_lite.ops.sequence.layers import RecurrentLayer

_SOURCE = "sequence_layers"
_CELLS = {1: "rnn", 3: "gru", 4: "lstm"}


def _product(plan: Launches, state: Spec, r: Spec, products: Spec, gates: range) -> Callable[[], None]:
    """What writes these gates' columns of the products."""
    (directions, batch, width), pitch = state.shape, products.shape[2]
    depth, rows, first = [Digit(width, 1)], len(gates) * width, gates.start * width
    weights, hidden = (
        Operand(r, [Digit(rows, width)], depth, first * width),
        Operand(state, [Digit(batch, width)], depth),
    )
    result = Result(products, [Digit(rows, 1)], [Digit(batch, pitch)], first, batch * pitch)
    return plan.repeatable(
        lambda: multiply(plan, weights, hidden, result, [(directions, pitch * width, batch * width)])
    )


@on_gpu("RNNLayer", "GRULayer", "LSTMLayer")
def recurrence(op: RecurrentLayer, plan: Launches, gates: Spec, r: Spec, *others: Spec) -> None:
    (y, *states), steps, lengths = (
        plan.outputs,
        gates.shape[op.batch_first],
        others[-1] if op.sequence_lengths else None,
    )
    (directions, batch, width), count = (hidden := states[0]).shape, hidden.size
    if not count:
        return
    products, variant = Spec([directions, batch, op.gate_count * width]), any(op.variant().values())
    functions = [(*each, *each[:1] * (3 - len(each))) for each in op.functions()] * 2
    layer = (
        *(y, hidden, optional(states, 1), gates, products),
        optional(others[: len(others) - op.sequence_lengths], len(states)),
        *(integers(lengths), steps, directions, op.gate_count, divisor(batch), divisor(width)),
        *((np.int32(kind), float(alpha), float(beta)) for each in functions[:2] for kind, alpha, beta in each),
        *(float(op.clip), op.direction == "reverse", op.batch_first, variant),
    )
    if lengths:
        check_lengths(plan, lengths, steps)
    for state, initial in zip(states, others):
        launch_each(plan, _SOURCE, "start_state", count, layer, state, initial)
    resets_first, reset = op.gate_count == 3 and not variant, Spec(hidden.shape)
    joint = op.gate_count - resets_first
    multiply_hidden = _product(plan, hidden, r, products, range(joint))
    multiply_reset = _product(plan, reset, r, products, range(joint, op.gate_count))
    for turn in range(steps):
        multiply_hidden()
        if resets_first:
            launch_each(plan, _SOURCE, "reset_hidden", count, layer, turn, reset)
            multiply_reset()
        launch_each(plan, _SOURCE, _CELLS[op.gate_count], count, layer, turn)
