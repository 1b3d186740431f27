"""Clocks, and timers that report to the process's statistics."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, OperatorError, Spec, arg, register
from caffe_lite.ops.control.statistics import PROCESS_STATISTICS, Reporting
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.contents import content_of, write_values


@dataclass
class Timer:
    keys: tuple[bytes, bytes]
    start: int | None = None  # while it runs


@register()
class TimerBegin(Reporting):
    """Starts a timer, whose end adds to the process's counters `<name>/time_ns/sum` and `<name>/time_ns/count`."""

    inputs = ""
    outputs = "timer"
    counter_name: str | None = arg(None, "The name; by default the output's.")

    def prepare(self, scope: Scope) -> Action:
        name = self.definition.output[0] if self.counter_name is None else self.counter_name
        keys = f"{name}/time_ns/sum".encode(), f"{name}/time_ns/count".encode()
        PROCESS_STATISTICS.add(keys, (0, 0))
        return lambda inputs, outputs: outputs[0].reset(Timer(keys, time.perf_counter_ns()))


class _OnTimer(Reporting):
    inputs = "timer"
    outputs = "nanoseconds"
    ends: ClassVar[bool] = True
    shape: ClassVar[tuple[int, ...]] = ()

    def check_arguments(self) -> None:
        self.timer_name = self.definition.input[0]

    def infer(self, timer: Spec) -> Spec:
        return Spec(self.shape, INT64)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        now, timer = time.perf_counter_ns(), content_of(inputs[0], self.timer_name, Timer)
        if timer.start is None:
            raise OperatorError("the timer has already ended")
        elapsed = now - timer.start
        if self.ends:
            timer.start = None
            PROCESS_STATISTICS.add(timer.keys, (elapsed, 1))
        for blob in outputs:
            write_values(blob, [elapsed] if self.shape else elapsed)


@register()
class TimerGet(_OnTimer):
    """The nanoseconds since a timer began, as an int64 scalar."""

    ends = False


@register()
class TimerEnd(_OnTimer):
    """Ends a timer."""

    outputs = ""


@register()
class TimerGetAndEnd(_OnTimer):
    """Ends a timer, and gives its nanoseconds as an int64 vector of one item."""

    shape = (1,)


@register()
class WallClockTime(Reporting):
    """The nanoseconds since 1970, as an int64 scalar."""

    inputs = ""
    outputs = "time"

    def infer(self) -> Spec:
        return Spec((), INT64)

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        write_values(outputs[0], time.time_ns())
