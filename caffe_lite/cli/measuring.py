"""What `bench` and `profile` share: made-up inputs, and timing."""

from __future__ import annotations

import argparse
import re
import time
from collections.abc import Callable, Iterator

import numpy as np

from caffe_lite._ext import cpu
from caffe_lite.cli import model as shared
from caffe_lite.cli.display import described
from caffe_lite.ops.dtypes import Array
from caffe_lite.runtime.loading import Model

_SECONDS = 2.0
_FEWEST_RUNS = 5
_WARM_UP_RUNS = 2


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"\d+([x,]\d+)*", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,3,224,224 or data=1,3,224,224")
    return name, tuple(map(int, re.split("[x,]", sizes)))


def add_arguments(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    shared.add_arguments(parser)
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--shape",
        type=named_shape,
        action="append",
        default=[],
        metavar="[NAME=]N,C,H,W",
        help="make up a float32 input",
    )
    group.add_argument("--runs", type=shared.positive, metavar="N", help=f"default: as many as fit in {_SECONDS:g} s")
    return group


def inputs_of(model: Model, options: argparse.Namespace) -> dict[str, Array]:
    arrays = {name: given.array for name, given in shared.read_inputs(model, options).items()}
    random = np.random.default_rng(0)
    for name, shape in sorted(options.shape, key=lambda pair: not pair[0]):
        arrays[shared.claim(model, name, arrays)] = random.random(shape, np.float32)
    for name, expected in model.expected.items():
        if name not in arrays:
            if expected.example is None:
                raise ValueError(f"{shared.wanted(model, name)}: add --shape {name}=SIZES or --input {name}=FILE")
            arrays[name] = random.random(expected.example, np.float32)
        arrays[name] = expected.convert(arrays[name])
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
    return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f} {unit}"


def conditions(inputs: dict[str, Array]) -> Iterator[tuple[str, str]]:
    yield from (("Input", f"{name} {described(array)}") for name, array in inputs.items())
    yield "Threads", f"{cpu.get_num_threads()} ({cpu.ISA})"
