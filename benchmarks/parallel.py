"""How much faster two ranks train than one, by data parallelism and by a pipeline, and whether their weights agree.

python benchmarks/parallel.py [--model conv|fc] [--layers 16] [--batch 64] [--micro-batches 16] [--bucket-bytes N]

It starts itself under `mpiexec -n 2`, with one thread for each rank. Rank 0 also trains alone, while rank 1 waits, and
all the ways take turns.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import sys
import time

import numpy as np

import caffe_lite
from caffe_lite import distributed
from caffe_lite.python import brew, core, model_helper, optimizer, workspace

SHAPES = {"conv": (64, 28, 28), "fc": (1024,)}  # of one example, between all the layers


def forward(model: model_helper.ModelHelper, kind: str, layers: int) -> core.BlobReference:
    x, width = "x", SHAPES[kind][0]
    for layer in range(layers):
        name = f"layer{layer}"
        x = brew.fc(model, x, name, width, width) if kind == "fc" else brew.conv(model, x, name, width, width, 3, pad=1)
        x = brew.tanh(model, x, x)
    if kind == "conv":
        x = brew.average_pool(model, x, "pool", global_pooling=True)
    return model.net.SoftmaxWithLoss([brew.fc(model, x, "scores", width, 10), "label"], ["softmax", "loss"])[1]


class Trainer:
    """One way to train, in a workspace of its own. Each update takes the same batch."""

    def __init__(self, way: str, options: argparse.Namespace) -> None:
        self.way, self.seconds = way, []
        self.model = model = model_helper.ModelHelper()
        loss = forward(model, options.model, options.layers)
        pieces = options.micro_batches if way in ("pipeline", "accumulated") else 1
        model.param_init_net.set_rand_seed(0)
        rng = np.random.default_rng(0)
        x = rng.normal(size=(options.batch, *SHAPES[options.model])).astype(np.float32)
        label = rng.integers(10, size=options.batch, dtype=np.int32)
        if way != "pipeline":
            model.AddGradientOperators([loss])
        if way == "data parallel":
            distributed.data_parallel(model, bucket_bytes=options.bucket_bytes)
            x, label = (np.split(values, 2)[distributed.rank()] for values in (x, label))
        block = contextlib.nullcontext()
        if way == "pipeline":
            block = distributed.pipeline(model, loss, f"layer{options.layers // 2 - 1}", pieces)
        if way == "accumulated":
            block = optimizer.accumulate_gradients(model, pieces)
        with block:
            optimizer.build_sgd(model, 0.1, momentum=0.9)
        self.batches = list(zip(np.split(x, pieces), np.split(label, pieces)))
        workspace.SwitchWorkspace(way, create_if_missing=True)
        workspace.RunNetOnce(model.param_init_net)
        workspace.CreateNet(model.net, input_blobs=["x", "label"])

    def update(self) -> None:
        workspace.SwitchWorkspace(self.way)
        for x, label in self.batches:
            workspace.FeedBlob("x", x)
            workspace.FeedBlob("label", label)
            workspace.RunNet(self.model.net)

    def weights(self) -> dict[str, np.ndarray]:
        workspace.SwitchWorkspace(self.way)
        return {str(param): workspace.FetchBlob(param) for param in self.model.params}


def meet() -> None:
    net = core.Net("meeting")
    net.Barrier(net.CreateCommonWorld([], "world"), [])
    workspace.RunNetOnce(net)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=SHAPES, default="conv")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--micro-batches", type=int, default=16)
    parser.add_argument("--bucket-bytes", type=int, default=distributed.BUCKET_BYTES)
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    if not distributed.launched:
        os.execvp("mpiexec", ["mpiexec", "-n", "2", sys.executable, *sys.argv])
    caffe_lite.set_num_threads(1)
    pairs = {"data parallel": "whole batch", "pipeline": "accumulated"}
    trainers = {way: Trainer(way, options) for pair in pairs.items() for way in pair}
    for _ in range(2 + options.turns):  # the first two bind the operators
        for way, trainer in trainers.items():
            meet()
            start = time.perf_counter()
            if way in pairs or distributed.rank() == 0:
                trainer.update()
            meet()
            trainer.seconds.append(time.perf_counter() - start)
    for way, reference in pairs.items() if distributed.rank() == 0 else ():
        two, one = (statistics.median(trainers[each].seconds[2:]) for each in (way, reference))
        expected = trainers[reference].weights()
        difference = max(abs(values - expected[name]).max() for name, values in trainers[way].weights().items())
        print(
            f"{way:13}: {two * 1e3:6.1f} ms an update; one rank, {reference}: {one * 1e3:6.1f} ms; "
            f"{one / two:.2f} times as fast; rank 0's weights differ by at most {difference:.1e}"
        )


if __name__ == "__main__":
    main()
