"""How a model's time grows with the batch and the image, and what a new size costs to plan.

python benchmarks/scaling.py MODEL_FOLDER [--size 224] [--threads N]

The net's last AveragePool is made global, so that any image size fits. Runs of the sizes take turns.
"""

from __future__ import annotations

import argparse
import math
import statistics
import time

import numpy as np

import caffe_lite
from caffe_lite.runtime.predictor import Predictor


def seconds(predictor: Predictor, images: np.ndarray) -> float:
    start = time.perf_counter()
    predictor.run([images])
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    caffe_lite.set_num_threads(options.threads)
    net = caffe_lite.load(options.model).net
    for pool in [op for op in net.op if op.type == "AveragePool"][-1:]:
        del pool.arg[:]
        pool.arg.add(name="global_pooling", i=1)
    with open(f"{options.model}/init_net.pb", "rb") as file:
        predictor = Predictor(file.read(), net)
    size, large = options.size, round(options.size * math.sqrt(10))
    shapes = [(1, 3, size, size), (10, 3, size, size), (1, 3, large, large)]
    inputs = [np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32) for shape in shapes]
    firsts = [seconds(predictor, images) for images in inputs]
    turns = [[seconds(predictor, images) / images.size for images in inputs] for _ in range(options.turns)]
    for index, (images, first) in enumerate(zip(inputs, firsts)):
        median = statistics.median(turn[index] for turn in turns) * images.size
        relative = statistics.median(turn[index] / turn[0] for turn in turns)
        print(f"{images.shape!s:18} first {first * 1e3:6.0f} ms, then {median * 1e3:7.1f} ms; {relative:.2f} a pixel")


if __name__ == "__main__":
    main()
