"""Plan and ExecutionStep: build a PlanDef. `core` exports them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.net import Net
from caffe_lite.python.nets.definitions import PlanMaker
from caffe_lite.python.nets.names_in_use import UniqueNames
from caffe_lite.python.references import BlobName, ScopedName, text_of

_step_names = UniqueNames()


def _need(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


class _HasNets(PlanMaker):
    def __init__(self) -> None:
        self._nets: dict[str, Net] = {}

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def get_all_attributes(self, name: str) -> list[Any]:
        """What `add_attribute` attached to its nets under this name."""
        return [value for net in self._nets.values() for value in net.get_attributes(name)]


class ExecutionStep(_HasNets):
    """Runs nets, or else substeps: a number of times, or until a blob is true. It is fixed once another step has it."""

    def __init__(self, name: str, nets: Net | Iterable[Net] | None = None, num_iter: int | None = None) -> None:
        super().__init__()
        self._step = caffe2_pb2.ExecutionStep(name=name or _step_names.take("step"), num_iter=num_iter)
        self._substeps: list[ExecutionStep | caffe2_pb2.ExecutionStep] = []
        self._is_used = False
        for net in [nets] if isinstance(nets, Net) else list(nets or ()):
            self.AddNet(net)

    @classmethod
    def create_from_proto(
        cls,
        step_proto: caffe2_pb2.ExecutionStep,
        net_obj_dict: dict[str, Net],
        net_proto_dict: Mapping[str, caffe2_pb2.NetDef],
    ) -> ExecutionStep:
        """`net_obj_dict` gathers the Nets that are made of `net_proto_dict`, by their names there."""

        def net_of(name: str) -> Net:
            if name not in net_obj_dict:
                net_obj_dict[name] = Net(net_proto_dict[name])
            return net_obj_dict[name]

        step = cls(step_proto.name)
        step._step.CopyFrom(step_proto)
        del step._step.network[:], step._step.substep[:]
        for name in step_proto.network:
            step.AddNet(net_of(name))
        for substep in step_proto.substep:
            step.AddSubstep(cls.create_from_proto(substep, net_obj_dict, net_proto_dict))
        if step_proto.HasField("report_net"):
            step.SetReportNet(net_of(step_proto.report_net), step_proto.report_interval)
        return step

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._step

    def _as_plan(self) -> caffe2_pb2.PlanDef:
        return Plan(self).Proto()

    def Name(self) -> str:
        return self._step.name

    def __str__(self) -> str:
        return self._step.name

    def HasNets(self) -> bool:
        return bool(self._step.network)

    def HasSubsteps(self) -> bool:
        return bool(self._step.substep)

    def Substeps(self) -> list[ExecutionStep | caffe2_pb2.ExecutionStep]:
        return self._substeps

    def get_net(self, name: str) -> Net:
        return self._nets[name]

    @property
    def _editable(self) -> caffe2_pb2.ExecutionStep:
        _need(not self._is_used, f"step {self.Name()!r} cannot change: a plan or another step has a copy of it")
        return self._step

    def SetIter(self, num_iter: int) -> None:
        self._editable.num_iter = num_iter

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        self._editable.create_workspace = create_workspace

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._editable.num_concurrent_instances = num_concurrent_instances

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._editable.only_once = only_once

    def SetShouldStopBlob(self, should_stop_blob: BlobName) -> None:
        self._editable.should_stop_blob = text_of(should_stop_blob)

    def RunEveryMillis(self, interval: int) -> None:
        """Makes this a substep that runs at intervals while its parent does, and once at the end."""
        self._editable.run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """A net that runs every so many seconds while this step does, and once at the end."""
        self._editable.report_net, self._step.report_interval = report_net.Name(), report_interval
        self._nets[report_net.Name()] = report_net

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        _need(not self.HasNets(), f"step {self.Name()!r} has nets, so it cannot have substeps")
        self._editable.concurrent_substeps = concurrent_substeps

    def AddNet(self, net: Net) -> ExecutionStep:
        _need(isinstance(net, Net), f"a step runs a Net, not {type(net).__name__}")
        _need(not self.HasSubsteps(), f"step {self.Name()!r} has substeps, so it cannot have nets")
        self._editable.network.append(net.Name())
        self._nets[net.Name()] = net
        return self

    def AddSubstep(self, substep: ExecutionStep | caffe2_pb2.ExecutionStep) -> ExecutionStep:
        _need(not self.HasNets(), f"step {self.Name()!r} has nets, so it cannot have substeps")
        proto = substep.Proto() if isinstance(substep, ExecutionStep) else substep
        if proto.network or proto.substep:
            self._editable.substep.append(proto)
            self._substeps.append(substep)
            if isinstance(substep, ExecutionStep):
                substep._is_used = True
                self._nets.update(substep._nets)
        return self


class Plan(_HasNets):
    """Steps to run one after another, with copies of their nets as they are when each step is added."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        super().__init__()
        if not isinstance(name_or_step, str | ExecutionStep):
            raise ValueError(f"a Plan is made from a name or an ExecutionStep, not from {type(name_or_step).__name__}")
        self._plan = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    @classmethod
    def create_from_proto(cls, plan_proto: caffe2_pb2.PlanDef) -> Plan:
        plan, protos = cls(plan_proto.name), {net.name: net for net in plan_proto.network}
        nets: dict[str, Net] = {}
        for step in plan_proto.execution_step:
            plan.AddStep(ExecutionStep.create_from_proto(step, nets, protos))
        return plan

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def _as_plan(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def __str__(self) -> str:
        return self._plan.name

    def Steps(self) -> list[ExecutionStep]:
        return self._steps

    def AddNets(self, nets: Iterable[Net]) -> None:
        for net in nets:
            if net.Name() not in self._nets:
                self._nets[net.Name()] = net
                self._plan.network.append(net.Proto())

    def AddStep(self, step: ExecutionStep) -> None:
        _need(isinstance(step, ExecutionStep), f"a plan takes an ExecutionStep, not {type(step).__name__}")
        step._is_used = True
        if step.HasNets() or step.HasSubsteps():
            self._plan.execution_step.append(step.Proto())
            self._steps.append(step)
            self.AddNets(step.Nets())


def execution_step(
    default_name: str,
    steps_or_nets: Any,
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: BlobName | None = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    """A step of a net, a step or a list of them. It runs once, `num_iter` times, or until `should_stop_blob` is true.

    That blob is looked at after each net or substep.
    """
    _need(should_stop_blob is None or num_iter is None, "give num_iter or should_stop_blob, not both")
    step = ExecutionStep(default_name, num_iter=1 if should_stop_blob is None and num_iter is None else num_iter)
    settings = caffe2_pb2.ExecutionStep(
        should_stop_blob=None if should_stop_blob is None else text_of(should_stop_blob),
        only_once=only_once,
        concurrent_substeps=concurrent_substeps,
        num_concurrent_instances=num_concurrent_instances,
        create_workspace=create_workspace or None,
        run_every_ms=run_every_ms or None,
    )
    step.Proto().MergeFrom(settings)
    if report_net is not None:
        if report_interval is None:
            raise AssertionError("a report_net needs a report_interval")
        step.SetReportNet(report_net, report_interval)
    parts = steps_or_nets
    if not isinstance(parts, list | tuple):
        parts = [] if parts is None else [parts]
    only_nets = all(isinstance(part, Net) for part in parts)
    for part in parts:
        if only_nets:
            step.AddNet(part)
        elif isinstance(part, Net | ExecutionStep | list | tuple) or hasattr(part, "as_step"):
            step.AddSubstep(to_execution_step(part))
        else:
            raise ValueError(f"a step is made of nets, steps and net builders, not of {type(part).__name__}")
    return step


def scoped_execution_step(name: str, *args: Any, **kwargs: Any) -> ExecutionStep:
    """`execution_step`, with its name under the name scope."""
    return execution_step(name and ScopedName(name), *args, **kwargs)


def to_execution_step(step_or_nets: Any, default_name: str | None = None) -> ExecutionStep:
    """A step as it is, or one of a net, a NetBuilder or a list."""
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    if hasattr(step_or_nets, "as_step"):
        step: ExecutionStep = step_or_nets.as_step(default_name)
        return step
    return execution_step(default_name or "", step_or_nets)
