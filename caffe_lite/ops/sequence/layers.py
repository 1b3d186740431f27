"""Recurrent layers over whole sequences, as ONNX has them, after the product of their inputs."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import sequence
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.layers.integer import DEEPEST, word_items_for
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT8, INT16, INT32, Array

# In the order of kernels/recurrent.h.
FUNCTIONS = (
    *("Sigmoid", "Tanh", "Relu", "Affine", "LeakyRelu", "ThresholdedRelu"),
    *("ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"),
)
DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


class RecurrentLayer(Operator):
    outputs = "Y last_hidden"
    parameters: ClassVar[tuple[int, ...]] = (1,)
    gate_count: ClassVar[int]
    usual_activations: ClassVar[tuple[str, ...]]
    extra_rows: ClassVar[int] = 0  # of H items for each direction, in the input after the states

    direction: str = arg("forward", "forward, reverse or bidirectional; the last makes D 2.")
    batch_first: bool = arg(False, "Whether `gates` and Y have N before T.")
    sequence_lengths: bool = arg(False, "Whether `lengths` is among the inputs.")
    activations: tuple[str, ...] = arg((), f"For each direction in turn, from {', '.join(FUNCTIONS)}.")
    alphas: tuple[float, ...] = arg((), "The first parameter of each of the `activations`.")
    betas: tuple[float, ...] = arg((), "The second parameter of each.")
    clip: float = arg(math.inf, "The largest magnitude of a sum that goes into a gate or a candidate.")

    def check_arguments(self) -> None:
        require(self.direction in DIRECTIONS, f"unsupported direction {self.direction!r}")
        require(self.clip >= 0, "clip must not be negative")
        count = len(self.usual_activations) * DIRECTIONS[self.direction]
        require(len(self.activations) in (0, count), f"it takes {count} activations, not {len(self.activations)}")
        for name in self.activations:
            require(name in FUNCTIONS, f"unsupported activation {name!r}")
        require(
            len(self.alphas) == len(self.betas) == len(self.activations), "each activation needs an alpha and a beta"
        )
        extras = self.input_count - self.sequence_lengths - len(self.parameters) - self.output_count
        allowed = {1: [0], 3: [1], 4: [0, 1]}[self.gate_count]
        require(extras in allowed, f"its inputs don't suit sequence_lengths={int(self.sequence_lengths)}")

    def infer(self, gates: Spec, r: Spec, *others: Spec) -> list[Spec]:
        gates.expect(FLOAT32, rank=3)
        r.expect(FLOAT32, rank=3)
        directions, width, batch = DIRECTIONS[self.direction], r.shape[2], gates.shape[not self.batch_first]
        require(width > 0, f"{r} must not be empty")
        r.expect(shape=[directions, self.gate_count * width, width])
        gates.expect(shape=[*gates.shape[:2], directions * self.gate_count * width])
        states, extras = others[: self.output_count - 1], list(others[self.output_count - 1 :])
        for state in states:
            state.expect(FLOAT32, shape=[directions, batch, width])
        if self.sequence_lengths:
            extras.pop().expect(*INDICES, shape=[batch])
        for extra in extras:
            extra.expect(FLOAT32, shape=[directions, self.extra_rows * width])
        return [Spec([*gates.shape[:2], directions, width]), *(Spec([directions, batch, width]) for _ in states)]

    def functions(self) -> list[list[tuple[int, float, float]]]:
        """Those of each direction."""
        count, directions = len(self.usual_activations), DIRECTIONS[self.direction]
        names, zeros = self.activations or self.usual_activations * directions, [0.0] * count * directions
        found = list(zip(map(FUNCTIONS.index, names), self.alphas or zeros, self.betas or zeros))
        return [found[at * count : (at + 1) * count] for at in range(directions)]

    def variant(self) -> dict[str, bool]:
        """The kernel's settings that only this kind of layer has."""
        return {}

    def kernel(self, r: Spec, word_items: int = 0) -> sequence.Recurrence:
        return sequence.Recurrence(
            self.gate_count,
            int(r.shape[2]),
            self.functions(),
            self.clip,
            reverse=self.direction == "reverse",
            batch_first=self.batch_first,
            has_lengths=self.sequence_lengths,
            word_items=word_items,
            **self.variant(),
        )

    def cpu(self, gates: Spec, r: Spec, *others: Spec) -> Kernel:
        kernel = self.kernel(r)
        if not r.changing:
            kernel.use(r.derive((self.type, *self.variant().values()), kernel.pack))
        return kernel

    def flops(self, gates: Spec, r: Spec, *others: Spec) -> int:
        return gates.size * (2 * r.shape[2] + 3)


@register()
class RNNLayer(RecurrentLayer):
    """A plain recurrent layer of H units over T steps of N examples, in D directions: h = f(gates + h Rᵀ).

    `gates` [T, N, D * H] is an FC of the inputs, with all biases. R is [D, H, H], `hidden` [D, N, H] and Y
    [T, N, D, H]. By default f is Tanh.

    Past `lengths[n]` example n's outputs are zero and its state stands still. One of length 0 ends with zero states.
    """

    inputs = "gates R hidden lengths?"
    gate_count = 1
    usual_activations = ("Tanh",)


@register()
class GRULayer(RecurrentLayer):
    """RNNLayer for a GRU. For each direction `gates` and R hold z, r and c side by side, and `bias` has H items.

    z = f(gates_z + h R_zᵀ), and r likewise
    c = g(gates_c + (r * h) R_cᵀ + bias)
    h = z * h + (1 - z) * c

    By default f is Sigmoid and g is Tanh.
    """

    inputs = "gates R hidden bias lengths?"
    gate_count = 3
    usual_activations = ("Sigmoid", "Tanh")
    extra_rows = 1
    linear_before_reset: bool = arg(False, "Makes c = g(gates_c + r * (h R_cᵀ + bias)), as in PyTorch.")

    def variant(self) -> dict[str, bool]:
        return {"linear_before_reset": self.linear_before_reset}


@register()
class LSTMLayer(RecurrentLayer):
    """RNNLayer for an LSTM. For each direction `gates` and R hold i, o, f and c side by side.

    With s = gates + h Rᵀ, and `peepholes` [D, 3 * H] holding p_i, p_o and p_f:

    cell = f(s_f + p_f * cell) * cell + f(s_i + p_i * cell) * g(s_c)
    h = f(s_o + p_o * cell) * k(cell)

    By default f is Sigmoid, and g and k are Tanh.
    """

    inputs = "gates R hidden cell peepholes? lengths?"
    outputs = "Y last_hidden last_cell"
    gate_count = 4
    usual_activations = ("Sigmoid", "Tanh", "Tanh")
    extra_rows = 3
    input_forget: bool = arg(False, "Makes the forget gate one minus the input gate.")

    def variant(self) -> dict[str, bool]:
        return {"couples_gates": self.input_forget}


def _in_words(levels: Array, scales: Array, word_items: int) -> Array:
    """As the kernel packs them."""
    items = np.pad(levels, [(0, 0), (0, 0), (0, -levels.shape[2] % word_items)]).astype(
        INT8 if word_items == 4 else INT16
    )
    parts = items, levels.sum(2, INT32, keepdims=True), scales[..., None]
    return np.concatenate([part.view(INT32) for part in parts], 2).view(FLOAT32)


@register()
class QuantizedLSTMLayer(LSTMLayer):
    """LSTMLayer whose recurrent weights are R times `scales` [D, 4 * H], for int16 levels R from -255 to 255.

    Before each product, an example's hidden state is rounded to whole steps of its largest magnitude / 127.
    H is at most 33,025.
    """

    inputs = "gates R scales hidden cell peepholes? lengths?"
    parameters = (1, 2)

    def infer(self, gates: Spec, r: Spec, *others: Spec) -> list[Spec]:
        r.expect(INT16, rank=3)
        others[0].expect(FLOAT32, shape=r.shape[:2])
        require(r.shape[2] <= DEEPEST, f"{r} has more than {DEEPEST:,} units")
        return super().infer(gates, Spec(r.shape, name=r.name), *others[1:])

    def cpu(self, gates: Spec, r: Spec, *others: Spec) -> Kernel:
        def count_items(levels: Array) -> int:
            require(-255 <= levels.min() <= levels.max() <= 255, f"{r} must hold levels from -255 to 255")
            return word_items_for(levels)

        scales, word_items = others[0].value, r.derive("word items", count_items)
        kernel = self.kernel(r, word_items)
        key = self.type, scales.tobytes(), word_items
        kernel.use(r.derive(key, lambda levels: kernel.pack(_in_words(levels, scales, word_items))))
        return kernel
