"""What `bench` and `profile` share: made-up inputs, and timing."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator

import numpy as np

from caffe_lite._ext import cpu
from caffe_lite.cli import opening
from caffe_lite.cli.arguments import add_shapes, positive
from caffe_lite.cli.display import described
from caffe_lite.cli.inputs import Input, describe_missing, read_inputs
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.loading import Model

_SECONDS = 2.0
_FEWEST_RUNS = 5
_WARM_UP_RUNS = 2


def add_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    opening.add_arguments(parser)
    group = parser.add_argument_group("measuring")
    add_shapes(group, "make up a float32 input")
    group.add_argument("--runs", type=positive, metavar="N", help=f"default: as many as fit in {_SECONDS:g} s")
    return group


def inputs_of(model: Model, options: argparse.Namespace) -> dict[str, Array]:
    """The files that are given, and random numbers for the other inputs."""
    random = np.random.default_rng(0).random
    made_up = [(name, Input(random(shape, np.float32), "--shape")) for name, shape in options.shape]
    arrays = {name: given.array for name, given in read_inputs(model, options, made_up).items()}
    for name in model.signature.chosen(arrays):
        expected = model.expected[name]
        if name in arrays:
            continue
        if expected.example is None:
            raise ValueError(f"{describe_missing(name, expected)}: add --shape {name}=SIZES or --input {name}=FILE")
        arrays[name] = expected.convert(random(expected.example, np.float32))
    return arrays


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def timings(run: Callable[[], object], runs: int | None) -> list[float]:
    for _ in range(_WARM_UP_RUNS):
        run()
    times = [timed(run) for _ in range(runs or _FEWEST_RUNS)]
    deadline = time.perf_counter() + _SECONDS - sum(times)
    while runs is None and time.perf_counter() < deadline:
        times.append(timed(run))
    return times


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    decimals = 3 if value < 1 else 2 if value < 100 else 0
    return f"{value:.{decimals}f} {unit}"


def conditions(inputs: dict[str, Array]) -> Iterator[tuple[str, str]]:
    yield from (("Input", f"{name} {described(array)}") for name, array in inputs.items())
    yield "Threads", f"{cpu.get_num_threads()} ({cpu.ISA})"
