"""cuDNN's recurrent layers: a whole stack as one operator, whose weights are one tensor."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64, Array

_GATES = {"lstm": 4, "gru": 3}
_LSTM_GATES = ("input_gate", "forget_gate", "cell", "output_gate")  # in cuDNN's order
_SIDES = ("input", "recurrent")


class Layers(Operator):
    """The arguments that describe a stack. A run is one direction of one layer."""

    hidden_size: int = arg(REQUIRED, "H, the units of a layer in each direction.")
    num_layers: int = arg(REQUIRED, "The number of layers.")
    bidirectional: bool = arg(False, "Whether each layer also reads the sequence backwards.")
    rnn_mode: str = arg(REQUIRED, '"lstm" or "gru".')
    input_mode: str = arg("linear", 'Only "linear".')

    def check_arguments(self) -> None:
        require(self.hidden_size > 0 and self.num_layers > 0, "hidden_size and num_layers must be positive")
        require(self.rnn_mode in _GATES, f"rnn_mode must be 'lstm' or 'gru', not {self.rnn_mode!r}")
        require(self.input_mode == "linear", f"input_mode {self.input_mode!r} is not supported; use 'linear'")
        self.directions = 1 + self.bidirectional
        self.runs, self.rows = self.num_layers * self.directions, _GATES[self.rnn_mode] * self.hidden_size

    def features_before(self, x: Spec, run: int) -> Any:
        """Those that the earlier runs read, together."""
        first = min(run, self.directions)
        return first * x.shape[2] + (run - first) * self.directions * self.hidden_size

    def matrices_before(self, x: Spec, run: int) -> Any:
        return self.rows * (self.features_before(x, run) + run * self.hidden_size)

    def check_weights(self, x: Spec, weights: Spec) -> None:
        x.expect(FLOAT32, rank=3)
        require(x.shape[2] > 0, f"{x} must have features")
        count = self.matrices_before(x, self.runs) + 2 * self.runs * self.rows
        weights.expect(FLOAT32)
        require(weights.size == count, f"{weights} must have {count} items for these layers on {x}")


class Stack(Layers, RandomOperator):
    """What Recurrent and its gradient share."""

    dropout: float = arg(1.0, "The probability of dropping an output between layers in training; 1 also means none.")
    seed: int | None = arg(None, "Makes the dropout repeatable.")
    is_test: bool = arg(False, "If set, nothing is dropped or kept for a gradient.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.dropout >= 0, "dropout must not be negative")
        self.ratio = self.dropout if self.dropout < 1 and self.num_layers > 1 and not self.is_test else 0.0

    @cached_property
    def draws(self) -> Array:
        return self.stream if self.seed is None else np.array([self.seed, 0], INT64)

    def kept_before(self, x: Spec, run: int) -> Any:
        """The items that the earlier runs keep for the gradient: their inputs, states and gates."""
        steps, batch, _ = x.shape
        return batch * (steps * self.features_before(x, run) + run * (6 * steps + 2) * self.hidden_size)

    def results(self, x: Spec, hidden: Spec, cell: Spec, weights: Spec) -> list[Spec]:
        """Recurrent's outputs."""
        self.check_weights(x, weights)
        (steps, batch, _), width = x.shape, self.hidden_size
        last, y = Spec([self.runs, batch, width]), Spec([steps, batch, self.directions * width])
        for state in (hidden, cell) if self.rnn_mode == "lstm" else (hidden,):
            state.expect(FLOAT32)
            require(state.size == last.size, f"{state} must have the size of {list(last.shape)}")
        kept = self.kept_before(x, self.runs)
        if self.ratio:
            kept += (self.num_layers - 1) * y.size
        return [y, last, Spec(last.shape), Spec([0 if self.is_test else kept]), Spec([0])]

    def kernel(self, kind: type[sequence.Stack]) -> Kernel:
        return kind(self.rnn_mode == "gru", self.hidden_size, self.num_layers, self.directions, self.ratio, self.draws)

    def flops(self, x: Spec, *others: Spec) -> int:
        return int(2 * x.shape[0] * x.shape[1]) * int(self.matrices_before(x, self.runs))

    @property
    def is_pure(self) -> bool:
        return not self.ratio


@register()
class Recurrent(Stack):
    """A stack of LSTM or GRU layers over X [T, N, features], as cuDNN defines it, in D directions.

    `hidden`, `cell` and their last values are [num_layers * D, N, H], and Y is [T, N, D * H]. A GRU ignores `cell`, and
    its `last_cell` is zeros. `scratch` is for the gradient, and `dropout_states` is empty.

    `weights` has, for each layer and direction in turn, the gates' matrices for the input and then those for the state.
    After all matrices come the biases, in the same order. An LSTM's gates are input, forget, candidate and output. A
    GRU's are reset, update and candidate, and its reset gate multiplies the state's product and that product's bias.
    """

    inputs = "X hidden cell weights"
    outputs = "Y last_hidden last_cell scratch dropout_states"
    parameters = (3,)

    def infer(self, *inputs: Spec) -> list[Spec]:
        return self.results(*inputs)

    def cpu(self, *inputs: Spec) -> Kernel:
        return self.kernel(sequence.Stack)


class _Part(Layers):
    layer: int = arg(0, "Counts the layers, and within a bidirectional one its directions.")
    param_type: str = arg(REQUIRED, 'input_gate, forget_gate, cell or output_gate, followed by "_w" or "_b".')
    input_type: str = arg("input", '"input" or "recurrent".')

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.rnn_mode == "lstm", "only an LSTM's parts have names")
        require(0 <= self.layer < self.runs, f"layer must be from 0 to {self.runs - 1}")
        require(self.input_type in _SIDES, f"input_type must be 'input' or 'recurrent', not {self.input_type!r}")
        self.gate, _, self.kind = self.param_type.rpartition("_")
        require(self.gate in _LSTM_GATES and self.kind in ("w", "b"), f"unknown param_type {self.param_type!r}")

    def place(self, x: Spec) -> tuple[Any, Any]:
        """Where the part starts, and its number of columns."""
        gate, side, width = _LSTM_GATES.index(self.gate), _SIDES.index(self.input_type), self.hidden_size
        if self.kind == "b":
            return self.matrices_before(x, self.runs) + (2 * self.layer + side) * self.rows + gate * width, 1
        features = self.features_before(x, self.layer + 1) - self.features_before(x, self.layer)
        columns = width if side else features
        return self.matrices_before(x, self.layer) + side * self.rows * features + gate * width * columns, columns

    def cpu(self, x: Spec, *others: Spec) -> Kernel:
        return sequence.CopyWeights(self.place(x)[0])


@register()
class RecurrentParamGet(_Part):
    """One gate's matrix [1, H, columns] or bias [1, H, 1], from a Recurrent's weights. Only X's shape is read."""

    inputs = "X weights"
    outputs = "part"

    def infer(self, x: Spec, weights: Spec) -> Spec:
        self.check_weights(x, weights)
        return Spec([1, self.hidden_size, self.place(x)[1]])


@register()
class RecurrentParamSet(_Part):
    """Replaces what RecurrentParamGet gives, by a `part` of any shape with that size."""

    inputs = "X weights part"
    outputs = "new_weights"
    updates = {0: 1}

    def infer(self, x: Spec, weights: Spec, part: Spec) -> Spec:
        self.check_weights(x, weights)
        count = self.hidden_size * self.place(x)[1]
        part.expect(FLOAT32)
        require(part.size == count, f"{part} must have {count} items")
        return weights
