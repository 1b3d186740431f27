"""Runs a PlanDef. Concurrent substeps and reports have a thread each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

from caffe_lite._ext.locking import Condition, check_cancelled
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.reading import is_true
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.runtime.net import BoundNet
from caffe_lite.runtime.threads import Work, run_in_rounds, run_together
from caffe_lite.runtime.workspace import Workspace

_MOST_INSTANCES = 4096


def abandon_queues(plan: caffe2_pb2.PlanDef, workspace: Workspace, error: BaseException) -> None:
    """Wakes the threads outside a failed plan that wait on its queues."""
    operators = nested_operators(operator for net in plan.network for operator in net.op)
    for name in {name for operator in operators for name in operator.input}:
        blob = workspace.find_blob(name)
        if blob is not None and not blob.empty and (abandon := getattr(blob.get(), "abandon", None)):
            abandon(str(error))


def _is_concurrent(step: caffe2_pb2.ExecutionStep) -> bool:
    return bool(step.substep) and (step.concurrent_substeps or step.num_concurrent_instances > 1)


def _has_threads(step: caffe2_pb2.ExecutionStep) -> bool:
    return _is_concurrent(step) or any(map(_has_threads, step.substep))


class _Nets:
    """A plan's nets in one workspace, each created on first use."""

    def __init__(self, definitions: dict[str, caffe2_pb2.NetDef], workspace: Workspace) -> None:
        self.definitions, self.workspace = definitions, workspace
        self._created: dict[str, BoundNet] = {}

    def __getitem__(self, name: str) -> BoundNet:
        if name not in self._created:
            self._created[name] = self.workspace.create_net(self.definitions[name], overwrite=True)
        return self._created[name]


class _Step:
    """Creating it creates its nets, in order, so that the outputs of those that never run exist too."""

    def __init__(self, definition: caffe2_pb2.ExecutionStep, nets: _Nets) -> None:
        self._definition = definition
        self._parts: list[Work] = [nets[name].run for name in definition.network]
        self._reporters: list[tuple[float, Work]] = []  # with the seconds between their runs
        for substep in definition.substep:
            if substep.HasField("run_every_ms"):
                self._reporters.append((substep.run_every_ms / 1000, _prepared(substep, nets)))
            else:
                self._parts.append(_prepared(substep, nets))
        self._is_concurrent = _is_concurrent(definition)
        if self._is_concurrent:
            self._parts *= max(definition.num_concurrent_instances, 1)
        if definition.HasField("report_net"):
            self._reporters.append((definition.report_interval, nets[definition.report_net].run))
        self._stop, self._stop_name = None, definition.should_stop_blob
        if definition.HasField("should_stop_blob"):
            self._stop = nets.workspace.find_blob(self._stop_name)
            if self._stop is None:
                raise RuntimeError(f"step {definition.name!r}: its should_stop_blob {self._stop_name!r} does not exist")
            self._stop_lock = nets.workspace.lock_on(reads=[self._stop])

    def run(self) -> None:
        if not self._reporters:
            self._work()
            return
        ended, changed = False, Condition()

        def work() -> None:
            nonlocal ended
            self._work()
            ended = True
            changed.notify()

        def report(seconds: float, reporter: Work) -> None:
            while not changed.wait(lambda: ended, seconds):
                reporter()
            reporter()

        reports = [partial(report, *each) for each in self._reporters]
        run_together(reports, work, name=f"report of step {self._definition.name}")

    def _iterations(self) -> Iterator[int]:
        step = self._definition
        if self._stop is not None and not step.only_once:
            return itertools.count()
        return iter(range(step.num_iter if step.HasField("num_iter") else 1))

    def _work(self) -> None:
        if self._is_concurrent and len(self._parts) > 1:
            run_in_rounds(self._parts, self._iterate, name=f"step {self._definition.name}")
        else:
            self._iterate(*self._parts)

    def _iterate(self, *parts: Work) -> None:
        """It looks at the stop blob after each part."""
        for _ in self._iterations():
            for part in parts or [check_cancelled]:
                check_cancelled()
                part()
                if self._should_stop():
                    return

    def _should_stop(self) -> bool:
        if self._stop is None:
            return False
        try:
            with self._stop_lock:
                if (flag := self._stop.flag) is not None:
                    return flag
                return not self._stop.empty and is_true(spec_of(self._stop, self._stop_name))
        except RuntimeError as error:
            raise RuntimeError(f"step {self._definition.name!r}: its should_stop_blob {error}") from None


def _prepared(definition: caffe2_pb2.ExecutionStep, nets: _Nets) -> Work:
    if definition.create_workspace:  # a new one each time that it runs
        return lambda: _Step(definition, _Nets(nets.definitions, nets.workspace.child())).run()
    return _Step(definition, nets).run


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
        try:
            _prepared(step, nets)()
        except Exception as error:
            if _has_threads(step):
                abandon_queues(plan, workspace, error)
            raise
