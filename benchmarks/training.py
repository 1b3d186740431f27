"""Times one training step (forward, backward and update) on caffe_lite, Caffe2 and eager PyTorch.

Each engine has a process of its own, and they take turns. All start from the same weights and repeat one batch; the
losses of their first steps must agree before anything is timed. A figure is the shortest step of all rounds.
training_data.py has the sizes, training_nets.py the Caffe2 program and training_torch.py its PyTorch twin.
"""

from __future__ import annotations

import argparse
import importlib
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from training_data import BATCHES

OURS = "caffe_lite"
ANSWER = "answer: "
CHECKED_STEPS = 3
TOLERANCE = 0.01  # PyTorch's sparse Adagrad merges repeated rows first, and Caffe2's applies them in turn
PAUSE_SECONDS = 0.25  # for the last engine's threads to stop spinning


def serve(engine: str, threads: int) -> None:
    """Answers a model's name with its first losses, and a number of seconds with the shortest step in that time."""
    if engine == OURS:
        importlib.import_module("caffe_lite.compat").install()
    prepare = importlib.import_module("training_torch" if engine == "PyTorch" else "training_nets").prepare
    for request in map(str.strip, sys.stdin):
        if request in BATCHES:
            step = prepare(request, threads)
            print(ANSWER, *(step() for _ in range(CHECKED_STEPS)), flush=True)
            continue
        times: list[float] = []
        while sum(times) < float(request):
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        print(ANSWER, min(times), flush=True)


class Engine(subprocess.Popen):  # type: ignore[type-arg]  # Python 3.9 runs this file too
    def __init__(self, name: str, python: str, threads: int) -> None:
        limits = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(threads))
        command = [python, __file__, "--serve", name, "--threads", str(threads)]
        super().__init__(command, 1, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | limits)
        self.name = name

    def ask(self, request: object) -> list[float]:
        assert self.stdout is not None
        print(request, file=self.stdin)
        for line in self.stdout:
            if line.startswith(ANSWER):
                return [float(word) for word in line[len(ANSWER) :].split()]
        raise SystemExit(f"{self.name}'s process ended with status {self.wait()}")


def race(model: str, engines: list[Engine], options: argparse.Namespace) -> list[float]:
    losses = {engine.name: engine.ask(model) for engine in engines}
    for theirs in losses.values():
        if not all(math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(losses[OURS], theirs)):
            raise SystemExit(f"the losses of {model} disagree: {losses}")
    best = [math.inf] * len(engines)
    for _ in range(options.rounds):
        for at, engine in enumerate(engines):
            time.sleep(PAUSE_SECONDS)
            best[at] = min(best[at], *engine.ask(options.seconds))
    return best


def report(pythons: dict[str, str], threads: int, options: argparse.Namespace) -> None:
    def line(label: str, *cells: str) -> None:
        print(f"{label:<16}", *(f"{cell:>15}" for cell in cells), flush=True)

    titles = [*(f"{name} ms" for name in pythons), *(f"{name} / ours" for name in pythons if name != OURS)]
    line(f"{threads} thread{'s' * (threads > 1)}", *titles)
    ratios = []
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(name, python, threads)) for name, python in pythons.items()]
        for model in options.models or BATCHES:
            times = race(model, engines, options)
            ratios.append([seconds / times[0] for seconds in times[1:]])
            line(model, *(f"{seconds * 1e3:,.2f}" for seconds in times), *(f"{ratio:.2f}" for ratio in ratios[-1]))
    if len(pythons) > 1:
        line("geometric mean", *[""] * len(pythons), *(f"{statistics.geometric_mean(c):.2f}" for c in zip(*ratios)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(BATCHES)} (default: all)")
    parser.add_argument("--caffe2-python", metavar="PATH", help="a Python that has Caffe2 (default: leave Caffe2 out)")
    parser.add_argument("--torch-python", metavar="PATH", help="a Python that has PyTorch (default: leave it out)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for each engine (default: 1 2)")
    parser.add_argument("--rounds", type=int, default=5, help="the turns that each engine gets (default: 5)")
    parser.add_argument("--seconds", type=float, default=0.5, help="the least length of a turn (default: 0.5)")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, *options.threads)
        return
    if set(options.models) - set(BATCHES) or options.rounds < 1 or not options.seconds > 0:
        parser.error(f"the models are {', '.join(BATCHES)}, and --rounds and --seconds must be positive")
    pythons = {OURS: sys.executable, "Caffe2": options.caffe2_python, "PyTorch": options.torch_python}
    for threads in options.threads:
        report({name: python for name, python in pythons.items() if python}, threads, options)


if __name__ == "__main__":
    main()
