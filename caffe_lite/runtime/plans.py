"""Runs a PlanDef.

A step is a generator of the nets to run. A workspace runs one net at a time anyway, so concurrent steps take turns
net by net on the calling thread: none starves, the order repeats, and an error or Ctrl-C ends them all.
"""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.reading import is_true
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.net import BoundNet
from caffe_lite.runtime.workspace import Workspace

_MOST_INSTANCES = 4096

Turns = Iterator[BoundNet | None]  # None ends a turn in which nothing ran


class _Nets:
    """A plan's nets in one workspace, each created on first use."""

    def __init__(self, definitions: dict[str, caffe2_pb2.NetDef], workspace: Workspace) -> None:
        self.definitions, self.workspace = definitions, workspace
        self._created: dict[str, BoundNet] = {}

    def __getitem__(self, name: str) -> BoundNet:
        if name not in self._created:
            self._created[name] = self.workspace.create_net(self.definitions[name], overwrite=True)
        return self._created[name]


def _interleaved(runs: Iterable[Turns]) -> Turns:
    waiting = deque(runs)
    while waiting:
        run = waiting.popleft()
        for net in itertools.islice(run, 1):
            waiting.append(run)
            yield net


class _Step:
    """Creating it creates its nets, in order, so that the outputs of those that never run exist too."""

    def __init__(self, definition: caffe2_pb2.ExecutionStep, nets: _Nets) -> None:
        self._definition, self._workspace = definition, nets.workspace
        self._nets = [nets[name] for name in definition.network]
        self._substeps: list[_Step | _StepApart] = []
        self._reporters: list[tuple[float, _Step | _StepApart]] = []  # with the seconds between their runs
        for substep in definition.substep:
            if substep.HasField("run_every_ms"):
                self._reporters.append((substep.run_every_ms / 1000, _step(substep, nets)))
            else:
                self._substeps.append(_step(substep, nets))
        if definition.HasField("report_net"):
            report = _Step(caffe2_pb2.ExecutionStep(network=[definition.report_net]), nets)
            self._reporters.append((definition.report_interval, report))
        self._stop, self._stop_name = None, definition.should_stop_blob
        if definition.HasField("should_stop_blob"):
            self._stop = nets.workspace.find_blob(self._stop_name)
            if self._stop is None:
                raise RuntimeError(f"step {definition.name!r}: its should_stop_blob {self._stop_name!r} does not exist")

    def _should_stop(self) -> bool:
        if self._stop is None or self._stop.empty:
            return False
        try:
            with self._workspace.lock:
                return is_true(spec_of(self._stop, self._stop_name))
        except RuntimeError as error:
            raise RuntimeError(f"step {self._definition.name!r}: its should_stop_blob {error}") from None

    def turns(self) -> Turns:
        return self._with_reports() if self._reporters else self._iterations()

    def _with_reports(self) -> Turns:
        last = [time.monotonic()] * len(self._reporters)
        for net in self._iterations():
            yield net
            for index, (interval, reporter) in enumerate(self._reporters):
                if time.monotonic() - last[index] >= interval:
                    yield from reporter.turns()
                    last[index] = time.monotonic()
        for _, reporter in self._reporters:
            yield from reporter.turns()

    def _iterations(self) -> Turns:
        step = self._definition
        instances = max(step.num_concurrent_instances, 1)
        together = bool(self._substeps) and (step.concurrent_substeps or instances > 1)
        endless = self._stop is not None and not step.only_once
        for _ in itertools.count() if endless else range(step.num_iter if step.HasField("num_iter") else 1):
            for part in self._parts(instances, together):
                yield from part
                if self._should_stop():
                    return
            yield None

    def _parts(self, instances: int, together: bool) -> Iterable[Iterable[BoundNet | None]]:
        """What one iteration does between two looks at the stop blob."""
        if together:
            return [_interleaved(substep.turns() for substep in self._substeps * instances)]
        return [substep.turns() for substep in self._substeps] or [[net] for net in self._nets]


class _StepApart:
    """A step that has a new child workspace each time that it runs."""

    def __init__(self, definition: caffe2_pb2.ExecutionStep, nets: _Nets) -> None:
        self._definition, self._outer = definition, nets

    def turns(self) -> Turns:
        yield from _Step(self._definition, _Nets(self._outer.definitions, self._outer.workspace.child())).turns()


def _step(definition: caffe2_pb2.ExecutionStep, nets: _Nets) -> _Step | _StepApart:
    return _StepApart(definition, nets) if definition.create_workspace else _Step(definition, nets)


def _check(steps: Sequence[caffe2_pb2.ExecutionStep], nets: dict[str, caffe2_pb2.NetDef]) -> None:
    for step in steps:
        has = step.HasField
        unknown = [name for name in [*step.network, *[step.report_net] * has("report_net")] if name not in nets]
        faults = {
            f"the plan has no net named {''.join(unknown[:1])!r}": unknown,
            "it has both nets and substeps": step.network and step.substep,
            "it has both num_iter and a should_stop_blob": has("num_iter") and has("should_stop_blob"),
            "only_once needs a should_stop_blob": step.only_once and not has("should_stop_blob"),
            "criteria_network is obsolete; use should_stop_blob": has("criteria_network"),
            "its report_net needs a report_interval": has("report_net") and not has("report_interval"),
            f"it has more than {_MOST_INSTANCES} instances": step.num_concurrent_instances > _MOST_INSTANCES,
        }
        for fault, found in faults.items():
            if found:
                raise RuntimeError(f"step {step.name!r}: {fault}")
        _check(step.substep, nets)


def run_plan(plan: caffe2_pb2.PlanDef, workspace: Workspace) -> None:
    """The nets stay in the workspace, in place of any with their names."""
    definitions: dict[str, caffe2_pb2.NetDef] = {}
    for definition in plan.network:
        if definition.name in definitions:
            raise RuntimeError(f"plan {plan.name!r} has two nets named {definition.name!r}")
        definitions[definition.name] = definition
    _check(plan.execution_step, definitions)
    nets = _Nets(definitions, workspace)
    for step in plan.execution_step:
        for net in _step(step, nets).turns():
            if net is not None:
                net.run()
