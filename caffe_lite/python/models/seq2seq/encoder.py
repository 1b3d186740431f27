"""Embeddings, and the LSTM layers that read a source sentence."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, core, rnn_cell
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName


class Encoded(NamedTuple):
    outputs: Any  # the last layer's, [S, N, D]
    weighted_outputs: None  # an encoder of one's own may give attention its keys here
    final_hidden_states: list[Any]  # each layer's, [1, N, D]
    final_cell_states: list[Any]
    units_per_layer: list[int]


def within(scope: str | None, name: str) -> str:
    return f"{scope}/{name}" if scope else name


def get_layer_scope(scope: str | None, layer_type: str, i: int) -> str:
    return within(scope, f"{layer_type}/layer{i}")


def build_embeddings(
    model: ModelHelper, vocab_size: int, embedding_size: int, name: str, freeze_embeddings: bool
) -> Any:
    table = model.param_init_net.GaussianFill([], name, shape=[vocab_size, embedding_size], std=0.1)
    if not freeze_embeddings:
        model.AddParameter(table)
    return table


def look_up(model: ModelHelper, table: BlobName, tokens: BlobName, name: str, num_gpus: int) -> Any:
    """With GPUs the table stays on the CPU."""
    if not num_gpus:
        return model.net.Gather([table, tokens], name)
    rows = model.net.Gather([table, tokens], f"{name}_cpu", device_option=core.DeviceOption(caffe2_pb2.CPU))
    return model.net.CopyCPUToGPU(rows, name)


def lstm_cell(
    input_size: int, num_units: int, keep: float | None, forward_only: bool, name: str | None, dropout_name: str
) -> rnn_cell.RNNCell:
    """`keep` is the share of its outputs that dropout keeps in training."""
    cell = rnn_cell.LSTMCell(input_size, num_units, 0.0, False, name=name, forward_only=forward_only)
    if keep is None:
        return cell
    return rnn_cell.DropoutCell(cell, 1 - keep, name=dropout_name, forward_only=forward_only, is_test=False)


def rnn_unidirectional_layer(
    model: ModelHelper,
    inputs: BlobName,
    input_lengths: BlobName,
    input_size: int,
    num_units: int,
    dropout_keep_prob: float | None,
    forward_only: bool,
    return_sequence_output: bool,
    return_final_state: bool,
    scope: str | None = None,
) -> tuple[Any, Any, Any]:
    """An LSTM that starts from zeros. Gives its outputs, and its last hidden state and cell."""
    names = (within(scope, f"initial_{state}_state") for state in ("hidden", "cell"))
    zeros = [model.param_init_net.ConstantFill([], name, shape=[num_units], value=0.0) for name in names]
    cell = lstm_cell(
        input_size, num_units, dropout_keep_prob, forward_only, within(scope, "lstm"), within(scope, "dropout")
    )
    used = [0] * return_sequence_output + [1, 3] * return_final_state
    outputs, states = cell.apply_over_sequence(model, inputs, input_lengths, zeros, used)
    return outputs, states[1], states[3]


def rnn_bidirectional_layer(
    model: ModelHelper,
    inputs: BlobName,
    input_lengths: BlobName,
    input_size: int,
    num_units: int,
    dropout_keep_prob: float | None,
    forward_only: bool,
    return_sequence_output: bool,
    return_final_state: bool,
    scope: str | None = None,
) -> tuple[Any, Any, Any]:
    """Two such layers side by side, the second of which reads backwards. What is not asked for is None."""
    settings = input_size, num_units, dropout_keep_prob, forward_only, return_sequence_output, return_final_state
    ahead = rnn_unidirectional_layer(model, inputs, input_lengths, *settings, within(scope, "fw"))
    turned = model.net.ReversePackedSegs([inputs, input_lengths], within(scope, "reversed_inputs"))
    back = rnn_unidirectional_layer(model, turned, input_lengths, *settings, within(scope, "bw"))
    outputs = hidden = cell = None
    if return_sequence_output:
        in_order = model.net.ReversePackedSegs([back[0], input_lengths], within(scope, "outputs_bw"))
        outputs = brew.concat(model, [ahead[0], in_order], within(scope, "outputs"), axis=2)
    if return_final_state:
        hidden = brew.concat(model, [ahead[1], back[1]], within(scope, "final_hidden_state"), axis=2)
        cell = brew.concat(model, [ahead[2], back[2]], within(scope, "final_cell_state"), axis=2)
    return outputs, hidden, cell


def build_embedding_encoder(
    model: ModelHelper,
    encoder_params: Mapping[str, Any],
    num_decoder_layers: int,
    inputs: BlobName,
    input_lengths: BlobName,
    vocab_size: int,
    embeddings: BlobName,
    embedding_size: int,
    use_attention: bool,
    num_gpus: int = 0,
    forward_only: bool = False,
    scope: str | None = None,
) -> Encoded:
    """A layer for each of `encoder_params["encoder_layer_configs"]`, on the tokens `inputs` [S, N].

    With `use_bidirectional_encoder` among those settings, the first layer reads both ways.
    """
    configs = encoder_params["encoder_layer_configs"]
    with core.NameScope(scope or ""):
        outputs = look_up(model, embeddings, inputs, "embedded_encoder_inputs", num_gpus)
    widths, hiddens, cells = [embedding_size], [], []
    for at, config in enumerate(configs):
        both_ways = at == 0 and encoder_params.get("use_bidirectional_encoder", False)
        outputs, hidden, cell = (rnn_bidirectional_layer if both_ways else rnn_unidirectional_layer)(
            model,
            outputs,
            input_lengths,
            widths[-1],
            config["num_units"],
            config.get("dropout_keep_prob"),
            forward_only,
            return_sequence_output=use_attention or at + 1 < len(configs),
            return_final_state=len(configs) - at <= num_decoder_layers,
            scope=get_layer_scope(scope, "encoder", at),
        )
        widths.append(config["num_units"] * (2 if both_ways else 1))
        hiddens.append(hidden)
        cells.append(cell)
    return Encoded(outputs, None, hiddens, cells, widths[1:])
