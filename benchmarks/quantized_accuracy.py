"""What `quantize` loses on real data: the Fashion-MNIST example's accuracy, and MiniLM's embeddings of sentences.

Needs the `examples` extra and Debian's `dataset-fashion-mnist`. The sentences are those of Python's language reference.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import snapshot_download

import caffe_lite
from caffe_lite.quantization import quantize
from caffe_lite.quantization.samples import spread

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.append(str(EXAMPLES))

from embed_sentences import embed  # noqa: E402
from train_fashion_mnist import read_split  # noqa: E402


def fashion_mnist(data: Path, out: Path) -> None:
    """Calibrated on 256 training images."""
    (train, _), (images, labels) = read_split(data, "train"), read_split(data, "t10k")
    quantize(EXAMPLES / "fashion_mnist", out, np.split(train[:256].astype(np.float32), 8))
    for name, path in (("float32", EXAMPLES / "fashion_mnist"), ("static", out)):
        model = caffe_lite.load(path)
        found = np.concatenate([model.run([batch])[0].argmax(1) for batch in np.split(images.astype(np.float32), 100)])
        print(f"Fashion-MNIST, {name}: {np.mean(found == labels):.2%} of {len(labels):,} test images")


def minilm(out: Path) -> None:
    """Quantized without samples, and run on batches of 16."""
    text = " ".join(" ".join(topics.values()).split())
    sentences = spread(sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,-]{30,200}\.", text))), 512)
    folder = Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["onnx/model.onnx", "tokenizer.json"]))
    report = quantize(folder / "onnx" / "model.onnx", out)
    batches = [sentences[at : at + 16] for at in range(0, len(sentences), 16)]
    exact, rounded = (
        np.concatenate([embed(folder, file, batch, "mean") for batch in batches])
        for file in ("onnx/model.onnx", str(out))
    )
    cosines, kept = (exact * rounded).sum(1), sum(not layer.quantized for layer in report.layers)
    print(
        f"MiniLM, {report.mode} with {kept} of {len(report.layers)} layers in float: a mean cosine of "
        f"{cosines.mean():.4f} on {len(cosines)} sentences, and {cosines.min():.4f} at the least"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fashion_mnist(options.data, Path(folder) / "fashion_mnist.onnx")
        minilm(Path(folder) / "minilm.onnx")


if __name__ == "__main__":
    main()
