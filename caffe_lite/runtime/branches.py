"""Runs the independent branches of a `dag` or `async_*` net at once, where that measures faster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from time import perf_counter

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.cpu import get_num_threads
from caffe_lite._ext.executor import Branches, Program, Step
from caffe_lite._ext.locking import BlobLock
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.execution.binding import BlobBinder, OperatorBinder
from caffe_lite.proto.nets import nets_in

_TRIALS = 3  # of each way, in turns
_RUNS_BETWEEN_TRIALS = 32, 512  # doubling from the one to the other: sizes and the machine's load change
_LEAST_SECONDS = 2e-5  # of a run that is worth dividing
_LEAST_GAIN = 1.03


def _has_effects(step: Step) -> bool:
    """Beyond its outputs. The steps on a GPU share its stream."""
    if not isinstance(step.binder, OperatorBinder):
        return True
    return not (step.binder.operator.is_pure or isinstance(step.binder.operator, RandomOperator))


def _may_use_any_blob(step: Step) -> bool:
    if not isinstance(step.binder, BlobBinder):
        return False
    operator = step.binder.blob_operator
    has_nets = next(nets_in([operator.definition]), None) is not None
    return has_nets or operator.finds_blobs or bool(operator.reaches_outside(operator.definition))


def followers_of(steps: Sequence[Step], aliases: Iterable[tuple[Blob, Blob]] = ()) -> list[list[int]]:
    """For each step, the later ones that must wait for it if every result is to be as when they run in order."""
    also_written: defaultdict[object, list[Blob]] = defaultdict(list)
    for written, other in aliases:
        also_written[written].append(other)
    effects, everything = object(), object()  # as if they were blobs
    writer: dict[object, int] = {}
    readers: defaultdict[object, list[int]] = defaultdict(list)  # since the last write
    followers: list[list[int]] = [[] for _ in steps]
    for index, step in enumerate(steps):
        reads: set[object] = {*step.inputs, everything}
        writes: set[object] = {each for blob in step.outputs for each in (blob, *also_written[blob])}
        if _has_effects(step):
            writes.add(effects)
        if _may_use_any_blob(step):
            writes.add(everything)
        earlier = {writer[blob] for blob in reads | writes if blob in writer}
        for blob in writes:
            earlier.update(readers.pop(blob, ()))
            writer[blob] = index
        for blob in reads - writes:
            readers[blob].append(index)
        for each in earlier:
            followers[each].append(index)
    return followers


class BranchRunner:
    """Stands in for the Program of a net. It times both ways now and then, and takes the faster in between."""

    def __init__(self, program: Program, lock: BlobLock, most_lanes: int = 0) -> None:
        """`most_lanes` is 0 for as many as there are threads."""
        self._program, self._lock, self._most_lanes = program, lock, most_lanes
        self._aliases: set[tuple[Blob, Blob]] = set()  # all that have been seen
        self._branches: Branches | None = None
        self._threads = 0
        self._trials: list[float] = []  # the seconds of runs in order and at once, in turns
        self._runs_left = 1  # until the next trials; the first run binds the steps
        self._interval = _RUNS_BETWEEN_TRIALS[0]
        self.at_once = False

    def run(self, times: int = 1) -> None:
        if 0 < times <= self._runs_left and not self.at_once:  # the nets for which a call's cost counts
            self._runs_left -= times
            self._program.run(times)
            return
        while times > 0:
            count = max(min(times, self._runs_left), 1)
            if self._runs_left == 0:
                self._try()
            else:
                self._runs_left -= count
                self._run(self.at_once, count)
            times -= count

    def _run(self, at_once: bool, times: int) -> None:
        if not at_once:
            self._program.run(times)
            return
        for _ in range(times):
            self._planned().run(self._knows_aliases)

    def _try(self) -> None:
        at_once = len(self._trials) % 2 == 1
        if at_once:
            self._planned()
        started = perf_counter()
        self._run(at_once, 1)
        self._trials.append(perf_counter() - started)
        if self._trials[0] < _LEAST_SECONDS or self._lanes() == 1:
            self._decide(at_once=False)
        elif len(self._trials) == 2 * _TRIALS:
            self._decide(at_once=min(self._trials[::2]) > _LEAST_GAIN * min(self._trials[1::2]))

    def _decide(self, at_once: bool) -> None:
        self.at_once, self._trials, self._runs_left = at_once, [], self._interval
        self._interval = min(2 * self._interval, _RUNS_BETWEEN_TRIALS[1])
        if not at_once:
            self._branches = None  # and with it the lanes' working memory

    def _lanes(self) -> int:
        return min(get_num_threads(), self._most_lanes or get_num_threads())

    def _knows_aliases(self) -> bool:
        return self._lock.aliases() <= self._aliases

    def _planned(self) -> Branches:
        if self._branches is None or self._threads != get_num_threads() or not self._knows_aliases():
            self._branches, self._threads = None, get_num_threads()
            self._aliases |= self._lock.aliases()
            self._branches = Branches(self._program, followers_of(self._program.steps, self._aliases), self._lanes())
        return self._branches
