"""One engine's process. Each line of stdin is a JSON list: the name of a method of `Worker`, and its arguments."""

from __future__ import annotations

import importlib
import json
import sys
import timeit
from typing import Any

from suites import CAFFE2, OURS, PEERS, Work

ANSWER = "answer: "  # marks our lines among whatever the engine prints
SHORTEST_SAMPLE = 5e-4


class Worker:
    def __init__(self, engine: str, threads: int) -> None:
        self.engine, self.threads = engine, threads
        self.label = ""
        self.work: Work

    def open(self, suite: str) -> None:
        if self.engine == OURS:
            importlib.import_module("caffe_lite.compat").install()
        if self.engine in (OURS, CAFFE2) and CAFFE2 in PEERS[suite]:
            flags = [f"--caffe2_{library}_num_threads={self.threads}" for library in ("omp", "mkl")]
            importlib.import_module("caffe2.python.workspace").GlobalInit(["caffe2", "--caffe2_log_level=3", *flags])
        self.cases = importlib.import_module(f"suites.{suite}").cases(self.engine, self.threads)

    def find(self, words: list[str]) -> str | None:
        """Moves on to the next case whose label has one of the words."""
        for label, set_up in self.cases:
            if any(word.lower() in label.lower() for word in words):
                self.label, self.set_up = label, set_up
                return label
        return None

    def prepare(self, label: str, *settings: object) -> list[list[Any]] | None:
        """Gives the case's results and settings, or None if this engine is a peer that cannot run it."""
        while self.label != label:
            self.label, self.set_up = next(self.cases)
        try:
            self.work = self.set_up(*settings)
            self.sample(1)
        except Exception as error:
            if self.engine == OURS:
                raise RuntimeError(f"cannot run {label}") from error
            print(f"{self.engine} cannot run {label}: {str(error)[:200]}", file=sys.stderr)
            return None
        return [list(self.work.results), list(self.work.settings)]

    def sample(self, calls: int) -> float:
        if self.work.reset:
            self.work.reset()
        return timeit.timeit(self.work.run, number=calls) / calls

    def time(self, seconds: float) -> float:
        """The shortest run in about that time."""
        once = self.sample(1)
        calls = 1 if self.work.reset else max(1, int(SHORTEST_SAMPLE / once))
        deadline = timeit.default_timer() + seconds - once
        while timeit.default_timer() < deadline:
            once = min(once, self.sample(calls))
        return once / self.work.count


if __name__ == "__main__":
    worker = Worker(sys.argv[1], int(sys.argv[2]))
    for method, *arguments in map(json.loads, sys.stdin):
        print(ANSWER + json.dumps(getattr(worker, method)(*arguments)), flush=True)
