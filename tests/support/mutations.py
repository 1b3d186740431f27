"""Makes wrong inputs from the operators' own cases (spoiling.py), and checks what comes of them (trials.py).

The seed, the operator and a case's number decide the case, so `--first NUMBER --each 1 OPERATOR` repeats one. The
cases run in a child process, which is replaced when one of them crashes or hangs.
"""

import argparse
import faulthandler
import io
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from contextlib import redirect_stderr
from functools import cache

import numpy as np
from harness import all_cases
from spoiling import spoil
from trials import Subject

import caffe_lite
from caffe_lite import _build
from caffe_lite._ext import cpu

COUNTS = ["cases", "ran", "refused", "second runs", "Predictors", "inferences", "backward passes", "faults", "crashes"]
MOST_CASES = 40  # of an operator's, to spoil
MOST_ITEMS = 5000  # in the inputs of such a case, unless the operator has no smaller one
MEMORY_ROOM = 32 << 20  # for a case's tensors
MEMORY_CAP = 2 << 30  # for Python's own objects too
CPU_SECONDS, IDLE_SECONDS = 10, 600  # after which a case hangs
MOST_REPORTS = 3  # for an operator
MOST_CRASHES = 200  # after which something is wrong with all the cases


@cache
def cases_by_kind():
    found = defaultdict(list)
    for case in all_cases():
        found[case.kind].append(case)
    return dict(sorted(found.items()))


def cases_to_spoil(kind):
    sizes = {case: sum(array.size for array in case.inputs) for case in cases_by_kind()[kind]}
    small = [case for case, size in sizes.items() if size <= max(MOST_ITEMS, min(sizes.values()))]
    return random.Random(kind).sample(small, min(len(small), MOST_CASES))


class Run:
    """Numbers all the cases in one row. A child process goes along it, and keeps its place in shared memory."""

    def __init__(self, options, processes):
        self.options, self.kinds = options, options.operators or list(cases_by_kind())
        self.total = len(self.kinds) * options.each
        self.counts, self.running = processes.RawArray("q", len(COUNTS)), processes.RawArray("c", 2000)

    def count(self, name):
        return self.counts[COUNTS.index(name)]

    def tally(self, name):
        self.counts[COUNTS.index(name)] += 1

    def work(self, folder):
        guard_process()
        while (place := self.count("cases")) < self.total:
            os.chdir(tempfile.mkdtemp(dir=folder))  # for the operators that write files
            with redirect_stderr(io.StringIO()):  # what Print writes
                self.try_operator(self.kinds[place // self.options.each], place % self.options.each)

    def try_operator(self, kind, start):
        cases, subject_of, reports = cases_to_spoil(kind), cache(Subject), 0
        caffe_lite.flags.memory_limit = cpu.memory_in_use() + MEMORY_ROOM
        for number in range(self.options.first + start, self.options.first + self.options.each):
            self.tally("cases")
            if hasattr(signal, "setitimer"):
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            rng = random.Random(f"{self.options.seed} {kind} {number}")
            self.running.value = f"{kind} {number}".encode()
            subject = subject_of(rng.choice(cases))
            spoilt = spoil(rng, subject.good)
            if self.options.each == 1:
                print(spoilt, flush=True)
            try:
                subject.attempt(rng, spoilt, self.tally)
            except MemoryError:  # in feeding or fetching for the trial; a run's own is judged as its outcome
                continue
            except Exception as error:
                self.tally("faults")
                if (reports := reports + 1) <= MOST_REPORTS:
                    detail = error if isinstance(error, AssertionError) else traceback.format_exc(-2)
                    print(f"FAULT {kind} {number}: {spoilt}\n    {detail}", flush=True)


def guard_process():
    """Keeps a case from taking the machine, and has a crash or a hang show where it is."""
    caffe_lite.set_num_threads(1)
    if sys.platform == "linux" and not _build.SANITIZE:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    if not _build.SANITIZE:
        faulthandler.enable()
    if hasattr(signal, "SIGPROF"):
        faulthandler.register(signal.SIGPROF, chain=True)
    np.seterr(all="ignore")


def supervise(run, processes, folder):
    while run.count("cases") < run.total and run.count("crashes") < MOST_CRASHES:
        first, place = run.count("cases"), None
        child = processes.Process(target=run.work, args=[folder])
        child.start()
        while child.is_alive() and place != run.count("cases"):
            place = run.count("cases")
            child.join(IDLE_SECONDS)
        child.kill()
        child.join()
        if run.count("cases") == first:
            sys.exit("the child process ended before its first case")
        if child.exitcode:
            run.tally("crashes")
            print(f"CRASH {run.running.value.decode()}: exit code {child.exitcode}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="default: all")
    parser.add_argument("--each", type=int, default=15, help="cases for each operator")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.operators) - set(cases_by_kind()):
        parser.error(f"there are no cases for {', '.join(unknown)}")
    processes = multiprocessing.get_context("spawn" if sys.platform in ("win32", "darwin") else "fork")
    run, start = Run(options, processes), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        supervise(run, processes, folder)
    counts = ", ".join(f"{run.count(name):,} {name}" for name in COUNTS)
    print(f"{len(run.kinds)} operators in {time.monotonic() - start:.0f} s: {counts} or hangs")
    return run.count("faults") + run.count("crashes") > 0


if __name__ == "__main__":
    sys.exit(main())
