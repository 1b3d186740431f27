"""What the runtime itself costs: for each operator of a net of 1,000 one-element Relus, and for each call.

It exits with 1 if a limit is missed.
"""

from __future__ import annotations

import sys
import timeit
from collections.abc import Callable
from itertools import cycle

import numpy as np

from caffe_lite import functional
from caffe_lite.observers import OperatorAttachingObserver
from caffe_lite.python import core, workspace

OPERATORS = 1000
ROUNDS = 40


class Idle(OperatorAttachingObserver):
    def stop(self) -> None:
        """Brings every operator back to Python."""


def nanoseconds(runs: dict[str, Callable[[], object]], calls: int) -> dict[str, float]:
    """The best of many rounds, in which the runs take turns. A turn's first tries bring its data into the caches."""
    rounds = [[min(timeit.repeat(run, number=calls, repeat=5)) for run in runs.values()] for _ in range(ROUNDS)]
    return dict(zip(runs, np.min(rounds, axis=0) / calls * 1e9))


def chain(length: int, observer: str | Idle | None = None, *, removed: bool = False) -> Callable[[], object]:
    net = core.Net("chain")
    for index in range(length):
        net.Relu(f"x{index}", f"x{index + 1}")
    workspace.CreateNet(net)
    if observer:
        added = net.AddObserver(observer)
        if removed:
            net.RemoveObserver(added)
    name = net.Name()
    return lambda: workspace.RunNet(name)


def report(label: str, time: float, limit: float | None = None) -> bool:
    print(f"{time:8.1f} ns  {label}" + (f" (limit {limit:,})" if limit else ""))
    return limit is None or time < limit


def main() -> None:
    one, lengths = np.ones(1, np.float32), np.array([5, 2], np.int32)
    workspace.FeedBlob("x0", one)
    names = ("TimeObserver", "RunCountObserver", "ProfileObserver")
    nets = {
        "": chain(OPERATORS),
        "an observer that was removed": chain(OPERATORS, "TimeObserver", removed=True),
        **{name: chain(OPERATORS, name) for name in names},
        "an observer in Python": chain(OPERATORS, Idle()),
    }
    steps = {label: time / OPERATORS for label, time in nanoseconds(nets, 1).items()}
    plain = steps.pop("")
    kept = [report(f"each of {OPERATORS:,} Relus", plain, 100)]
    kept += [report(f"more with {k}", time - plain, 100 if k in names[:2] else None) for k, time in steps.items()]
    operator = core.CreateOperator("Relu", "x0", "x1")
    others = cycle([core.CreateOperator("Relu", "x0", "x1", name=str(index)) for index in range(1000)])
    calls = {
        "RunNet of one Relu": chain(1),
        "FeedBlob": lambda: workspace.FeedBlob("x0", one),
        "FetchBlob": lambda: workspace.FetchBlob("x1"),
        "RunOperatorOnce": lambda: workspace.RunOperatorOnce(operator),
        "RunOperatorOnce of a new definition": lambda: workspace.RunOperatorOnce(next(others)),
        "functional.Relu(array)": lambda: functional.Relu(one),
        "functional.LengthsSplit(array, n_split=3)": lambda: functional.LengthsSplit(lengths, n_split=3),
    }
    kept += [report(k, time, 3000 if "functional" in k else None) for k, time in nanoseconds(calls, 20).items()]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
