"""ProfileObserver: the time, shapes and cost of every run of every operator."""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

from caffe_lite.ops import Cost, Spec
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.runtime.observers.base import OperatorAttachingObserver

_Shapes = tuple[Spec | None, ...]


class Record(NamedTuple):
    """One run of one operator."""

    operator: Any  # its OperatorSubject
    iteration: int  # of the net that the operator is in: an RNN's time step
    start: float  # by time.perf_counter
    seconds: float
    inputs: _Shapes
    outputs: _Shapes
    cost: Cost


@dataclass
class Total:
    """The sums over an operator's runs, or over those of a type."""

    runs: int = 0
    seconds: float = 0
    flops: int = 0
    nbytes: int = 0  # read and written

    def add(self, runs: int, seconds: float, flops: int, nbytes: int) -> None:
        self.runs += runs
        self.seconds += seconds
        self.flops += flops
        self.nbytes += nbytes


def _shapes(specs: Iterable[Spec | None]) -> _Shapes:
    """Without the tensors, which a record must not keep alive."""
    return tuple(spec and Spec(spec.dims, spec.dtype, spec.name) for spec in specs)


def described(specs: Sequence[Spec | None]) -> str:
    return ", ".join(str(Spec(spec.dims, spec.dtype)) if spec else "-" for spec in specs)


class ProfileObserver(OperatorAttachingObserver):
    """Keeps the latest `limit` runs of operators in `records`, which its copies share, and sums of all of them."""

    accepts_fused = True

    def __init__(self, limit: int = 200_000) -> None:
        self.records: deque[Record] = deque(maxlen=limit)

    def attached(self) -> None:
        self.total = Total()  # of the subject alone
        self.last: Record | None = None
        self._costed: tuple[object, Cost] = (None, Cost(0, 0, 0, 0))

    def start(self) -> None:
        if self.position:
            self._inputs = _shapes(self.subject.inputs)
            key = [spec and (spec.dims, spec.dtype) for spec in self._inputs]
            if key != self._costed[0]:
                self._costed = key, self.subject.cost()
        self._event = self.subject.gpu.event() if self.position and self.subject.gpu else None
        self._started = perf_counter()

    def stop(self) -> None:
        subject, cost = self.subject, self._costed[1]
        seconds = subject.gpu.event().seconds_since(self._event) if self._event else subject.last_seconds
        if self.position:
            outputs = _shapes(subject.outputs)
            if cost.bytes_read and not cost.bytes_written:  # the sizes depend on the data
                cost = cost._replace(bytes_written=sum(spec.nbytes for spec in outputs if spec))
            self.last = Record(subject, subject.iteration, self._started, seconds, self._inputs, outputs, cost)
            self.records.append(self.last)
        self.total.add(1, seconds, cost.flops, cost.bytes_read + cost.bytes_written)

    def by_operator(self) -> list[tuple[Record, Total]]:
        """The last record and the sums of each operator that ran. One that holds nets comes before their operators."""
        return [(each.last, each.total) for each in (self, *self.descendants()) if each.last]

    def by_type(self) -> dict[str, Total]:
        """The slowest first. An operator that holds nets is left out, since its time includes theirs."""
        totals: dict[str, Total] = {}
        for record, total in self.by_operator():
            if not record.operator.operators:
                totals.setdefault(record.operator.type, Total()).add(**vars(total))
        return dict(sorted(totals.items(), key=lambda item: -item[1].seconds))

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the records in the Chrome trace format, which Perfetto opens."""
        records = sorted(self.records, key=lambda record: record.start)
        events = [
            {
                "name": record.operator.type,
                "ph": "X",
                "ts": (record.start - records[0].start) * 1e6,
                "dur": record.seconds * 1e6,
                "pid": 1,
                "tid": 1,
                "args": {
                    "name": record.operator.name,
                    "position": record.operator.position,
                    "iteration": record.iteration,
                    "inputs": described(record.inputs),
                    "outputs": described(record.outputs),
                    **record.cost._asdict(),
                },
            }
            for record in records
        ]
        with atomic_write(path) as file:
            file.write(json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode())

    def debug_info(self) -> str:
        runs = max(self.total.runs, 1)
        return "\n".join(f"{1e3 * total.seconds / runs:10.4f} ms  {kind}" for kind, total in self.by_type().items())
