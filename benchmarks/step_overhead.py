"""What the runtime itself costs: for each operator of a net of 1,000 one-element Relus, and for each call."""

from __future__ import annotations

import sys
import timeit
from collections.abc import Callable

import numpy as np

from caffe_lite.python import core, workspace

OPERATORS = 1000
LIMIT_NS = 100


def nanoseconds(run: Callable[[], object], calls: int) -> float:
    run()
    return min(timeit.repeat(run, number=calls, repeat=200)) / calls * 1e9


def chain(length: int) -> str:
    net = core.Net("chain")
    for index in range(length):
        net.Relu(f"x{index}", f"x{index + 1}")
    workspace.CreateNet(net)
    return net.Name()


def main() -> None:
    one = np.ones(1, np.float32)
    workspace.FeedBlob("x0", one)
    long, short, operator = chain(OPERATORS), chain(1), core.CreateOperator("Relu", "x0", "x1")
    step = nanoseconds(lambda: workspace.RunNet(long), 10) / OPERATORS
    print(f"{step:8.1f} ns  each of {OPERATORS:,} Relus (limit {LIMIT_NS})")
    for label, run in {
        "RunNet of one Relu": lambda: workspace.RunNet(short),
        "FeedBlob": lambda: workspace.FeedBlob("x0", one),
        "FetchBlob": lambda: workspace.FetchBlob("x1"),
        "RunOperatorOnce": lambda: workspace.RunOperatorOnce(operator),
    }.items():
        print(f"{nanoseconds(run, 20):8.0f} ns  {label}")
    sys.exit(step >= LIMIT_NS)


if __name__ == "__main__":
    main()
