"""The cells that have weights: the plain one, the LSTMs and the GRU."""

from __future__ import annotations

from typing import Any, ClassVar

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew
from caffe_lite.python.cells.base import Blobs, ExtraInputs, RNNCell, StateInitializer
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.initializers import Initializer
from caffe_lite.python.references import BlobName, BlobReference


def _constant(model: ModelHelper, name: str, size: int, value: float) -> BlobReference:
    return model.create_param(name, [size], Initializer("ConstantFill", value=value))


def GetLSTMParamNames() -> dict[str, list[str]]:
    """The parts of an LSTM's weights and biases, in their order."""
    parts = ("input_gate", "forget_gate", "output_gate", "cell")
    return {"weights": [f"{part}_w" for part in parts], "biases": [f"{part}_b" for part in parts]}


class LSTMInitializer:
    """Learnt initial states, which start as zeros."""

    names: tuple[str, ...] = ("hidden", "cell")

    def __init__(self, hidden_size: int) -> None:
        self.hidden_size = hidden_size

    def create_states(self, model: ModelHelper) -> Blobs:
        return [_constant(model, f"initial_{name}_state", self.hidden_size, 0.0) for name in self.names]


class LayerCell(RNNCell):
    """The input goes through the FC `i2h`, which has `hidden_size` outputs for each gate.

    Once an example's sequence has ended it keeps its states, or with `drop_states` has zeros. `memory_optimization`
    has an LSTM compute its gates again for the gradient, and not keep them.
    """

    gate_count: ClassVar[int] = 1
    state_names: ClassVar[tuple[str, ...]] = ("hidden",)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        initializer: StateInitializer | None = None,
        **kwargs: Any,
    ) -> None:
        zeros = LSTMInitializer(hidden_size)
        zeros.names = self.state_names
        super().__init__(initializer=initializer or zeros, **kwargs)
        self.input_size, self.hidden_size, self.gates_size = input_size, hidden_size, self.gate_count * hidden_size
        self.forget_bias, self.memory_optimization = float(forget_bias), memory_optimization
        self.drop_states = drop_states

    def prepare_input(self, model: ModelHelper, input_blob: BlobName) -> Any:
        return brew.fc(model, input_blob, self.scope("i2h"), self.input_size, self.gates_size, axis=2)

    def get_state_names_override(self) -> list[str]:
        return [f"{name}_t" for name in self.state_names]

    def get_output_dim(self) -> int:
        return self.hidden_size

    def get_input_params(self) -> dict[str, str]:
        return {"weights": self.scope("i2h_w"), "biases": self.scope("i2h_b")}

    def _recurrent_fc(self, model: ModelHelper, hidden: BlobReference, extras: ExtraInputs | None, name: str) -> Any:
        size = self.hidden_size + sum(size for _, size in extras or ())
        if extras:
            hidden = brew.concat(model, [hidden, *(blob for blob, _ in extras)], "gates_concatenated_input_t", axis=2)
        return brew.fc(model, hidden, name, size, self.gates_size, axis=2)

    def _unit(
        self,
        model: ModelHelper,
        kind: str,
        inputs: Blobs,
        lengths: BlobReference | None,
        timestep: BlobReference,
        outputs: Any,
    ) -> Any:
        return getattr(model.net, kind)(
            [*inputs, *([] if lengths is None else [lengths]), timestep],
            outputs,
            forget_bias=self.forget_bias,
            drop_states=self.drop_states,
            sequence_lengths=lengths is not None,
        )


class BasicRNNCell(LayerCell):
    """hidden = activation(i2h(input) + gates_t(hidden)), where `activation` is "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        initializer: StateInitializer | None = None,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, forget_bias, memory_optimization, drop_states, initializer, **kwargs)
        if activation not in ("relu", "tanh"):
            raise RuntimeError(f"a BasicRNNCell's activation is 'relu' or 'tanh', not {activation!r}")
        self.activation = activation

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        net, (before,) = model.net, states
        gates = self._recurrent_fc(model, before, None, "gates_t")
        activate = getattr(net, self.activation.title())
        hidden = activate(net.Sum([gates, input_t], gates), "hidden_t" if seq_lengths is None else "hidden_new")
        if seq_lengths is None:
            return [hidden]
        now = net.CopyFromCPUInput(timestep, "timestep_gpu")

        def where(compare: Any, blob: BlobReference, name: str, output: str) -> Any:
            flags = compare([seq_lengths, now], f"{name}_b", broadcast=1)
            mask = net.Cast(flags, name, to=caffe2_pb2.TensorProto.FLOAT)
            return net.Mul([blob, net.StopGradient(mask, mask)], output, broadcast=1, axis=1)

        if self.drop_states:
            return [where(net.GT, hidden, "valid", "hidden_t")]
        parts = [where(net.GT, hidden, "valid", "hidden_valid"), where(net.LE, before, "invalid", "hidden_invalid")]
        return [net.Add(parts, "hidden_t")]


class LSTMCell(LayerCell):
    """LSTMUnit on i2h(input) + gates_t(hidden). Its states are the hidden state and the cell."""

    gate_count = 4
    state_names = ("hidden", "cell")
    _outputs: ClassVar[tuple[str, str]] = ("hidden_state", "cell_state")
    _normalizes: ClassVar[bool] = False

    def get_recurrent_params(self) -> dict[str, str]:
        return {"weights": self.scope("gates_t_w"), "biases": self.scope("gates_t_b")}

    def _gates(
        self, model: ModelHelper, input_t: BlobReference, hidden: BlobReference, extras: ExtraInputs | None
    ) -> Any:
        gates = self._recurrent_fc(model, hidden, extras, "gates_t")
        return model.net.Sum([gates, input_t], gates)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        gates = self._gates(model, input_t, states[0], extra_inputs)
        if self.memory_optimization:
            self.recompute_blobs = [gates]
        if self._normalizes:
            gates = brew.layer_norm(model, gates, "gates_t_norm", self.gates_size, axis=-1)[0]
        return tuple(self._unit(model, "LSTMUnit", [*states, gates], seq_lengths, timestep, self._outputs))


class LayerNormLSTMCell(LSTMCell):
    """An LSTM whose gates go through LayerNorm."""

    _outputs = ("hidden_t", "cell_t")
    _normalizes = True


class MILSTMCell(LSTMCell):
    """Multiplicative integration: for x = i2h(input), the gates are (alpha x + beta1) prev_t(hidden) + beta2 x + b."""

    _outputs = ("hidden_t_intermediate", "cell_t")

    def _gates(
        self, model: ModelHelper, input_t: BlobReference, hidden: BlobReference, extras: ExtraInputs | None
    ) -> Any:
        net, product = model.net, self._recurrent_fc(model, hidden, extras, "prev_t")
        alpha, beta1, beta2 = (_constant(model, name, self.gates_size, 1.0) for name in ("alpha", "beta1", "beta2"))
        bias = _constant(model, "b", self.gates_size, 0.0)
        factor = net.ElementwiseLinear([input_t, alpha, beta1], "alpha_by_input_t_plus_beta_h", axis=2)
        mixed = net.Mul([factor, product], "alpha_by_input_t_plus_beta_h_by_prev_t")
        linear = net.ElementwiseLinear([input_t, beta2, bias], "beta_i_by_input_t_plus_b", axis=2)
        return net.Sum([mixed, linear], "gates_t")


class LayerNormMILSTMCell(MILSTMCell):
    """A MILSTMCell whose gates go through LayerNorm."""

    _normalizes = True


class GRUCell(LayerCell):
    """GRUUnit, with an FC of the hidden state for each gate.

    The reset gate multiplies the input of the output gate's FC, or with `linear_before_reset` its result, as in cuDNN.
    """

    gate_count = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        linear_before_reset: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, forget_bias, memory_optimization, drop_states, **kwargs)
        self.linear_before_reset = linear_before_reset

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        net, (hidden,) = model.net, states

        def fc(blob: BlobReference, gate: str) -> Any:
            return brew.fc(model, blob, f"{gate}_gate_t", self.hidden_size, self.hidden_size, axis=2)

        shares = net.Split([input_t], [f"input_t_{gate}" for gate in ("reset", "update", "output")], axis=2)
        reset, update = fc(hidden, "reset"), fc(hidden, "update")
        opening = net.Sigmoid(net.Sum([reset, shares[0]], reset), "reset_gate_t_sigmoid")
        if self.linear_before_reset:
            output = net.Mul([opening, fc(hidden, "output")], "output_gate_t_mul")
        else:
            output = fc(net.Mul([opening, hidden], "modified_hidden_t_prev"), "output")
        parts = [reset, net.Sum([update, shares[1]], update), net.Sum([output, shares[2]], "output_gate_t_summed")]
        gates = brew.concat(model, parts, "gates_t", axis=2)
        return [self._unit(model, "GRUUnit", [hidden, gates], seq_lengths, timestep, "hidden_t")]
