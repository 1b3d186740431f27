"""The LSTM layers that write a translation, and the projection of their outputs onto words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from caffe_lite.python import brew, core, rnn_cell
from caffe_lite.python.attention import AttentionType
from caffe_lite.python.cells.base import Blobs
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.models.seq2seq.encoder import Encoded, get_layer_scope, look_up, lstm_cell, within
from caffe_lite.python.references import BlobName, BlobReference

Configs = Sequence[Mapping[str, Any]]

_ATTENTION = {"regular": AttentionType.Regular, "recurrent": AttentionType.Recurrent, "dot": AttentionType.Dot}


class LSTMWithAttentionDecoder:
    """A stack of `decoder_cells`, whose `attention_type` is "none", "regular", "recurrent" or "dot"."""

    def __init__(
        self,
        encoder_outputs: Any,
        encoder_output_dim: int,
        encoder_lengths: BlobName | None,
        vocab_size: int,
        attention_type: str,
        embedding_size: int,
        decoder_num_units: int,
        decoder_cells: Sequence[rnn_cell.RNNCell],
        residual_output_layers: Iterable[int] | None = None,
        name: str | None = None,
        weighted_encoder_outputs: BlobName | None = None,
    ) -> None:
        if attention_type not in ("none", *_ATTENTION):
            raise AssertionError(f"the attention is 'none', 'regular', 'recurrent' or 'dot', not {attention_type!r}")
        self.name, self.num_layers, self.use_attention = name, len(decoder_cells), attention_type != "none"
        stack = rnn_cell.MultiRNNCell(decoder_cells, residual_output_layers, name=self.scope("decoder"))
        self.cell: Any = stack
        self.output_indices = list(stack.output_indices)
        if self.use_attention:
            self.output_indices.append(len(stack.state_names))
            self.cell = rnn_cell.AttentionCell(
                encoder_output_dim,
                encoder_outputs,
                encoder_lengths,
                stack,
                decoder_num_units,
                _ATTENTION[attention_type],
                weighted_encoder_outputs,
                attention_memory_optimization=True,
                name=self.scope("attention_decoder"),
            )
        self.cell.forward_only = all(cell.forward_only for cell in decoder_cells)
        self.decoder_output_dim = decoder_num_units + encoder_output_dim * self.use_attention

    def scope(self, name: str) -> str:
        return within(self.name, name)

    def get_state_names(self) -> list[str]:
        return list(self.cell.get_state_names())

    def get_outputs_with_grads(self) -> list[int]:
        return [2 * index for index in self.output_indices]

    def get_output_dim(self) -> int:
        return self.decoder_output_dim

    def get_attention_weights(self) -> Any:
        if not self.use_attention:
            raise AssertionError("the decoder has no attention")
        return self.cell.get_attention_weights()

    def apply(
        self, model: ModelHelper, input_t: BlobName, seq_lengths: BlobName | None, states: Blobs, timestep: BlobName
    ) -> Any:
        return self.cell.apply(model, input_t, seq_lengths, states, timestep)

    def apply_over_sequence(
        self, model: ModelHelper, inputs: BlobName, seq_lengths: BlobName | None, initial_states: Blobs
    ) -> Any:
        return self.cell.apply_over_sequence(model, inputs, seq_lengths, initial_states, self.get_outputs_with_grads())


def _learnt(model: ModelHelper, fill: str, name: str, *shape: int) -> BlobReference:
    param: BlobReference = getattr(model.param_init_net, fill)([], name, shape=shape)
    model.AddParameter(param)
    return param


def build_initial_rnn_decoder_states(
    model: ModelHelper,
    encoder_units_per_layer: Sequence[int],
    decoder_units_per_layer: Sequence[int],
    final_encoder_hidden_states: Sequence[Any] | None,
    final_encoder_cell_states: Sequence[Any] | None,
    use_attention: bool,
) -> list[BlobReference]:
    """The decoder's layers start where the encoder's last ones ended, through an FC if their sizes differ.

    Any further layers, and the context, start from learnt states.
    """
    unused = max(0, len(encoder_units_per_layer) - len(decoder_units_per_layer))
    finals = {"hidden": final_encoder_hidden_states or (), "cell": final_encoder_cell_states or ()}
    states = []
    for layer, units in enumerate(decoder_units_per_layer):
        for kind, found in finals.items():
            name, source = f"decoder_initial_{kind}_state_{layer}", unused + layer
            state = found[source] if source < len(found) else None
            if state is None:
                state = _learnt(model, "ConstantFill", name, units)
            elif encoder_units_per_layer[source] != units:
                state = brew.fc(model, state, name, encoder_units_per_layer[source], units, axis=2)
            states.append(state)
    if use_attention:
        name = "initial_attention_weighted_encoder_context"
        states.append(_learnt(model, "ConstantFill", name, encoder_units_per_layer[-1]))
    return states


def decoder_for(
    model: ModelHelper,
    encoded: Encoded,
    encoder_lengths: BlobName | None,
    configs: Configs,
    vocab_size: int,
    embedding_size: int,
    attention_type: str,
    forward_only: bool,
    scope: str | None,
) -> tuple[LSTMWithAttentionDecoder, list[BlobReference]]:
    """The decoder that training and translation share, and its initial states, under the current name scope."""
    widths, cells = [config["num_units"] for config in configs], []
    for at, (config, below) in enumerate(zip(configs, [embedding_size, *widths])):
        dropout_name = get_layer_scope(scope, "decoder_dropout", at)
        cells.append(lstm_cell(below, widths[at], config.get("dropout_keep_prob"), forward_only, None, dropout_name))
    decoder = LSTMWithAttentionDecoder(
        encoded.outputs,
        encoded.units_per_layer[-1],
        encoder_lengths,
        vocab_size,
        attention_type,
        embedding_size,
        widths[-1],
        cells,
        name=scope,
        weighted_encoder_outputs=encoded.weighted_outputs,
    )
    finals = encoded.final_hidden_states, encoded.final_cell_states
    states = build_initial_rnn_decoder_states(model, encoded.units_per_layer, widths, *finals, decoder.use_attention)
    return decoder, states


def as_rows(model: ModelHelper, outputs: BlobName, width: int) -> Any:
    names = ["decoder_outputs_flattened", "decoder_outputs_old_shape"]
    return model.net.Reshape(outputs, names, shape=[-1, width])[0]


def build_embedding_decoder(
    model: ModelHelper,
    decoder_layer_configs: Configs,
    inputs: BlobName,
    input_lengths: BlobName,
    encoder_lengths: BlobName,
    encoder_outputs: Any,
    weighted_encoder_outputs: Any,
    final_encoder_hidden_states: list[Any],
    final_encoder_cell_states: list[Any],
    encoder_units_per_layer: list[int],
    vocab_size: int,
    embeddings: BlobName,
    embedding_size: int,
    attention_type: str,
    forward_only: bool,
    num_gpus: int = 0,
    scope: str | None = None,
) -> tuple[Any, int]:
    """Runs the decoder on the tokens `inputs` [T, N]. Gives its outputs [T * N, width], and that width."""
    with core.NameScope(scope or ""):
        embedded = look_up(model, embeddings, inputs, "embedded_decoder_inputs", num_gpus)
    finals = final_encoder_hidden_states, final_encoder_cell_states
    encoded = Encoded(encoder_outputs, weighted_encoder_outputs, *finals, encoder_units_per_layer)
    settings = decoder_layer_configs, vocab_size, embedding_size, attention_type, forward_only, scope
    decoder, states = decoder_for(model, encoded, encoder_lengths, *settings)
    outputs, _ = decoder.apply_over_sequence(model, embedded, input_lengths, states)
    return as_rows(model, outputs, decoder.get_output_dim()), decoder.get_output_dim()


def output_projection(
    model: ModelHelper,
    decoder_outputs: BlobName,
    decoder_output_size: int,
    target_vocab_size: int,
    decoder_softmax_size: int | None,
) -> Any:
    """Each word's logit, through a layer of `decoder_softmax_size` units if that is given."""
    rows, width = decoder_outputs, decoder_output_size
    if decoder_softmax_size is not None:
        rows, width = brew.fc(model, rows, "decoder_outputs_scaled", width, decoder_softmax_size), decoder_softmax_size
    weight = _learnt(model, "XavierFill", "output_projection_w", target_vocab_size, width)
    bias = _learnt(model, "XavierFill", "output_projection_b", target_vocab_size)
    return model.net.FC([rows, weight, bias], "output_logits")
