"""What two cores give: to two nets in one workspace, to a net behind a queue, and to the branches of one net.

It exits with 1 if a limit is missed.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from functools import partial
from threading import Thread

import numpy as np

import caffe_lite
from caffe_lite.python import core, workspace

ROUNDS, STEPS = 7, 150
BATCH, WIDTH, DEPTH = 64, 512, 4


def add_layers(net: core.Net, x: str, name: str, width: int = WIDTH, depth: int = DEPTH) -> str:
    random = np.random.default_rng(0)
    for index in range(depth):
        workspace.FeedBlob(f"{name}/w{index}", random.standard_normal((width, width), np.float32) / width**0.5)
        workspace.FeedBlob(f"{name}/b{index}", np.zeros(width, np.float32))
        x = net.Tanh(net.FC([x, f"{name}/w{index}", f"{name}/b{index}"], f"{name}/h{index}"), f"{name}/y{index}")
    return x


def perceptron(name: str, x: str = "x") -> tuple[core.Net, str]:
    net = core.Net(name)
    return net, add_layers(net, x, name)


def stepping(net: core.Net, steps: int = STEPS) -> Callable[[], None]:
    workspace.CreateNet(net)

    def run() -> None:
        for _ in range(steps):
            workspace.RunNet(net)

    return run


def together(*runs: Callable[[], None]) -> None:
    threads = [Thread(target=run) for run in runs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def best_seconds(*runs: Callable[[], object]) -> list[float]:
    """They take turns, so that each meets the same machine."""
    best = [float("inf")] * len(runs)
    for _ in range(ROUNDS):
        for index, run in enumerate(runs):
            started = time.perf_counter()
            run()
            best[index] = min(best[index], time.perf_counter() - started)
    return best


def report(label: str, value: float, least: float | None = None) -> bool:
    print(f"{value:6.2f}  {label}" + (f" (at least {least})" if least else ""))
    return least is None or value >= least


def two_nets() -> bool:
    first, second = (stepping(perceptron(name)[0]) for name in ("first", "second"))
    caffe_lite.set_num_threads(1)
    one, two = best_seconds(first, partial(together, first, second))
    kept = report("times the throughput of one net, from two on one thread each", 2 * one / two, 1.8)
    caffe_lite.set_num_threads(2)
    (sharing,) = best_seconds(partial(together, first, second))
    report("times, from two that share a pool of two threads", 2 * one / sharing)
    return kept


def queue() -> bool:
    """The feeder is a net like the step."""
    caffe_lite.set_num_threads(1)
    workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "queue", capacity=4))
    feeder, batch = perceptron("feeder")
    feeder.EnqueueBlobs(["queue", batch], batch)
    step = core.Net("step")
    add_layers(step, step.DequeueBlobs("queue", "batch"), "step")
    feed, take = stepping(feeder), stepping(step)
    feeding, stepping_alone = stepping(perceptron("feeder")[0]), stepping(perceptron("step")[0])
    fed, alone, queued = best_seconds(feeding, stepping_alone, partial(together, feed, take))
    return report("of the feeder's time is hidden by a queue", (fed + alone - queued) / fed, 0.9)


def branches(width: int) -> bool:
    caffe_lite.set_num_threads(2)
    workspace.FeedBlob(f"x{width}", np.ones((8, width), np.float32))
    runs = []
    for kind in ("simple", "dag"):
        net = core.Net(kind)
        net.Proto().type = kind
        net.Sum([add_layers(net, f"x{width}", f"{width}/{branch}", width, 16) for branch in range(2)], "sum")
        runs.append(stepping(net))
    simple, dag = best_seconds(*runs)
    return report(f"times the speed of a simple net, for a dag net of two branches of width {width}", simple / dag)


def main() -> None:
    workspace.FeedBlob("x", np.random.default_rng(0).standard_normal((BATCH, WIDTH), np.float32))
    kept = [two_nets(), queue(), *map(branches, (16, 64, 256))]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
