import io
import os
import random
import sys
from itertools import product

import numpy as np
import pytest

from caffe_lite.python import core, workspace
from caffe_lite.python.models.seq2seq import seq2seq_util, train, translate
from caffe_lite.python.models.seq2seq.beam_search import BeamSearchForwardOnly
from caffe_lite.python.models.seq2seq.seq2seq_model_helper import Seq2SeqModelHelper
from caffe_lite.python.models.seq2seq.seq2seq_util import EOS_ID, GO_ID

WORDS, SOURCE = 9, [4, 8, 5, 6]


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    workspace.ResetWorkspace()
    seeds = iter(range(10**6))
    monkeypatch.setattr("caffe_lite.ops.engines.seeding._fresh_seed", lambda: next(seeds))


def described(attention="regular", encoder=(4,), decoder=(6,), both_ways=False, softmax=None, keep=None):
    def layers(sizes):
        return [{"num_units": size, "dropout_keep_prob": keep} for size in sizes]

    return {
        "attention": attention,
        "encoder_type": {"encoder_layer_configs": layers(encoder), "use_bidirectional_encoder": both_ways},
        "decoder_layer_configs": layers(decoder),
        "encoder_embedding_size": 3,
        "decoder_embedding_size": 5,
        "decoder_softmax_size": softmax,
        "batch_size": 2,
        "optimizer_params": {"learning_rate": 0.5},
        "max_gradient_norm": 0.25,
    }


def trainer(params):
    model = train.Seq2SeqModelCaffe2(params, WORDS, WORDS, num_gpus=0)
    model.initialize_from_scratch()
    return model


def translator(params, *files, **settings):
    vocabs = dict.fromkeys(["source_vocab", "target_vocab"], range(WORDS))
    members = [{**vocabs, "model_params": params, "model_file": file} for file in files]
    settings = {"beam_size": 3, "word_reward": 0, "unk_reward": 0} | settings
    decoder = translate.Seq2SeqModelCaffe2EnsembleDecoder({"ensemble_models": members, "decoding_params": settings})
    decoder.load_models()
    return decoder


@pytest.mark.parametrize(
    "params",
    [
        described(),
        described("recurrent", (2, 3), (3, 4, 5), both_ways=True, keep=0.5),
        described("dot", (5, 4, 3), (3,), softmax=2),
        described("none", (2,), (4,), both_ways=True),
    ],
    ids=lambda params: params["attention"],
)
def test_a_translations_score_is_the_training_nets_loss_for_it(params, tmp_path):
    model = trainer(params)
    for _ in range(60):
        model.step([(SOURCE, [7, 4, 7]), ([5], [6, 6])], forward_only=False)
    path = model.save(tmp_path / "model", model.get_current_step())
    assert f'"{tmp_path}{os.sep}model-60"' in (tmp_path / "checkpoint").read_text()
    tokens, attention, score = translator(params, path, path, word_reward=0.01).decode(SOURCE, 8)
    assert tokens[-1] == EOS_ID
    loss = model.step([(SOURCE, tokens[:-1])], forward_only=True)
    assert score == pytest.approx(loss - 0.01 * (len(tokens) - 1), abs=1e-4)
    np.testing.assert_allclose(np.sum(attention, 1), [params["attention"] != "none"] * len(tokens), atol=1e-5)


def test_a_step_clips_the_dense_gradients_and_the_embeddings_apart():
    model = trainer(described() | {"max_gradient_norm": 1e-2})
    params = list(map(str, model.model.params))
    before = workspace.FetchBlobs(params)
    model.step([([4, 5], [6]), ([7, 8], [5])], forward_only=False)
    squares = [np.sum((new - old) ** 2) for new, old in zip(workspace.FetchBlobs(params), before)]
    assert params[:2] == ["encoder_embeddings", "decoder_embeddings"]
    assert np.sqrt(sum(squares[2:])) == pytest.approx(0.5e-2, 1e-3)
    assert np.sqrt(sum(squares[:2])) == pytest.approx(0.5e-2, 0.4)  # GO is in both sentences


@pytest.mark.parametrize(
    ("changes", "pattern"), [({"decoder": (6, 6)}, "has no parameter"), ({"decoder": (7,)}, "in this model")]
)
def test_a_checkpoint_of_another_model_is_refused(tmp_path, changes, pattern):
    path = trainer(described()).save(tmp_path / "model", 0)
    with pytest.raises(ValueError, match=pattern):
        translator(described(**changes), path)


@pytest.mark.parametrize("penalty", [None, -3.0])
def test_beam_search_on_a_table_of_bigrams(penalty):
    """The decoder's one state sums its hypothesis's tokens, and serves as its attention."""
    table, rewards = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(np.float32)
    shortlist, model = [4, 2, 0, 1, 3], Seq2SeqModelHelper()
    search = BeamSearchForwardOnly(3, model, EOS_ID, post_eos_penalty=penalty)
    step, constant = search.get_step_model().net, model.param_init_net.Const
    previous = step.FlattenToVec(search.get_previous_tokens())
    total = step.Add([step.Reshape("sum", 2, shape=[3])[0], step.Cast(previous, to=core.DataType.FLOAT)])
    state = search.StateConfig(constant([0.0]), search.LinkConfig("sum", 0, 1), search.LinkConfig(total, 1, 1))
    given = step.Gather([constant(table), previous]), total, [state], [], constant(rewards[0]), constant(shortlist)
    outputs = search.apply(constant([7]), constant([4]), *given)
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    beam = [(0, GO_ID, 0, 0)]
    for found in list(zip(*workspace.FetchBlobs(outputs)))[1:]:
        offers = []
        for parent, (score, last, _, total) in enumerate(beam):
            score += (penalty or 0) * (last == EOS_ID)
            for column in np.argsort(-table[last])[:3]:
                token = shortlist[column]
                offers.append((score + table[last, column] + rewards[0, token], token, parent, total + last))
        beam = sorted(offers, reverse=True)[:3]
        np.testing.assert_allclose(np.hstack(found)[:, [2, 0, 1, 3]], beam, atol=1e-5)


def test_batches(tmp_path):
    (tmp_path / "a").write_text("b a\nb\n\nb b b b\nc é a\n", encoding="utf-8")
    (tmp_path / "b").write_text("x\nx x\nx\nx\nx\n")
    vocab = seq2seq_util.gen_vocab(tmp_path / "a", 1)
    assert list(vocab) == ["<PAD>", "<GO>", "<EOS>", "<UNK>", "b", "a"]
    batches = train.gen_batches(tmp_path / "a", tmp_path / "b", vocab, {"x": 4}, 2, 3)
    assert sorted(batches) == [[([3, 3, 5], [4])] * 2, [([4], [4, 4]), ([4, 5], [4])]]
    batch = [array.T.tolist() for array in train.prepare_batch(max(batches))]
    assert batch == [
        [[4, 0], [5, 4]],
        [1, 2],
        [[1, 4, 4], [1, 4, 0]],
        [3, 2],
        [[4, 4, 2], [4, 2, 0]],
        [[1, 1, 1], [1, 1, 0]],
    ]
    (tmp_path / "b").write_text("x\n")
    with pytest.raises(ValueError, match="has 5 lines"):
        train.gen_batches(tmp_path / "a", tmp_path / "b", vocab, {"x": 4}, 2, None)


def test_the_commands_learn_to_translate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    sentences = [" ".join(words) for length in (1, 2, 3) for words in product("abc", repeat=length)] * 8
    random.Random(0).shuffle(sentences)
    (tmp_path / "source").write_text("\n".join(sentences))
    (tmp_path / "target").write_text("\n".join(sentences).upper())
    model = (
        "--source-corpus source --target-corpus target --unk-threshold 0 --use-attention --use-bidirectional-encoder"
    )
    for side in ("encoder", "decoder"):
        model += f" --{side}-cell-num-units 24 --{side}-num-layers 1 --{side}-embedding-size 8"
    training = "--source-corpus-eval source --target-corpus-eval target --batch-size 8 --epochs 12 --checkpoint m"
    monkeypatch.setattr(sys, "argv", f"train {model} {training}".split())
    train.main()
    monkeypatch.setattr(sys, "argv", f"translate {model} --checkpoint m-11".split())
    monkeypatch.setattr(sys, "stdin", io.StringIO("c a\n\nb c a\n"))
    translate.main()
    assert capsys.readouterr().out == "C A <EOS>\n\nB C A <EOS>\n"
