"""Times every feature beside the fastest of Caffe2, PyTorch and ONNX Runtime, and prints the worst ratios first.

python benchmarks/wide.py [SUITE[/PART_OF_A_LABEL] ...] [--caffe2-python PYTHON] [--torch-python PYTHON]

The cases are in suites/. Each engine has a process of its own, and they take turns in several rounds, so that a busy
moment slows them all. A time is the best of all rounds. Where a case has results, the engines must agree on them.
It exits with 1 if they don't, or if a case is slower than --at-least allows.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from suites import CAFFE2, ORT, OURS, PEERS, TORCH
from suites.worker import ANSWER

TOLERANCE = 0.01  # PyTorch's sparse Adagrad merges repeated rows first, and Caffe2's applies them in turn
PAUSE_SECONDS = 0.05  # for the last engine's threads to stop spinning


class Engine(subprocess.Popen[str]):
    """A process that runs suites/worker.py."""

    def __init__(self, name: str, python: str, threads: int) -> None:
        limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
        super().__init__(
            [python, "-m", "suites.worker", name, str(threads)],
            bufsize=1,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parent,
            env=os.environ | limits,
        )
        self.name = name

    def ask(self, *request: object) -> Any:
        assert self.stdout is not None
        print(json.dumps(request), file=self.stdin)
        for line in self.stdout:
            if line.startswith(ANSWER):
                return json.loads(line[len(ANSWER) :])
        raise SystemExit(f"{self.name}'s process ended with status {self.wait()}")


class Row(NamedTuple):
    label: str
    seconds: dict[str, float]
    agreed: bool

    @property
    def speedup(self) -> float:
        """Over the fastest peer; infinite if none has the case."""
        return min((time for name, time in self.seconds.items() if name != OURS), default=math.inf) / self.seconds[OURS]


def race(suite: str, label: str, engines: list[Engine], options: argparse.Namespace) -> Row:
    ours, settings = engines[0].ask("prepare", label)
    results = {engines[0]: ours}
    for peer in engines[1:]:
        if answer := peer.ask("prepare", label, *settings):
            results[peer] = answer[0]
    agreed = all(math.isclose(a, b, rel_tol=TOLERANCE) for theirs in results.values() for a, b in zip(ours, theirs))
    best = {engine.name: math.inf for engine in results}
    for _ in range(options.rounds):
        for engine in results:
            time.sleep(PAUSE_SECONDS * (options.threads > 1))
            best[engine.name] = min(best[engine.name], engine.ask("time", options.seconds / options.rounds))
    return Row(f"{suite}/{label}", best, agreed)


def run_suites(parts: dict[str, list[str]], options: argparse.Namespace) -> Iterator[Row]:
    pythons = {OURS: sys.executable, CAFFE2: options.caffe2_python, TORCH: options.torch_python, ORT: sys.executable}
    for suite, words in parts.items():
        with ExitStack() as stack:
            names = [name for name in (OURS, *PEERS[suite]) if pythons[name]]
            engines = [stack.enter_context(Engine(name, pythons[name], options.threads)) for name in names]
            for engine in engines:
                engine.ask("open", suite)
            while label := engines[0].ask("find", words):
                yield race(suite, label, engines, options)


def print_table(rows: list[Row]) -> None:
    names = [name for name in (OURS, CAFFE2, TORCH, ORT) if any(name in row.seconds for row in rows)]
    print("peer / ours", *(f"{name + ' us':>16}" for name in names), " case")
    for row in sorted(rows, key=lambda row: row.speedup):
        times = (f"{row.seconds[name] * 1e6:,.1f}" if name in row.seconds else "-" for name in names)
        speedup = f"{row.speedup:.2f}" if len(row.seconds) > 1 else "-"
        print(
            f"{speedup:>11}", *(f"{cell:>16}" for cell in times), "", row.label + " RESULTS DIFFER" * (not row.agreed)
        )
    if speedups := [row.speedup for row in rows if len(row.seconds) > 1]:
        print(f"{statistics.geometric_mean(speedups):11.2f}  in geometric mean, of {len(speedups)} cases")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", metavar="SUITE[/PART_OF_A_LABEL]", help=f"of {', '.join(PEERS)} (default: all)")
    add("--caffe2-python", metavar="PATH", help="a Python that has Caffe2 (default: leave Caffe2 out)")
    add("--torch-python", metavar="PATH", help="a Python that has PyTorch (default: leave it out)")
    add("--threads", type=int, default=1, help="for each engine (default: 1)")
    add("--seconds", type=float, default=0.06, help="the least that an engine spends on a case (default: 0.06)")
    add("--rounds", type=int, default=3, help="to divide that into (default: 3)")
    add("--at-least", type=float, default=0.9, metavar="RATIO", help="of the fastest peer's speed (default: 0.9)")
    options = parser.parse_args()
    parts: dict[str, list[str]] = {}
    for name in options.names or PEERS:
        suite, _, word = name.partition("/")
        parts.setdefault(suite, []).append(word)
    if set(parts) - set(PEERS) or options.rounds < 1:
        parser.error(f"the suites are {', '.join(PEERS)}, and --rounds must be positive")
    rows = list(run_suites(parts, options))
    if not rows:
        parser.error(f"no case matches {options.names}")
    print_table(rows)
    sys.exit(not all(row.agreed and row.speedup >= options.at_least for row in rows))


if __name__ == "__main__":
    main()
