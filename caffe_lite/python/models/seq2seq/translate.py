"""Translates the sentences on standard input, one a line, by beam search."""

from __future__ import annotations

import argparse
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, workspace
from caffe_lite.python.models.seq2seq import options, seq2seq_util
from caffe_lite.python.models.seq2seq.beam_search import BeamSearchForwardOnly, StateConfig, plain_state
from caffe_lite.python.models.seq2seq.corpus import EOS_ID, GO_ID, PAD_ID, UNK_ID
from caffe_lite.python.models.seq2seq.decoder import as_rows, decoder_for
from caffe_lite.python.models.seq2seq.encoder import Encoded, within
from caffe_lite.python.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper
from caffe_lite.python.references import BlobReference
from caffe_lite.python.workspaces.handles import Workspace


class Seq2SeqModelCaffe2EnsembleDecoderBase(ABC):
    """Loads each of `models` into the parameters of `model` that are under its name in `decoder_scope_names`."""

    model: Seq2SeqModelHelper
    models: Sequence[Mapping[str, Any]]
    decoder_scope_names: Sequence[str]

    @abstractmethod
    def get_model_file(self, model: Mapping[str, Any]) -> Any: ...

    @abstractmethod
    def get_db_type(self) -> str: ...

    def build_word_rewards(self, vocab_size: int, word_reward: float, unk_reward: float) -> NDArray[Any]:
        rewards = np.full(vocab_size, word_reward, np.float32)
        rewards[[PAD_ID, GO_ID, EOS_ID]] = 0
        rewards[UNK_ID] += unk_reward
        return rewards

    def load_models(self) -> None:
        """A checkpoint that lacks a parameter, or has it in another shape, is an error."""
        for member, scope in zip(self.models, self.decoder_scope_names):
            path, stored = os.fspath(self.get_model_file(member)), Workspace()
            database: dict[str, Any] = {"db": path, "db_type": self.get_db_type(), "absolute_path": True}
            stored.run(core.CreateOperator("Load", [], [], load_all=1, strip_prefix="gpu_0/", **database))
            values = {}
            for param in self.model.GetAllParams(scope):
                name, shape = str(param).removeprefix(f"{scope}/"), workspace.FetchBlob(param).shape
                if name not in stored.blobs:
                    raise ValueError(f"{path} has no parameter {name!r}; describe the model as it was trained")
                values[param] = stored.blobs[name].fetch()
                if values[param].shape != shape:
                    raise ValueError(f"{name!r} is {values[param].shape} in {path}, but {shape} in this model")
            for param, value in values.items():
                workspace.FeedBlob(param, value)


class Seq2SeqModelCaffe2EnsembleDecoder(Seq2SeqModelCaffe2EnsembleDecoderBase):
    """Searches by the mean log-probabilities of `translate_params["ensemble_models"]`. Call `load_models` first.

    Each of those has a `source_vocab`, a `target_vocab`, `model_params` and a `model_file`. The `decoding_params` are
    `beam_size`, `word_reward` and `unk_reward`.
    """

    def __init__(self, translate_params: Mapping[str, Any]) -> None:
        self.models, settings = translate_params["ensemble_models"], translate_params["decoding_params"]
        vocabs = [(member["source_vocab"], member["target_vocab"]) for member in self.models]
        if not vocabs or any(pair != vocabs[0] for pair in vocabs):
            raise AssertionError("an ensemble needs at least one model, and all must have the same vocabularies")
        self.source_vocab_size, self.target_vocab_size = map(len, vocabs[0])
        self.beam_size = settings["beam_size"]
        if self.beam_size > self.target_vocab_size:
            raise ValueError(f"a beam of {self.beam_size} is wider than the {self.target_vocab_size} target words")
        self.decoder_scope_names = [f"model{at}" for at in range(len(self.models))]
        self.model = Seq2SeqModelHelper()
        inputs = ["encoder_inputs", "encoder_lengths", "max_output_seq_len"]
        self.encoder_inputs, self.encoder_lengths, self.max_output_seq_len = self.model.net.AddExternalInputs(*inputs)

        search = BeamSearchForwardOnly(self.beam_size, self.model, EOS_ID)
        members = zip(self.models, self.decoder_scope_names)
        states, *terms = zip(*(self._add_member(search, member["model_params"], scope) for member, scope in members))
        step = search.get_step_model().net
        log_probs, attention = (step.Mean(blobs) if len(blobs) > 1 else blobs[0] for blobs in terms)
        rewards = self.build_word_rewards(self.target_vocab_size, settings["word_reward"], settings["unk_reward"])
        (
            self.output_token_beam_list,
            self.output_prev_index_beam_list,
            self.output_score_beam_list,
            self.output_attention_weights_beam_list,
        ) = search.apply(
            self.encoder_inputs,
            self.max_output_seq_len,
            log_probs,
            attention,
            [state for own in states for state in own],
            data_dependencies=[],
            word_rewards=self.model.param_init_net.Const(rewards, "word_rewards"),
        )
        workspace.RunNetOnce(self.model.param_init_net)
        workspace.CreateNet(self.model.net, input_blobs=inputs)

    def get_model_file(self, model: Mapping[str, Any]) -> Any:
        return model["model_file"]

    def get_db_type(self) -> str:
        return "minidb"

    def scope(self, scope_name: str | None, blob_name: str) -> str:
        return within(scope_name, blob_name)

    def _encode(self, params: Mapping[str, Any]) -> Encoded:
        """The source sentence, once for each hypothesis."""
        words = self.source_vocab_size, params["encoder_embedding_size"]
        table = seq2seq_util.build_embeddings(self.model, *words, "encoder_embeddings", freeze_embeddings=False)
        attends = params["attention"] != "none"
        encoded = seq2seq_util.build_embedding_encoder(
            self.model,
            params["encoder_type"],
            len(params["decoder_layer_configs"]),
            self.encoder_inputs,
            self.encoder_lengths,
            words[0],
            table,
            words[1],
            attends,
            forward_only=True,
        )

        def tiled(blob: BlobReference | None) -> Any:
            return None if blob is None else self.model.net.Tile(blob, tiles=self.beam_size, axis=1)

        return encoded._replace(
            outputs=tiled(encoded.outputs) if attends else None,
            final_hidden_states=list(map(tiled, encoded.final_hidden_states)),
            final_cell_states=list(map(tiled, encoded.final_cell_states)),
        )

    def _add_member(
        self, search: BeamSearchForwardOnly, params: Mapping[str, Any], scope: str
    ) -> tuple[list[StateConfig], Any, Any]:
        """One model's states, its log-probabilities [beam, words] and its attention [beam, source tokens, 1]."""
        model, step, net = self.model, search.get_step_model(), self.model.net
        words = self.target_vocab_size, params["decoder_embedding_size"]
        with core.NameScope(scope):
            settings = params["decoder_layer_configs"], *words, params["attention"]
            decoder, initials = decoder_for(model, self._encode(params), None, *settings, True, None)
            if decoder.use_attention:
                decoder.cell.prepare_encoder(model)
            table = seq2seq_util.build_embeddings(model, *words, "decoder_embeddings", freeze_embeddings=False)
            embedded = step.net.Gather([table, search.get_previous_tokens()])
            before = step.net.AddScopedExternalInputs(*(f"{name}_prev" for name in decoder.get_state_names()))
            output, after = decoder.apply(step, embedded, None, before, search.get_timestep())
            rows = as_rows(step, output, decoder.get_output_dim()), decoder.get_output_dim()
            logits = seq2seq_util.output_projection(step, *rows, self.target_vocab_size, params["decoder_softmax_size"])
            log_probs = step.net.Log(step.net.Softmax(logits))
            if decoder.use_attention:
                attention = decoder.get_attention_weights()
            else:
                zeros = net.ConstantFill(self.encoder_inputs, value=0.0, dtype=caffe2_pb2.TensorProto.FLOAT)
                attention = net.Tile(net.ExpandDims(zeros, dims=[0]), tiles=self.beam_size, axis=0)
        return list(map(plain_state, initials, before, after)), log_probs, attention

    def decode(
        self, numberized_input: Sequence[int], max_output_seq_len: int
    ) -> tuple[list[int], list[list[float]], float]:
        """The best translation's tokens, the attention of each to the source's, and its score, negated.

        It ends in EOS, unless it has the greatest length.
        """
        if len(numberized_input) == 0:
            raise ValueError("there is no token to translate")
        workspace.FeedBlob(self.encoder_inputs, np.array(numberized_input, np.int32)[::-1, None])
        workspace.FeedBlob(self.encoder_lengths, np.array([len(numberized_input)], np.int32))
        workspace.FeedBlob(self.max_output_seq_len, np.array([max_output_seq_len], np.int64))
        workspace.RunNet(self.model.net)
        lists = self.output_token_beam_list, self.output_prev_index_beam_list, self.output_score_beam_list
        tokens, parents, scores = (workspace.FetchBlob(blob)[..., 0] for blob in lists)
        attention = workspace.FetchBlob(self.output_attention_weights_beam_list)
        complete = tokens == EOS_ID
        complete[-1] = True
        length, place = np.argwhere(complete)[scores[complete].argmax()]
        score, path = scores[length, place], []
        for row in range(length, 0, -1):
            path.append((row, place))
            place = parents[row, place]
        path.reverse()
        return [int(tokens[at]) for at in path], [attention[at][::-1].tolist() for at in path], -float(score)


def run_seq2seq_beam_decoder(
    args: argparse.Namespace, model_params: Mapping[str, Any], decoding_params: Mapping[str, Any]
) -> None:
    source, target = (
        seq2seq_util.gen_vocab(file, args.unk_threshold) for file in (args.source_corpus, args.target_corpus)
    )
    member = {"source_vocab": source, "target_vocab": target, "model_params": model_params}
    decoder = Seq2SeqModelCaffe2EnsembleDecoder(
        {"ensemble_models": [{**member, "model_file": args.checkpoint}], "decoding_params": decoding_params}
    )
    decoder.load_models()
    words = list(target)
    for line in sys.stdin:
        sentence = seq2seq_util.get_numberized_sentence(line, source)
        translation = decoder.decode(sentence, 2 * len(sentence) + 5)[0] if sentence else []
        print(*(words[token] for token in translation), flush=True)


def main() -> None:
    parser = options.model_parser(__doc__)
    parser.add_argument("--checkpoint", required=True, help="a file that training saved")
    parser.add_argument("--beam-size", type=int, default=6)
    parser.add_argument("--word-reward", type=float, default=0.0, help="added to the score for each word")
    parser.add_argument("--unk-reward", type=float, default=0.0, help="added too for each unknown word")
    args = parser.parse_args()
    settings = {"beam_size": args.beam_size, "word_reward": args.word_reward, "unk_reward": args.unk_reward}
    run_seq2seq_beam_decoder(args, options.model_params_of(parser, args), settings)


if __name__ == "__main__":
    main()
