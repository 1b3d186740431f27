"""The examples for text, on small models in a folder."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_tools import onnx, parse

hub, tokenizers = pytest.importorskip("huggingface_hub"), pytest.importorskip("tokenizers")

WORDS = ["zero", "one", "two", "three", "four", "five", "six"]


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Runs a script on a model, which the Hub's client finds under a name, and gives the lines that it prints."""

    def run(script, model, *arguments):
        (tmp_path / "onnx").mkdir(exist_ok=True)
        onnx.save(model, tmp_path / "onnx" / "model.onnx")
        vocabulary = {"type": "WordLevel", "vocab": {word: at for at, word in enumerate(WORDS)}, "unk_token": "zero"}
        tokenizer = {"version": "1.0", "model": vocabulary, "pre_tokenizer": {"type": "Whitespace"}}
        (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
        (tmp_path / "config.json").write_text(json.dumps({"eos_token_id": [0]}))
        monkeypatch.setattr(hub, "snapshot_download", lambda name, allow_patterns: {"tests/toy": tmp_path}[name])
        monkeypatch.setattr(sys, "argv", [script, "--model", "tests/toy", *arguments])
        runpy.run_path(Path(__file__).parents[1] / "examples" / script, run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_sentences_are_ranked_by_the_mean_of_their_unpadded_tokens(example):
    graph = "(int64[b, n] input_ids, int64[b, n] attention_mask) => (float[b, n, 7] y) { y = Gather(table, input_ids) }"
    model = parse(graph, table=np.eye(7, dtype=np.float32))
    lines = example("embed_sentences.py", model, "one two", "three", "two", "one two three four five six")
    assert lines == ["one two", "  0.707  two", "  0.577  one two three four five six", "  0.000  three"]


def summing_decoder():
    """The next token is the sum of all before it, modulo 7."""
    graph = """(int64[b, new] input_ids, int64[b, total] attention_mask, float[b, 1, past, 1] "past_key_values.0.key")
        => (float[b, 1, 7] logits, float[b, 1, total, 1] "present.0.key") {
        values = Cast<to = 1>(input_ids)
        keys = Unsqueeze(values, spread)
        "present.0.key" = Concat<axis = 2>("past_key_values.0.key", keys)
        sum = ReduceSum<keepdims = 0>("present.0.key", within)
        whole = Cast<to = 7>(sum)
        next = Mod(whole, seven)
        logits = Gather(table, next)
    }"""
    constants = {"spread": np.int64([1, 3]), "within": np.int64([2, 3]), "seven": np.int64([7])}
    return parse(graph, table=np.eye(7, dtype=np.float32), **constants)


def test_text_grows_on_its_cache_until_the_limit_or_the_end(example):
    lines = example("generate_text.py", summing_decoder(), "one two", "--tokens", "4")
    assert lines[0] == "one two three six five three"
    assert lines[-1].startswith("Next 3: ")
    assert lines[-1].endswith(" tokens per second")
    assert example("generate_text.py", summing_decoder(), "three four")[0] == "three four zero"
