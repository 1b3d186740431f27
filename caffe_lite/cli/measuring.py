"""What `bench` and `profile` share: made-up inputs, and timing."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import repeat

from caffe_lite._ext import cpu
from caffe_lite.cli import opening, workload
from caffe_lite.cli.arguments import positive
from caffe_lite.cli.inputs import by_name, convert_inputs, files_of
from caffe_lite.runtime.inputs import listed
from caffe_lite.runtime.loading import Model

_SECONDS = 2.0
_FEWEST_RUNS = 5
_WARM_UP_RUNS = 2


def add_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    opening.add_arguments(parser)
    group = parser.add_argument_group("measuring")
    workload.add_arguments(group)
    group.add_argument("--runs", type=positive, metavar="N", help=f"default: as many as fit in {_SECONDS:g} s")
    return group


class Calls:
    """A model's calls on the files that are given, and on made-up values for the other inputs."""

    def __init__(self, model: Model, options: argparse.Namespace) -> None:
        named = by_name([*files_of(options), *options.shape], model.signature, model.check_input_name)
        templates = {name: each for name, each in named.items() if isinstance(each, workload.Template)}
        files = convert_inputs(model, {name: each for name, each in named.items() if name not in templates}, options)
        self._model, self._files = model, {name: each.array for name, each in files.items()}
        self._work = workload.Workload(model, templates, dict(options.axis), files)
        if unknown := [name for name, _ in options.axis if name not in self._work.used_axes]:
            raise ValueError(f"no input has the axis {unknown[0]!r}; they have {listed(sorted(self._work.used_axes))}")
        calls = self._work.calls()
        self._first = next(calls)
        self._rest = calls if self._work.count > 1 else repeat(self._first)

    def time_next(self) -> float:
        """Making the inputs doesn't count."""
        inputs = self._files | next(self._rest)
        return timed(partial(self._model.run, inputs))

    def conditions(self) -> Iterator[tuple[str, str]]:
        arrays = self._files | self._first
        for name in dict.fromkeys([*self._model.expected, *arrays]):
            if name in arrays:
                yield "Input", f"{name} {self._work.described(name, arrays[name])}"
        yield "Threads", f"{cpu.get_num_threads()} ({cpu.ISA})"


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def timings(calls: Calls, runs: int | None) -> list[float]:
    for _ in range(_WARM_UP_RUNS):
        calls.time_next()
    times = [calls.time_next() for _ in range(runs or _FEWEST_RUNS)]
    deadline = time.perf_counter() + _SECONDS - sum(times)
    while runs is None and time.perf_counter() < deadline:
        times.append(calls.time_next())
    return times


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    decimals = 3 if value < 1 else 2 if value < 100 else 0
    return f"{value:.{decimals}f} {unit}"
