"""Times the cases in benchmarks/operators/ beside Caffe2 and a plain memory copy, at scale 1 and scale 10.

Each module there defines `cases(scale)`, which yields (label, operator type, inputs, number of outputs, arguments).
A time is the best of many runs of a one-operator net. The copy moves as many bytes as the inputs and outputs hold:
it reads half and writes half.

This file also runs under Caffe2's Python, which may be 3.9 and has no caffe_lite.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

SCALES = (1, 10)
RESULT = "result: "  # marks the lines of Caffe2's process that are ours


def selected_cases(words: list[str]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each case as (key, case). A word selects a whole family by its name, or the labels that contain it."""
    modules = sorted(Path(__file__).with_name("operators").glob("*.py"))
    parts = [word.lower() for word in words if word not in {path.stem for path in modules}]
    for path in modules:
        whole = not words or path.stem in words
        if whole or parts:
            cases = runpy.run_path(str(path))["cases"]
            for scale in SCALES:
                for label, *case in cases(scale):
                    if whole or any(part in label.lower() for part in parts):
                        yield f"{label} x{scale}", tuple(case)


def best_time(run: Callable[[], object], seconds: float) -> float:
    run()
    timer = timeit.Timer(run)
    once = max(timer.timeit(1), 1e-7)
    calls = max(1, int(1e-3 / once))
    return min(timer.repeat(max(3, int(seconds / (once * calls))), calls)) / calls


def time_case(package: str, case: tuple[Any, ...], outputs: list[str], seconds: float) -> tuple[float, int]:
    """The seconds for one run, and the bytes in the inputs and outputs."""
    core, workspace = (importlib.import_module(f"{package}.python.{name}") for name in ("core", "workspace"))
    kind, arrays, _, arguments = case
    inputs = [f"in{index}" for index in range(len(arrays))]
    workspace.ResetWorkspace()
    for name, array in zip(inputs, arrays):
        workspace.FeedBlob(name, array)
    net = core.Net("timed")
    net.Proto().op.extend([core.CreateOperator(kind, inputs, outputs, **arguments)])
    workspace.CreateNet(net)
    best = best_time(partial(workspace.RunNet, net.Name()), seconds)
    return best, sum(array.nbytes for array in [*arrays, *workspace.FetchBlobs(outputs)])


def time_caffe_lite(options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    import caffe_lite
    from caffe_lite.ops import registry

    caffe_lite.set_num_threads(options.threads)
    rows = {}
    for key, case in selected_cases(options.labels):
        kind, _, count, _ = case
        updates = getattr(registry.find(kind), "updates", {})  # parameters are updated in place, in both engines
        outputs = [f"in{updates[index]}" if index in updates else f"out{index}" for index in range(count)]
        seconds, nbytes = time_case("caffe_lite", case, outputs, options.seconds)
        source, target = np.ones((2, nbytes // 2), np.uint8)
        copy = best_time(partial(np.copyto, target, source), options.seconds / 4)
        rows[key] = {"outputs": outputs, "ours": seconds, "copy": copy}
    return rows


def serve_as_caffe2(options: argparse.Namespace) -> None:
    """Reads each case's output names from stdin, and prints its time."""
    outputs = json.load(sys.stdin)
    flags = [f"--caffe2_{library}_num_threads={options.threads}" for library in ("omp", "mkl")]
    importlib.import_module("caffe2.python.workspace").GlobalInit(["caffe2", "--caffe2_log_level=3", *flags])
    for key, case in selected_cases(options.labels):
        try:
            seconds, _ = time_case("caffe2", case, outputs[key], options.seconds)
        except RuntimeError as error:
            print(f"Caffe2 cannot run {key}: {str(error)[:200]}", file=sys.stderr)
        else:
            print(RESULT + json.dumps([key, seconds]), flush=True)


def time_caffe2(options: argparse.Namespace, rows: dict[str, dict[str, Any]]) -> dict[str, float]:
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(options.threads))
    done = subprocess.run(
        [options.caffe2_python, __file__, "--as-caffe2", *sys.argv[1:]],
        input=json.dumps({key: row["outputs"] for key, row in rows.items()}),
        env={**os.environ, **threads},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode:
        print(f"Caffe2's process ended with status {done.returncode}; some times are missing.", file=sys.stderr)
    return dict(json.loads(line[len(RESULT) :]) for line in done.stdout.splitlines() if line.startswith(RESULT))


def print_table(rows: dict[str, dict[str, Any]], theirs: dict[str, float]) -> None:
    width = max(map(len, rows))

    def line(label: str, *cells: str) -> None:
        print(f"{label:<{width}}", *(f"{cell:>13}" for cell in cells))

    line("case", "caffe_lite us", "Caffe2 us", "copy us", "Caffe2 / ours", "ours / copy", "growth")
    speedups = {key: seconds / rows[key]["ours"] for key, seconds in theirs.items()}
    for label in dict.fromkeys(key.rpartition(" x")[0] for key in rows):
        keys = [key for scale in SCALES if (key := f"{label} x{scale}") in rows]
        for key in keys:
            ours, copy = rows[key]["ours"], rows[key]["copy"]
            times = ["-" if value is None else f"{value * 1e6:,.1f}" for value in (ours, theirs.get(key), copy)]
            growth = "" if key == keys[0] else f"{ours / rows[keys[0]]['ours']:.1f}"
            line(key, *times, f"{speedups[key]:.2f}" if key in speedups else "-", f"{ours / copy:.2f}", growth)
    print(
        f"\nours / copy: geometric mean {statistics.geometric_mean(r['ours'] / r['copy'] for r in rows.values()):.2f}"
    )
    if speedups:
        lowest = min(speedups, key=speedups.__getitem__)
        mean = statistics.geometric_mean(speedups.values())
        print(f"Caffe2 / ours: geometric mean {mean:.2f} of {len(speedups)}; lowest {speedups[lowest]:.2f} ({lowest})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", nargs="*", metavar="LABEL", help="a family's name, or part of a label (default: all)")
    parser.add_argument("--caffe2-python", metavar="PATH", help="a Python that has Caffe2 (default: leave Caffe2 out)")
    parser.add_argument("--threads", type=int, default=1, help="for each engine (default: 1)")
    parser.add_argument("--seconds", type=float, default=0.2, help="to spend on each timing (default: 0.2)")
    parser.add_argument("--as-caffe2", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_caffe2:
        serve_as_caffe2(options)
    elif rows := time_caffe_lite(options):
        print_table(rows, time_caffe2(options, rows) if options.caffe2_python else {})
    else:
        parser.error(f"no case matches {options.labels}")


if __name__ == "__main__":
    main()
