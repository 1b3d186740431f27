"""Observers that only read their subjects' clocks, so that an observed net stays in C."""

from __future__ import annotations

from caffe_lite.runtime.observers.base import OperatorAttachingObserver


class _ClockObserver(OperatorAttachingObserver):
    accepts_fused = True
    _first = (0.0, 0)
    _last: tuple[float, int] | None = (0.0, 0)

    def _reading(self) -> tuple[float, int]:
        return self.subject.seconds, self.subject.runs

    def attached(self) -> None:
        self._first, self._last = self._reading(), None

    def detached(self) -> None:
        self._last = self._reading()

    @property
    def seconds(self) -> float:
        """Of all the runs that it saw."""
        return (self._last or self._reading())[0] - self._first[0]

    @property
    def runs(self) -> int:
        return (self._last or self._reading())[1] - self._first[1]


class TimeObserver(_ClockObserver):
    """Times its subject and each operator in it. On a GPU that is the time to launch; see ProfileObserver."""

    def average_time(self) -> float:
        """Milliseconds a run."""
        return 1e3 * self.seconds / max(self.runs, 1)

    def average_time_children(self) -> float:
        """The mean of `average_time` over the operators that ran."""
        times: list[float] = [child.average_time() for child in self.children if child.runs]
        return sum(times) / max(len(times), 1)

    def debug_info(self) -> str:
        return f"{self.average_time():.4g} ms a run, over {self.runs} runs"


class RunCountObserver(_ClockObserver):
    """Counts the runs of its subject, in `runs`, and of the operators in it."""

    @property
    def operator_runs(self) -> int:
        """At any depth, the subject included if it is an operator."""
        return sum(each.runs for each in (self, *self.descendants()) if each.position)

    def debug_info(self) -> str:
        return f"This operator runs {self.operator_runs} times."  # Caffe2's programs compare this text
