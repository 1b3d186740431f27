"""One time step of attention over an encoder's outputs. `rnn_cell.AttentionCell` runs it inside a decoder.

For S source positions, N examples and D = `encoder_output_dim`, `encoder_outputs_transposed` is [N, D, S],
`weighted_encoder_outputs` [S, N, D], and the decoder's state [1, N, `decoder_hidden_state_dim`]. Each function gives
the context [1, N, D], the weights [N, S, 1], and the blobs that are worth computing again for the gradient.
Positions from `encoder_lengths` on get no weight. Parameters are named `<scope>/...`.
"""

from __future__ import annotations

from typing import Any

from caffe_lite.python import brew
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName, BlobReference

Attended = tuple[BlobReference, BlobReference, list[BlobReference]]


class AttentionType:
    """How a source position is scored."""

    Regular = 0  # v . tanh(its key + W state), after Bahdanau and others (2014)
    Recurrent = 1  # the same, with the last context in the sum
    Dot = 2  # the dot product of the encoder's output and the state, after Luong and others (2015)
    SoftCoverage = 3  # as Regular, with the weight that the position has had so far in the sum


def s(scope: object, name: object) -> str:
    """A blob's name within an attention's scope."""
    return f"{scope}/{name}"


class _Attention:
    def __init__(
        self, model: ModelHelper, scope: object, width: int, values: BlobName, lengths: BlobName | None
    ) -> None:
        self.model, self.net, self.scope = model, model.net, scope
        self.width, self.values, self.lengths = width, values, lengths

    def named(self, name: str) -> str:
        return s(self.scope, name)

    def reshaped(self, blob: BlobName, name: str, shape: list[int]) -> Any:
        return self.net.Reshape(blob, [self.named(name), self.named(f"{name}_old_shape")], shape=shape)[0]

    def query(self, state: BlobName, size: int, name: str = "weighted_decoder_hidden_state") -> Any:
        return brew.fc(self.model, state, self.named(name), size, self.width, axis=2)

    def additive(self, *terms: BlobName) -> Attended:
        """Scores each position by the sum of the terms, which broadcast to [S, N, D]."""
        total, name = terms[0], self.named("decoder_hidden_encoder_outputs_sum")
        for count, term in enumerate(terms[1:], 2):
            total = self.net.Add([total, term], name if count == len(terms) else f"{name}_tmp")
        hidden = self.net.Tanh(total, total)
        logits = brew.fc(self.model, hidden, self.named("attention_logits"), self.width, 1, axis=2, freeze_bias=True)
        by_example = self.net.Transpose(logits, self.named("attention_logits_transposed"), axes=[1, 0, 2])
        return *self.average(by_example), [hidden]

    def average(self, logits: BlobName) -> tuple[BlobReference, BlobReference]:
        """The context and the weights, from scores [N, S, 1]."""
        if self.lengths is not None:
            masked = self.named("masked_attention_logits")
            logits = self.net.SequenceMask([logits, self.lengths], masked, mode="sequence")
        weights = self.net.Softmax(logits, self.named("attention_weights_3d"), axis=1)
        columns = self.net.BatchMatMul([self.values, weights], self.named("context_columns"))
        return self.reshaped(columns, "attention_weighted_encoder_context", [1, -1, self.width]), weights


def apply_regular_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: BlobName,
    weighted_encoder_outputs: BlobName,
    decoder_hidden_state_t: BlobName,
    decoder_hidden_state_dim: int,
    scope: object,
    encoder_lengths: BlobName | None = None,
) -> Attended:
    step = _Attention(model, scope, encoder_output_dim, encoder_outputs_transposed, encoder_lengths)
    return step.additive(weighted_encoder_outputs, step.query(decoder_hidden_state_t, decoder_hidden_state_dim))


def apply_recurrent_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: BlobName,
    weighted_encoder_outputs: BlobName,
    decoder_hidden_state_t: BlobName,
    decoder_hidden_state_dim: int,
    attention_weighted_encoder_context_t_prev: BlobName,
    scope: object,
    encoder_lengths: BlobName | None = None,
) -> Attended:
    step = _Attention(model, scope, encoder_output_dim, encoder_outputs_transposed, encoder_lengths)
    last = step.query(attention_weighted_encoder_context_t_prev, encoder_output_dim, "weighted_prev_attention_context")
    return step.additive(last, step.query(decoder_hidden_state_t, decoder_hidden_state_dim), weighted_encoder_outputs)


def apply_dot_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: BlobName,
    decoder_hidden_state_t: BlobName,
    decoder_hidden_state_dim: int,
    scope: object,
    encoder_lengths: BlobName | None = None,
) -> Attended:
    """The state goes through an FC only if its size is not the encoder's."""
    step = _Attention(model, scope, encoder_output_dim, encoder_outputs_transposed, encoder_lengths)
    query = decoder_hidden_state_t
    if decoder_hidden_state_dim != encoder_output_dim:
        query = step.query(query, decoder_hidden_state_dim)
    columns = step.reshaped(query, "query_columns", [-1, encoder_output_dim, 1])
    logits = model.net.BatchMatMul([encoder_outputs_transposed, columns], step.named("attention_logits"), trans_a=1)
    return *step.average(logits), []


def apply_soft_coverage_attention(
    model: ModelHelper,
    encoder_output_dim: int,
    encoder_outputs_transposed: BlobName,
    weighted_encoder_outputs: BlobName,
    decoder_hidden_state_t: BlobName,
    decoder_hidden_state_dim: int,
    scope: object,
    encoder_lengths: BlobName | None,
    coverage_t_prev: BlobName,
    coverage_weights: BlobName,
) -> tuple[BlobReference, BlobReference, list[BlobReference], BlobReference]:
    """The coverage [1, N, S] sums the weights so far, and multiplies `coverage_weights` [S, N, D]. It comes last."""
    step, net = _Attention(model, scope, encoder_output_dim, encoder_outputs_transposed, encoder_lengths), model.net
    query = step.query(decoder_hidden_state_t, decoder_hidden_state_dim)
    keyed = net.Add([weighted_encoder_outputs, query], step.named("keys_and_query"))
    covered = net.Transpose(coverage_t_prev, step.named("coverage_t_prev_transposed"), axes=[2, 1, 0])
    scaled = net.Mul([coverage_weights, covered], step.named("scaled_coverage_weights"))
    context, weights, recomputed = step.additive(keyed, scaled)
    added = net.Transpose(weights, step.named("attention_weights_row"), axes=[2, 0, 1])
    return context, weights, recomputed, net.Add([coverage_t_prev, added], step.named("coverage_t"))
