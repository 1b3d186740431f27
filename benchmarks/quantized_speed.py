"""Quantizes models by `caffe-lite quantize`, and times each against its float32 original.

    python benchmarks/quantized_speed.py MODEL... --out FOLDER [--calibration FOLDER] [--bits 4] [--threads 1]

A model is timed on the first sample: without --calibration, on the `inputs.npz` in its folder. A decoder, which needs
none, is timed on 32 tokens after a prompt. Models that --out already has are not quantized again.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import caffe_lite
from caffe_lite.ops.engines.layers import integer
from caffe_lite.quantization.samples import ARRAY_SUFFIXES, files_in, is_cache, read_samples
from caffe_lite.runtime.loading import Model

PROMPT, TOKENS = 16, 32


def call(model: Model, sample: dict[str, np.ndarray]) -> float:
    start = time.perf_counter()
    model.run(sample)
    return time.perf_counter() - start


def decode(model: Model) -> float:
    """The seconds for a token. The outputs are the logits, then the cache in the order of its inputs."""
    rng, seen, times = np.random.default_rng(0), 0, []
    shapes = {name: each.shape for name, each in model.expected.items() if is_cache(name)}
    cache = [np.zeros((1, *(size or 0 for size in shape[1:])), np.float32) for shape in shapes.values()]
    for new in [PROMPT] + [1] * TOKENS:
        feed = {
            "input_ids": rng.integers(300, 8000, (1, new)),
            "attention_mask": np.ones((1, seen + new), np.int64),
            "position_ids": np.arange(seen, seen + new)[None],
            **dict(zip(shapes, cache, strict=True)),
        }
        feed = {name: feed[name] for name in model.expected}
        start = time.perf_counter()
        _, *cache = model.run(feed)
        times.append(time.perf_counter() - start)
        seen += new
    return statistics.median(times[1:])


def medians(runs: list[Callable[[], float]], seconds: float) -> list[float]:
    """The models take turns, each of several calls, so that its weights are as warm as in use."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(4):
        for run, found in zip(runs, times):
            run()
            deadline = time.perf_counter() + seconds / 4 / len(runs)
            found.append(run())
            while time.perf_counter() < deadline:
                found.append(run())
    return list(map(statistics.median, times))


def compare(path: Path, options: argparse.Namespace) -> float:
    folder = path if path.is_dir() else path.parent
    name = folder.name if path.is_dir() or path.stem == "model" else path.stem
    target, original = options.out / f"{name}.{options.bits}.onnx", caffe_lite.load(path)
    decodes = any(map(is_cache, original.expected))
    samples = options.calibration or (None if decodes else folder / "inputs.npz")
    if not target.exists():
        command = [sys.executable, "-m", "caffe_lite", "quantize", path, target, "--bits", str(options.bits)]
        subprocess.run([*command, *(["--calibration", samples] if samples else [])], check=True, stdout=sys.stderr)
    run = decode if decodes else partial(call, sample=read_samples(original, files_in(samples, ARRAY_SUFFIXES)[:1])[0])
    before, after = medians([partial(run, model) for model in (original, caffe_lite.load(target))], options.seconds)
    print(f"{name:28}{before * 1e3:12.2f}{after * 1e3:14.2f}{before / after:9.2f}", flush=True)
    return before / after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the quantized models")
    parser.add_argument("--calibration", type=Path, help="a folder of .npy or .npz samples")
    parser.add_argument("--bits", type=int, default=8)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each model")
    parser.add_argument("--no-vnni", action="store_true", help="multiply int16s, as a CPU without VNNI or SDOT does")
    options = parser.parse_args()
    if options.no_vnni:
        integer.WORD_ITEMS = 2
    options.out.mkdir(parents=True, exist_ok=True)
    caffe_lite.set_num_threads(options.threads)
    print(f"{'Model':28}{'float32, ms':>12}{'quantized, ms':>14}{'Speedup':>9}")
    speedups = [compare(path, options) for path in options.models]
    print(f"{'Geometric mean':54}{statistics.geometric_mean(speedups):9.2f}")


if __name__ == "__main__":
    main()
