"""Beam search as one RecurrentNetwork, around the step of any decoder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.models.seq2seq.corpus import GO_ID
from caffe_lite.python.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper
from caffe_lite.python.nets import dataflow
from caffe_lite.python.references import BlobName, BlobReference, scoped_names

_FLOAT, _INT32 = caffe2_pb2.TensorProto.FLOAT, caffe2_pb2.TensorProto.INT32


class LinkConfig(NamedTuple):
    """At time step t, `blob` is `window` rows of a state, from row t + `offset`."""

    blob: Any
    offset: int
    window: int


class StateConfig(NamedTuple):
    """A decoder's state: its first value, and the links by which a step reads it and writes it."""

    initial_value: Any
    state_prev_link: LinkConfig
    state_link: LinkConfig


def plain_state(initial: BlobName, before: BlobName, after: BlobName) -> StateConfig:
    """One whose step reads only its last value."""
    return StateConfig(initial, LinkConfig(before, 0, 1), LinkConfig(after, 1, 1))


class BeamSearchForwardOnly:
    """Add a decoder's step to `get_step_model()`, with the hypotheses as its batch, and then call `apply`.

    `post_eos_penalty` is added to the score of each token that follows the end of a sentence.
    """

    LinkConfig, StateConfig = LinkConfig, StateConfig

    def __init__(
        self,
        beam_size: int,
        model: ModelHelper,
        eos_token_id: int,
        go_token_id: int = GO_ID,
        post_eos_penalty: float | None = None,
    ) -> None:
        if beam_size < 1:
            raise ValueError(f"beam_size must be positive, not {beam_size}")
        self.beam_size, self.model, self.post_eos_penalty = beam_size, model, post_eos_penalty
        self.go_token_id, self.eos_token_id = go_token_id, eos_token_id
        self.step_model = Seq2SeqModelHelper(name="step_model", param_model=model)
        self._step = self.step_model.net
        self.timestep, self.scores_t_prev, self.tokens_t_prev, self.hypo_t_prev, self.attention_t_prev = (
            self._step.AddExternalInputs(
                "timestep", "scores_t_prev", "tokens_t_prev", "hypo_t_prev", "attention_t_prev"
            )
        )
        self._previous_tokens = self._reshaped(self._step.Cast(self.tokens_t_prev, to=_INT32), 1, beam_size)

    def get_step_model(self) -> Seq2SeqModelHelper:
        return self.step_model

    def get_previous_tokens(self) -> Any:
        """Each hypothesis's last token, as int32 [1, beam]."""
        return self._previous_tokens

    def get_timestep(self) -> Any:
        return self.timestep

    def _reshaped(self, blob: BlobName, *shape: int) -> Any:
        return self._step.Reshape(blob, 2, shape=shape)[0]

    def _constant(self, values: Any, dtype: type = np.float32) -> Any:
        return self.model.param_init_net.Const(values, dtype=dtype)

    def _standing(self) -> Any:
        """The hypotheses' scores so far, [beam, 1]. At first they are all the same one, so only the first counts."""
        step, beam = self._step, self.beam_size
        phase = step.Cast(step.GT([self.timestep, self._constant([0], np.int32)]), to=_INT32)
        bars = self._constant([[0] + [-np.inf] * (beam - 1), [0] * beam])
        terms = [self._reshaped(self.scores_t_prev, 1, beam), step.Gather([bars, phase])]
        if self.post_eos_penalty is not None:
            ended = step.EQ([self._previous_tokens, self._constant([self.eos_token_id], np.int32)])
            penalty = step.Gather([self._constant([[0] * beam, [self.post_eos_penalty] * beam]), phase])
            terms.append(step.Where([ended, penalty, self._constant([[0] * beam])]))
        return self._reshaped(step.Sum(terms), beam, 1)

    def _choose(self, log_probs: BlobName, rewards: BlobName | None, shortlist: BlobName | None) -> tuple[Any, ...]:
        """The scores, tokens and parents of the best continuations, each [1, beam]."""
        step, beam = self._step, self.beam_size
        gains, tokens = step.TopK(log_probs, 2, k=beam)
        if shortlist is not None:
            tokens = step.Gather([shortlist, tokens])
        totals = step.Add([gains, self._standing()])
        if rewards is not None:
            totals = step.Add([totals, step.Gather([rewards, tokens])])
        scores, places = step.TopK(self._reshaped(totals, 1, beam * beam), 2, k=beam)
        parents = step.Div([places, self._constant([beam], np.int64)])
        return scores, step.Gather([step.FlattenToVec(tokens), places]), parents

    def apply(
        self,
        inputs: BlobName,
        length: BlobName,
        log_probs: BlobName,
        attentions: BlobName,
        state_configs: Sequence[Any],
        data_dependencies: Sequence[BlobName],
        word_rewards: BlobName | None = None,
        possible_translation_tokens: BlobName | None = None,
        go_token_id: BlobName | None = None,
    ) -> tuple[BlobReference, ...]:
        """Adds the search over `length` (int64 [1]) steps, for the source tokens `inputs`, to the model.

        The step's `log_probs` are [beam, words], and its `attentions` [beam, source tokens]. Each hypothesis offers its
        `beam` likeliest words, whose `word_rewards` then count too. `possible_translation_tokens` gives the token for
        each column of `log_probs`, and `go_token_id` is a float blob [1] that replaces the first token.

        Gives the tokens, parents and scores, each [length + 1, beam, 1], and the attention [length + 1, beam, source
        tokens]. A parent is a place in the row before.
        """
        net, step = self.model.net, self._step
        scores, tokens, parents = self._choose(log_probs, word_rewards, possible_translation_tokens)

        def inherited(blob: BlobName) -> Any:
            return step.Gather([self._reshaped(blob, self.beam_size, -1), parents])

        zero = self._constant([0])
        first_token = self._constant([self.go_token_id]) if go_token_id is None else go_token_id
        no_attention = net.ConstantFill(net.FlattenToVec(inputs), value=0.0, dtype=_FLOAT)
        states = [
            plain_state(first_token, self.tokens_t_prev, step.Cast(tokens, to=_FLOAT)),
            plain_state(zero, self.hypo_t_prev, step.Cast(parents, to=_FLOAT)),
            plain_state(zero, self.scores_t_prev, scores),
            plain_state(no_attention, self.attention_t_prev, inherited(attentions)),
        ]
        for initial, read, (blob, offset, window) in state_configs:
            states.append(StateConfig(initial, read, LinkConfig(inherited(blob), offset, window)))
        names = ["tokens_t_all", "hypo_t_all", "output_score_beam_list", "output_attention_weights_beam_list"]
        all_tokens, all_parents, *others = self._add_loop(length, states, data_dependencies, scoped_names(names, net))
        return (
            net.Cast(all_tokens, "output_token_beam_list", to=_INT32),
            net.Cast(all_parents, "output_prev_index_beam_list", to=_INT32),
            *others,
        )

    def _add_loop(
        self, length: BlobName, states: Sequence[Any], others: Sequence[BlobName], outputs: list[BlobReference]
    ) -> list[BlobReference]:
        """The outputs are the first states, whole."""
        net = self.model.net
        names = [f"{state.state_prev_link.blob}_states" for state in states]
        links = [link for state in states for link in (state.state_prev_link, state.state_link)]
        linked = [str(link.blob) for link in links]
        shared = [name for name in dataflow.free_ends(self._step.Proto())[0] if name not in (*linked, self.timestep)]
        clock = net.ConstantFill(length, input_as_shape=1, extra_shape=[self.beam_size, 1], value=0.0, dtype=_FLOAT)
        net.RecurrentNetwork(
            [clock, *(state.initial_value for state in states), *map(BlobReference, shared), *others],
            [*outputs, "step_workspaces"],
            step_net=self._step.Proto(),
            timestep=str(self.timestep),
            recurrent_states=names,
            initial_recurrent_state_ids=list(range(1, len(states) + 1)),
            link_internal=linked,
            link_external=[name for name in names for _ in range(2)],
            link_offset=[link.offset for link in links],
            link_window=[link.window for link in links],
            alias_src=names[: len(outputs)],
            alias_dst=list(map(str, outputs)),
            alias_offset=[0] * len(outputs),
        )
        return outputs
