"""Time a model, and measure its memory."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from caffe_lite._ext import cpu
from caffe_lite.cli import model as shared
from caffe_lite.cli.display import described, print_facts
from caffe_lite.ops.dtypes import Array
from caffe_lite.runtime.loading import Model

_SECONDS = 2.0
_FEWEST_RUNS = 5
_WARM_UP_RUNS = 2


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"\d+([x,]\d+)*", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,3,224,224 or data=1,3,224,224")
    return name, tuple(map(int, re.split("[x,]", sizes)))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_arguments(parser)
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--shape", type=_shape, action="append", default=[], metavar="[NAME=]N,C,H,W", help="make up a float32 input"
    )
    group.add_argument("--runs", type=shared.positive, metavar="N", help=f"default: as many as fit in {_SECONDS:g} s")


def _inputs(model: Model, options: argparse.Namespace) -> dict[str, Array]:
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


def _timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _timings(run: Callable[[], object], runs: int | None) -> list[float]:
    for _ in range(_WARM_UP_RUNS):
        run()
    times = [_timed(run) for _ in range(runs or _FEWEST_RUNS)]
    deadline = time.perf_counter() + _SECONDS - sum(times)
    while runs is None and time.perf_counter() < deadline:
        times.append(_timed(run))
    return times


def _duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    return f"{value:.{3 if value < 1 else 2 if value < 100 else 0}f} {unit}"


def _memory() -> Iterator[tuple[str, str]]:
    """The whole process's resident memory, as far as the system tells it."""
    if sys.platform == "linux":
        kib = dict(re.findall(r"(VmRSS|VmHWM):\s*(\d+)", Path("/proc/self/status").read_text()))
        now, peak = (int(kib[key]) * 1024 / 1e6 for key in ("VmRSS", "VmHWM"))
        yield "Memory", f"{now:.0f} MB resident, {peak:.0f} MB at the peak"
    elif sys.platform == "darwin":
        import resource

        yield "Memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.0f} MB at the peak"


def main(options: argparse.Namespace) -> None:
    start = time.perf_counter()
    model = shared.open_model(options)
    loading = time.perf_counter() - start
    inputs = _inputs(model, options)
    first = _timed(lambda: model.run(inputs))
    times = _timings(lambda: model.run(inputs), options.runs)
    fastest, low, median, high = map(_duration, np.percentile(times, [0, 10, 50, 90]))
    facts = [
        *(("Input", f"{name} {described(array)}") for name, array in inputs.items()),
        ("Threads", f"{cpu.get_num_threads()} ({cpu.ISA})"),
        ("Median", f"{median} over {len(times):,} run{'s' * (len(times) > 1)}"),
        ("Spread", f"{low} to {high} (10th to 90th percentile); fastest {fastest}"),
        ("First result", f"{_duration(loading + first)} ({_duration(loading)} to load, {_duration(first)} to run)"),
        *_memory(),
    ]
    print_facts(facts)
