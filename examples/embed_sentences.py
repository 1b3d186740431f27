"""Embeds sentences with an ONNX model from the Hugging Face Hub, and ranks the others by their likeness to the first.

Needs the `examples` extra. The first run downloads about 90 MB.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Padding, Tokenizer

import caffe_lite

SENTENCES = ["A man is playing a guitar.", "Someone strums an instrument.", "The market fell sharply on Monday."]


def embed(folder: Path, file: str, sentences: list[str], pooling: str) -> np.ndarray:
    """A vector of length one for each sentence."""
    model = caffe_lite.load(folder / file)
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
    tokenizer.padding = Padding()  # to the longest sentence
    encodings = tokenizer.compile().encode_batch(sentences)
    mask = np.array([each.attention_mask for each in encodings])
    arrays = {
        "input_ids": np.array([each.ids for each in encodings]),
        "attention_mask": mask,
        "token_type_ids": np.array([each.type_ids for each in encodings]),
    }
    (tokens,) = model.run({x.name: arrays[x.name] for x in model.inputs}, model.output_names[:1])
    vectors = tokens[:, 0] if pooling == "first" else (tokens * mask[:, :, None]).sum(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="a name on the Hub, or a folder")
    parser.add_argument("--file", default="onnx/model.onnx", help="the ONNX file in it")
    parser.add_argument("--pooling", choices=["mean", "first"], default="mean", help="as the model's card says")
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=[f"{options.file}*", "tokenizer.json"]))
    vectors = embed(folder, options.file, options.sentences, options.pooling)
    print(options.sentences[0])
    for likeness, sentence in sorted(zip(vectors[1:] @ vectors[0], options.sentences[1:]), reverse=True):
        print(f"{likeness:7.3f}  {sentence}")


if __name__ == "__main__":
    main()
