"""cuDNN's recurrent layers. Only the hidden state's product is made step by step; the others cover all steps."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct, divisor, launch_each
from caffe_lite.ops.execution.gpu_commands import Pointer
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import combine, reduce
from caffe_lite.ops.nn.gpu.product import Digit, Operand, Result, multiply
from caffe_lite.ops.tensor.gpu.fills import keys_from
from caffe_lite.ops.tensor.gpu.moves import strided_copy

if TYPE_CHECKING:
    from caffe_lite.ops.sequence.stacks import Stack

_SOURCE = "sequence_stacks"


def _rows(memory: Spec, count: int, width: int, start: int = 0) -> Operand:
    """A dense matrix [count, width], whose rows are the product's."""
    return Operand(memory, [Digit(count, width)], [Digit(width, 1)], start)


def _columns(memory: Spec, count: int, width: int, start: int = 0) -> Operand:
    """The same, transposed."""
    return Operand(memory, [Digit(width, 1)], [Digit(count, width)], start)


def _product(plan: Launches, a: Operand, b: Operand, y: Spec, start: int = 0) -> None:
    """Writes a dense matrix with a row for each of `a`'s, and a column for each of `b`'s rows."""
    rows, columns = a.rows[0].size, b.rows[0].size
    multiply(plan, b, a, Result(y, [Digit(columns, 1)], [Digit(rows, columns)], start))


class _Run:
    """One direction of one layer: where its weights are, and what it keeps for the gradient."""

    def __init__(self, op: Stack, plan: Launches, kept: Spec, index: int) -> None:
        x, _, _, self.weights = plan.inputs[:4]
        self.op, self.plan, self.kept, self.index = op, plan, kept, index
        (self.steps, self.batch, _), self.width = x.shape, op.hidden_size
        self.rows, self.slab = self.steps * self.batch, self.batch * self.width
        self.reverse = bool(index % op.directions)
        self.features = op.features_before(x, index + 1) - op.features_before(x, index)
        self.of_input = op.matrices_before(x, index)
        self.of_state = self.of_input + op.rows * self.features
        self.biases = op.matrices_before(x, op.runs) + 2 * index * op.rows
        self.x = op.kept_before(x, index)
        self.hidden = self.x + self.rows * self.features
        self.cell = self.hidden + (self.steps + 1) * self.slab
        self.gates = self.cell + (self.steps + 1) * self.slab

    def struct(self, outputs: Spec) -> Struct:
        kept = (self.plan.at(self.kept, at) for at in (self.hidden, self.cell, self.gates))
        sizes = self.steps, self.batch, outputs.shape[2], divisor(self.width)
        return *kept, self.plan.at(outputs, self.reverse * self.width), *sizes, self.op.rnn_mode == "gru", self.reverse

    def reorder(self, x: Spec, y: Spec, start: int = 0) -> None:
        """Copies the input or its gradient, between the order of time and that of the run."""
        size = self.batch * self.features
        step, first = (-size, (self.steps - 1) * size) if self.reverse else (size, 0)
        strided_copy(self.plan, x, y, [self.steps, size], [step, 1], [size, 1], first, start)

    def own(self, states: Spec) -> Pointer:
        return self.plan.at(states, self.index * self.slab)

    def move(self, source: Spec | Pointer, target: Spec | Pointer) -> None:
        self.plan.copy(source, target, 4 * self.slab)

    def forward(self, x: Spec, y: Spec, inputs: Spec) -> None:
        """`inputs` is room for the products of all steps' inputs."""
        plan, kept, gates, present = self.plan, self.kept, self.op.rows, Spec([self.slab])
        self.reorder(x, kept, self.x)
        self.move(self.own(plan.inputs[1]), present)
        self.move(present, plan.at(kept, self.hidden))
        if self.op.rnn_mode == "gru":
            plan.zero(zeros := Spec([self.slab]))
            self.move(zeros, plan.at(kept, self.cell))
        else:
            self.move(self.own(plan.inputs[2]), plan.at(kept, self.cell))
        weights = _rows(self.weights, gates, self.features, self.of_input)
        _product(plan, _rows(kept, self.rows, self.features, self.x), weights, inputs)

        products, recurrent = Spec([self.batch, gates]), _rows(self.weights, gates, self.width, self.of_state)
        multiply_hidden = plan.repeatable(
            lambda: _product(plan, _rows(present, self.batch, self.width), recurrent, products)
        )
        run, biases = self.struct(y), plan.at(self.weights, self.biases)
        for step in range(self.steps):
            multiply_hidden()
            launch_each(plan, _SOURCE, "forward", self.slab, run, step, present, inputs, products, biases)
        self.move(present, self.own(plan.outputs[1]))
        self.move(plan.at(kept, self.cell + self.steps * self.slab), self.own(plan.outputs[2]))

    def backward(self, dy: Spec, of_inputs: Spec, of_states: Spec) -> None:
        """Gives the gradients of the initial states, and fills in those of the inputs' and the states' products."""
        plan, gates, is_lstm = self.plan, self.op.rows, self.op.rnn_mode == "lstm"
        direct, dcell, through = (Spec([self.slab]) for _ in range(3))
        for total in (direct, dcell, through):
            plan.zero(total)
        for given, total in zip(plan.inputs[7 : 8 + is_lstm], (direct, dcell)):
            self.move(self.own(given), total)
        present, recurrent = Spec([self.batch, gates]), _columns(self.weights, gates, self.width, self.of_state)
        pass_back = plan.repeatable(lambda: _product(plan, _rows(present, self.batch, gates), recurrent, through))
        run = self.struct(dy)
        for step in reversed(range(self.steps)):
            launch_each(
                plan, _SOURCE, "backward", self.slab, run, step, direct, through, dcell, present, of_inputs, of_states
            )
            pass_back()
        combine(plan, "add", direct, through, direct)
        self.move(direct, self.own(plan.outputs[1]))
        if is_lstm:
            self.move(dcell, self.own(plan.outputs[2]))

    def finish(self, dx: Spec, of_inputs: Spec, of_states: Spec) -> None:
        """Gives the gradients of the weights, and of the input in the order of the run."""
        plan, gates, dweights = self.plan, self.op.rows, self.plan.outputs[3]
        sides = (of_inputs, self.features, self.x, self.of_input), (of_states, self.width, self.hidden, self.of_state)
        for side, (errors, width, source, start) in enumerate(sides):
            _product(
                plan, _columns(errors, self.rows, gates), _columns(self.kept, self.rows, width, source), dweights, start
            )
            reduce(plan, "sum", errors, [0], dbias := Spec([gates]))
            plan.copy(dbias, plan.at(dweights, self.biases + side * gates))
        _product(
            plan, _rows(of_inputs, self.rows, gates), _columns(self.weights, gates, self.features, self.of_input), dx
        )


def _factors(op: Stack, plan: Launches, kept: Spec, layer: int, y: Spec) -> Pointer:
    """Those of the dropout before a layer."""
    return plan.at(kept, op.kept_before(plan.inputs[0], op.runs) + (layer - 1) * y.size)


@on_gpu("Recurrent")
def forward(op: Stack, plan: Launches, x: Spec, *others: Spec) -> None:
    y, last, _, kept, _ = plan.outputs
    if not last.size:
        return
    kept, inputs = kept if kept.size else Spec([op.kept_before(x, op.runs)]), Spec([x.size_to(2), op.rows])
    turns = y, Spec(y.shape)
    for layer in range(op.num_layers):
        if layer and op.ratio:
            factors = _factors(op, plan, kept, layer, y)
            launch_each(plan, _SOURCE, "draw_factors", y.size, factors, keys_from(op.draws), float(op.ratio))
            launch_each(plan, _SOURCE, "apply_factors", y.size, x, factors, per_thread=4)
        result = turns[(op.num_layers - 1 - layer) % 2]
        for index in range(layer * op.directions, (layer + 1) * op.directions):
            _Run(op, plan, kept, index).forward(x, result, inputs)
        x = result


@on_gpu("RecurrentGradient")
def gradient(op: Stack, plan: Launches, *inputs: Spec) -> None:
    (x, _, _, _, kept, y, dy), (dx, dhidden, dcell, dweights) = inputs[:7], plan.outputs[:4]
    plan.zero(dcell)
    if not dhidden.size:
        plan.zero(dweights)
        return
    of_inputs, turns = Spec([x.size_to(2), op.rows]), (Spec(y.shape), Spec(y.shape))
    of_states = Spec(of_inputs.shape) if op.rnn_mode == "gru" else of_inputs
    for layer in reversed(range(op.num_layers)):
        result = turns[layer % 2] if layer else dx
        for index in range(layer * op.directions, (layer + 1) * op.directions):
            run = _Run(op, plan, kept, index)
            run.backward(dy, of_inputs, of_states)
            run.finish(own := Spec(result.shape) if run.reverse else result, of_inputs, of_states)
            if run.reverse:
                run.reorder(own, turned := Spec(result.shape))
                combine(plan, "add", result, turned, result)
        if layer and op.ratio:
            launch_each(
                plan, _SOURCE, "apply_factors", y.size, result, _factors(op, plan, kept, layer, y), per_thread=4
            )
        dy = result


@on_gpu("RecurrentParamGet")
def get_part(op: Any, plan: Launches, x: Spec, weights: Spec) -> None:
    plan.copy(plan.at(weights, op.place(x)[0]), plan.outputs[0], plan.outputs[0].nbytes)


@on_gpu("RecurrentParamSet")
def set_part(op: Any, plan: Launches, x: Spec, weights: Spec, part: Spec) -> None:
    plan.copy(part, plan.at(plan.outputs[0], op.place(x)[0]))
