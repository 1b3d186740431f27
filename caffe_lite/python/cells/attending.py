"""Decoder cells that attend to an encoder's outputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from caffe_lite.python import attention, brew
from caffe_lite.python.attention import AttentionType
from caffe_lite.python.cells.base import Blobs, ExtraInputs, RNNCell, resolved
from caffe_lite.python.cells.layers import LSTMCell, MILSTMCell
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName, BlobReference, scoped_names
from caffe_lite.python.scope import NameScope

_TYPES = (AttentionType.Regular, AttentionType.Recurrent, AttentionType.Dot, AttentionType.SoftCoverage)


class AttentionCell(RNNCell):
    """Attends to `encoder_outputs` [S, N, D] by the output of `decoder_cell`. An LSTM also reads the last context.

    Its states are the decoder's, then the context, and with SoftCoverage the coverage. Its output joins the decoder's
    and the context. The keys `weighted_encoder_outputs` are by default an FC of the encoder's outputs.
    `attention_memory_optimization` computes the [S, N, D] blob of each time step again for the gradient.
    """

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: BlobName,
        encoder_lengths: BlobName | None,
        decoder_cell: RNNCell,
        decoder_state_dim: int,
        attention_type: int,
        weighted_encoder_outputs: BlobName | None,
        attention_memory_optimization: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if attention_type not in _TYPES:
            raise AssertionError(f"attention_type must be one of attention.AttentionType, not {attention_type!r}")
        self.encoder_output_dim, self.encoder_outputs = encoder_output_dim, resolved(encoder_outputs)
        self.encoder_lengths = resolved(encoder_lengths)
        self.weighted_encoder_outputs = resolved(weighted_encoder_outputs)
        self.decoder_cell, self.decoder_state_dim = decoder_cell, decoder_state_dim
        self.attention_type, self.attention_memory_optimization = attention_type, attention_memory_optimization
        self.encoder_outputs_transposed: Any = None
        self.coverage_weights: Any = None
        self._context_index = len(decoder_cell.get_state_names())

    def _encoder_fc(self, model: ModelHelper, name: str) -> Any:
        size = self.encoder_output_dim
        return brew.fc(model, self.encoder_outputs, self.scope(name), size, size, axis=2)

    def prepare_encoder(self, model: ModelHelper) -> None:
        """Adds the work on the encoder's outputs, once. Call it first to keep that out of a step net of your own."""
        if self.encoder_outputs_transposed is None:
            name = self.scope("encoder_outputs_transposed")
            self.encoder_outputs_transposed = model.net.Transpose(self.encoder_outputs, name, axes=[1, 2, 0])
        if self.weighted_encoder_outputs is None and self.attention_type != AttentionType.Dot:
            self.weighted_encoder_outputs = self._encoder_fc(model, "weighted_encoder_outputs")
        if self.coverage_weights is None and self.attention_type == AttentionType.SoftCoverage:
            self.coverage_weights = self._encoder_fc(model, "coverage_weights")

    def prepare_input(self, model: ModelHelper, input_blob: BlobName) -> Any:
        self.prepare_encoder(model)
        return self.decoder_cell.prepare_input(model, input_blob)

    def build_initial_coverage(self, model: ModelHelper) -> Any:
        """Zeros [S], for the last initial state."""
        if self.attention_type != AttentionType.SoftCoverage:
            raise AssertionError("only SoftCoverage attention has a coverage")
        self.prepare_encoder(model)
        length = model.net.Shape(self.encoder_outputs, self.scope("encoder_length"), axes=[0])
        return model.net.ConstantFill(length, self.scope("initial_coverage"), value=0.0, input_as_shape=1)

    def _apply(
        self,
        model: ModelHelper,
        input_t: BlobName,
        seq_lengths: BlobName | None,
        states: Any,
        timestep: BlobName,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        """Not under the cell's name scope, since the decoder's parameters keep their own names."""
        before = scoped_names(states)
        if len(before) != len(self.get_state_names()):
            raise ValueError(f"the attention cell has {len(self.get_state_names())} states, not {len(before)}")
        own, (last_context, *coverage) = before[: self._context_index], before[self._context_index :]
        extras = [(last_context, self.encoder_output_dim), *(extra_inputs or ())]
        after = list(self.decoder_cell._apply(model, input_t, seq_lengths, own, timestep, extras))
        self.hidden_t_intermediate = self.decoder_cell._prepare_output(model, after)
        context, self.attention_weights_3d, large, *coverage = self._attend(model, last_context, coverage)
        again = [*self.decoder_cell.recompute_blobs, *(large if self.attention_memory_optimization else ())]
        self.recompute_blobs = again
        output = self.get_output_state_index()
        after[output] = model.net.Copy(after[output], self.scope("hidden_t_external"))
        return [*after, context, *coverage]

    def _attend(self, model: ModelHelper, last_context: BlobReference, coverage: Blobs) -> Any:
        encoder = model, self.encoder_output_dim, self.encoder_outputs_transposed
        keys, query = self.weighted_encoder_outputs, (self.hidden_t_intermediate, self.decoder_state_dim)
        if self.attention_type == AttentionType.Dot:
            return attention.apply_dot_attention(*encoder, *query, self.name, self.encoder_lengths)
        if self.attention_type == AttentionType.Regular:
            return attention.apply_regular_attention(*encoder, keys, *query, self.name, self.encoder_lengths)
        if self.attention_type == AttentionType.Recurrent:
            return attention.apply_recurrent_attention(
                *encoder, keys, *query, last_context, self.name, self.encoder_lengths
            )
        return attention.apply_soft_coverage_attention(
            *encoder, keys, *query, self.name, self.encoder_lengths, coverage[0], self.coverage_weights
        )

    def get_attention_weights(self) -> Any:
        """[N, S, 1], of the time step that was added last."""
        return self.attention_weights_3d

    def get_state_names(self) -> list[str]:
        names = [*self.decoder_cell.get_state_names(), self.scope("attention_weighted_encoder_context_t")]
        names[self.get_output_state_index()] = self.scope("hidden_t_external")
        if self.attention_type == AttentionType.SoftCoverage:
            names.append(self.scope("coverage_t"))
        return names

    def get_output_state_index(self) -> int:
        return self.decoder_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.decoder_state_dim + self.encoder_output_dim

    def _joined(self, model: ModelHelper, output: BlobReference, context: BlobReference) -> Any:
        with NameScope(self.name or ""):
            return brew.concat(model, [output, context], "states_and_context_combination", axis=2)

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> Any:
        return self._joined(model, self.hidden_t_intermediate, states[self._context_index])

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> Any:
        end = 2 * self._context_index
        output = self.decoder_cell._prepare_output_sequence(model, state_outputs[:end])
        return self._joined(model, output, state_outputs[end])


class LSTMWithAttentionCell(AttentionCell):
    """An AttentionCell on one LSTM, whose name is `<name>/decoder`."""

    _layer = LSTMCell

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: BlobName,
        encoder_lengths: BlobName | None,
        decoder_input_dim: int,
        decoder_state_dim: int,
        name: str,
        attention_type: int,
        weighted_encoder_outputs: BlobName | None,
        forget_bias: float,
        lstm_memory_optimization: bool,
        attention_memory_optimization: bool,
        forward_only: bool = False,
    ) -> None:
        layer = decoder_input_dim, decoder_state_dim, forget_bias, lstm_memory_optimization
        super().__init__(
            encoder_output_dim,
            encoder_outputs,
            encoder_lengths,
            self._layer(*layer, name=f"{name}/decoder"),
            decoder_state_dim,
            attention_type,
            weighted_encoder_outputs,
            attention_memory_optimization,
            name=name,
            forward_only=forward_only,
        )


class MILSTMWithAttentionCell(LSTMWithAttentionCell):
    """The same on a MILSTMCell. Here `encoder_lengths` is an optional keyword."""

    _layer = MILSTMCell

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: BlobName,
        *args: Any,
        encoder_lengths: BlobName | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(encoder_output_dim, encoder_outputs, encoder_lengths, *args, **kwargs)


def LSTMWithAttention(
    model: ModelHelper,
    decoder_inputs: BlobName,
    decoder_input_lengths: BlobName | None,
    initial_decoder_hidden_state: BlobName,
    initial_decoder_cell_state: BlobName,
    initial_attention_weighted_encoder_context: BlobName,
    encoder_output_dim: int,
    encoder_outputs: BlobName,
    encoder_lengths: BlobName | None,
    decoder_input_dim: int,
    decoder_state_dim: int,
    scope: str,
    attention_type: int = AttentionType.Regular,
    outputs_with_grads: Iterable[int] = (0, 4),
    weighted_encoder_outputs: BlobName | None = None,
    lstm_memory_optimization: bool = False,
    attention_memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
) -> Blobs:
    """Runs an LSTMWithAttentionCell over `decoder_inputs` [T, N, ...].

    Gives all time steps and the last one of the hidden state, the cell, the context, and any coverage.
    """
    encoder = encoder_output_dim, encoder_outputs, encoder_lengths
    cell = LSTMWithAttentionCell(
        *encoder,
        decoder_input_dim,
        decoder_state_dim,
        scope,
        attention_type,
        weighted_encoder_outputs,
        forget_bias,
        lstm_memory_optimization,
        attention_memory_optimization,
        forward_only,
    )
    initials = [initial_decoder_hidden_state, initial_decoder_cell_state, initial_attention_weighted_encoder_context]
    if attention_type == AttentionType.SoftCoverage:
        initials.append(cell.build_initial_coverage(model))
    return cell.apply_over_sequence(model, decoder_inputs, decoder_input_lengths, initials, outputs_with_grads)[1]
