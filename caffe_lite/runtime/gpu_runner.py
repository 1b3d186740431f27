"""Runs a workspace's net so that each stretch of GPU steps whose blobs stay where they are is one graph."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from caffe_lite._ext.executor import Program, Step
from caffe_lite.gpu.device import Gpu
from caffe_lite.ops.execution.gpu_capture import capture, may_capture
from caffe_lite.ops.execution.gpu_step import GpuStep, Ready
from caffe_lite.ops.schema.operator import Runnable

STEADY_RUNS = 3  # in which the same steps have repeated themselves, before they are captured
FEWEST_STEPS = 3  # of a stretch


class _Stretch:
    """The guards are asked in the steps' order and count their writes, so the graph runs only where each step would."""

    def __init__(self, gpu: Gpu, ready: Sequence[Ready], program: Program) -> None:
        self._gpu, self._program, self._record = gpu, program, gpu.record
        self._guards = [each.guard.holds for each in ready]
        self._capture = capture(gpu, [each.recording for each in ready], self._record.address)
        self._checks = bool(self._capture and self._capture.checks)

    def run(self, times: int = 1) -> None:
        for _ in range(times):
            reports_here = not self._checks or self._gpu.record is self._record
            if self._capture and reports_here and all(holds() for holds in self._guards):
                try:
                    self._gpu.driver.enqueue([self._capture.graph.work])
                finally:
                    self._record.armed |= self._checks
            else:
                self._program.run()


class GpuRunner:
    """Stands in for `plain`, which runs the steps one by one."""

    def __init__(self, steps: Sequence[Step], plain: Runnable, flush_denormals: bool) -> None:
        self._steps, self._plain = steps, plain
        self._program_of = partial(Program, flush_denormals=flush_denormals, keeps_temporaries=True)
        self._binders = {
            at: step.binder
            for at, step in enumerate(steps)
            if isinstance(step.binder, GpuStep) and may_capture(step.binder.gpu)
        }
        self._parts: list[Runnable] = [plain]
        self._last: dict[int, Ready | None] = {}
        self._repeated: dict[int, Ready] = {}  # the steps whose last run was the same as the one before
        self._steady_runs = 0

    def run(self, times: int = 1) -> None:
        for _ in range(times):
            for part in self._parts:
                part.run()
            self._watch()

    def _watch(self) -> None:
        before, self._last = self._last, {at: binder.ready for at, binder in self._binders.items()}
        repeated = {
            at: ready
            for at, ready in self._last.items()
            if ready and ready is before.get(at) and not ready.recording.varies
        }
        self._steady_runs = self._steady_runs + 1 if repeated == self._repeated else 1
        self._repeated = repeated
        if self._steady_runs == STEADY_RUNS and repeated:
            self._parts = [self._plain]  # the old graphs' memory goes first
            self._parts = self._divided()

    def _divided(self) -> list[Runnable]:
        """A net that is mostly other steps stays whole, since `plain` may run its branches at once."""
        cards = [self._binders[at].gpu if at in self._repeated else None for at in range(len(self._steps))]
        runs = [(gpu, list(places)) for gpu, places in groupby(range(len(cards)), cards.__getitem__)]
        runs = [(gpu if len(places) >= FEWEST_STEPS else None, places) for gpu, places in runs]
        if 2 * sum(len(places) for gpu, places in runs if gpu) < len(cards):
            return [self._plain]
        parts: list[Runnable] = []
        for gpu, places in runs:
            program = self._program_of([self._steps[at] for at in places])
            parts.append(_Stretch(gpu, [self._repeated[at] for at in places], program) if gpu else program)
        return parts
