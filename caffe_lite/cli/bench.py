"""Time a model, and measure its memory."""

from __future__ import annotations

import argparse
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from caffe_lite.cli import measuring
from caffe_lite.cli.display import print_facts
from caffe_lite.cli.measuring import duration
from caffe_lite.cli.opening import open_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    measuring.add_arguments(parser)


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
    model = open_model(options)
    loading = time.perf_counter() - start
    calls = measuring.Calls(model, options)
    first = calls.time_next()
    times = measuring.timings(calls, options.runs)
    fastest, low, median, high = map(duration, np.percentile(times, [0, 10, 50, 90]))
    facts = [
        *calls.conditions(),
        ("Median", f"{median} over {len(times):,} run{'s' * (len(times) > 1)}"),
        ("Spread", f"{low} to {high} (10th to 90th percentile); fastest {fastest}"),
        ("First result", f"{duration(loading + first)} ({duration(loading)} to load, {duration(first)} to run)"),
        *_memory(),
    ]
    print_facts(facts)
