"""Continues a text with an ONNX language model from the Hugging Face Hub, and prints its tokens per second.

The model's inputs are named as Optimum names them. Needs the `examples` extra. The first run downloads about 540 MB.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import caffe_lite
from caffe_lite.runtime.loading import Model


def generate(model: Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest token, again and again. After the prompt, each call takes one token and the last call's cache."""
    cache = {
        x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), x.dtype)  # batch, heads, tokens, width
        for x in model.inputs
        if x.name.startswith("past_key_values")
    }
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    new, seen = prompt, 0
    while True:
        arrays = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, seen + len(new)), np.int64),
            "position_ids": np.arange(seen, seen + len(new), dtype=np.int64)[None],
            "use_cache_branch": np.array([seen > 0]),
            **cache,
        }
        logits, *present = model.run({x.name: arrays[x.name] for x in model.inputs}, outputs)
        cache, seen = dict(zip(cache, present)), seen + len(new)
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="The three primary colors are")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the Hub, or a folder")
    parser.add_argument("--file", default="onnx/model.onnx", help="the ONNX file in it, or your own export's full path")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate (64)")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        wanted = [f"{options.file}*", "tokenizer.json", "config.json"]
        folder = Path(snapshot_download(options.model, allow_patterns=wanted))
    model = caffe_lite.load(folder / options.file, threads=options.threads)
    if not any(x.name.startswith("past_key_values") for x in model.inputs):
        parser.error(f"{options.file} takes no past_key_values: choose an export with a cache")
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    ends = np.ravel(json.loads((folder / "config.json").read_text(encoding="utf-8")).get("eos_token_id", []))
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or options.tokens < 1:
        parser.error("the prompt and --tokens need at least one token each")

    tokens, clock = [], [time.perf_counter()]
    for token in islice(generate(model, prompt), options.tokens):
        tokens.append(token)
        clock.append(time.perf_counter())
        if token in ends:
            break
    print(tokenizer.decode(prompt + tokens))
    print(f"\nFirst token: {clock[1] - clock[0]:.2f} s, to compile and to read {len(prompt)} tokens")
    if len(tokens) > 1:
        print(f"Next {len(tokens) - 1}: {(len(tokens) - 1) / (clock[-1] - clock[1]):.1f} tokens per second")


if __name__ == "__main__":
    main()
