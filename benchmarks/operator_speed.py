"""Times the cases in benchmarks/operators/ beside Caffe2 and a plain memory copy, at scale 1 and scale 10.

Each module there defines `cases(scale)`, which yields (label, operator type, inputs, number of outputs, arguments).
A time is the best of many runs of a one-operator net. The engines take turns in several rounds, so that a busy moment
slows both. The copy moves as many bytes as the inputs and outputs hold: it reads half and writes half.

This file also runs under Caffe2's Python, which may be 3.9 and has no caffe_lite.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import runpy
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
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


def load_case(package: str, case: tuple[Any, ...], outputs: list[str]) -> Callable[[], object]:
    """Fills the package's workspace with the case, and gives the function that runs it."""
    core, workspace = (importlib.import_module(f"{package}.python.{name}") for name in ("core", "workspace"))
    kind, arrays, _, arguments = case
    inputs = [f"in{index}" for index in range(len(arrays))]
    workspace.ResetWorkspace()
    for name, array in zip(inputs, arrays):
        workspace.FeedBlob(name, array)
    net = core.Net("timed")
    net.Proto().op.extend([core.CreateOperator(kind, inputs, outputs, **arguments)])
    workspace.CreateNet(net)
    return partial(workspace.RunNet, net.Name())


def serve_as_caffe2(options: argparse.Namespace) -> None:
    """Goes through the same cases and rounds. Each round waits for the output names on stdin, and prints its time."""
    flags = [f"--caffe2_{library}_num_threads={options.threads}" for library in ("omp", "mkl")]
    importlib.import_module("caffe2.python.workspace").GlobalInit(["caffe2", "--caffe2_log_level=3", *flags])
    for key, case in selected_cases(options.labels):
        run = None
        for _ in range(options.rounds):
            outputs = json.loads(input())
            try:
                run = run or load_case("caffe2", case, outputs)
                seconds = best_time(run, options.seconds / options.rounds)
            except RuntimeError as error:
                print(f"Caffe2 cannot run {key}: {str(error)[:200]}", file=sys.stderr)
                seconds = math.inf
            print(f"{RESULT}{seconds}", flush=True)


def start_caffe2(options: argparse.Namespace) -> subprocess.Popen[bytes]:
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(options.threads))
    command = [options.caffe2_python, __file__, "--as-caffe2", *sys.argv[1:]]
    return subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={**os.environ, **threads})


def ask_caffe2(process: subprocess.Popen[bytes], outputs: list[str]) -> float:
    """The time of Caffe2's next round: infinite if it refuses the case, or if its process has ended."""
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(OSError):
        process.stdin.write(f"{json.dumps(outputs)}\n".encode())
    lines = map(bytes.decode, process.stdout)
    return next((float(line[len(RESULT) :]) for line in lines if line.startswith(RESULT)), math.inf)


def time_cases(options: argparse.Namespace, caffe2: subprocess.Popen[bytes] | None) -> dict[str, dict[str, float]]:
    import caffe_lite
    from caffe_lite.ops.schema import registry
    from caffe_lite.python import workspace

    caffe_lite.set_num_threads(options.threads)
    rows = {}
    for key, case in selected_cases(options.labels):
        kind, arrays, count, _ = case
        updates = getattr(registry.find(kind), "updates", {})  # parameters are updated in place, in both engines
        outputs = [f"in{updates[index]}" if index in updates else f"out{index}" for index in range(count)]
        run = load_case("caffe_lite", case, outputs)
        ours = theirs = math.inf
        for _ in range(options.rounds):
            if caffe2:
                theirs = min(theirs, ask_caffe2(caffe2, outputs))
            ours = min(ours, best_time(run, options.seconds / options.rounds))
        nbytes = sum(array.nbytes for array in [*arrays, *workspace.FetchBlobs(outputs)])
        source, target = np.ones((2, nbytes // 2), np.uint8)
        copy = best_time(partial(np.copyto, target, source), options.seconds / 4)
        rows[key] = {"ours": ours, "theirs": theirs, "copy": copy}
    return rows


def print_table(rows: dict[str, dict[str, float]]) -> None:
    theirs = {key: row["theirs"] for key, row in rows.items() if row["theirs"] < math.inf}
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
    parser.add_argument("--rounds", type=int, default=5, help="to divide each timing into (default: 5)")
    parser.add_argument("--as-caffe2", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_caffe2:
        serve_as_caffe2(options)
        return
    with start_caffe2(options) if options.caffe2_python else nullcontext() as caffe2:
        rows = time_cases(options, caffe2)
    if caffe2 and caffe2.returncode:
        print(f"Caffe2's process ended with status {caffe2.returncode}; some times are missing.", file=sys.stderr)
    if not rows:
        parser.error(f"no case matches {options.labels}")
    print_table(rows)


if __name__ == "__main__":
    main()
