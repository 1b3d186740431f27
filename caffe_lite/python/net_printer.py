"""Nets, steps, tasks and jobs as text, and a check of their blobs that runs nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.caffe2_pb2 import NetDef, OperatorDef
from caffe_lite.python.checkpoint import Job
from caffe_lite.python.net import Net
from caffe_lite.python.nets.definitions import as_proto
from caffe_lite.python.nets.plans import ExecutionStep, Plan
from caffe_lite.python.task import Task, TaskGroup, WorkspaceType

Lines = Iterator[str]
Nets = Mapping[str, NetDef]

_LONGEST_TEXT = 64  # of an argument, in characters
_JOB_GROUPS = ("init_group", "epoch_group", "download_group", "exit_group")


def _steps_of(runnable: ExecutionStep | Plan) -> tuple[Sequence[caffe2_pb2.ExecutionStep], Nets]:
    if isinstance(runnable, Plan):
        return runnable.Proto().execution_step, {net.name: net for net in runnable.Proto().network}
    return [runnable.Proto()], {net.Name(): as_proto(net, NetDef) for net in runnable.Nets()}


def _refused(obj: object) -> TypeError:
    return TypeError(f"expected an operator, a net, a step, a plan, a task, a group or a job, not {type(obj).__name__}")


# Printing


def _plain(name: str) -> str:
    """A name without quotes, unless it has characters that would break the line or drive a terminal."""
    return name if name.isprintable() else repr(name)


def _quoted(data: bytes) -> str:
    text = data.decode(errors="replace")
    return repr(text[:_LONGEST_TEXT]) + (f"...<+len={len(text) - _LONGEST_TEXT}>" if len(text) > _LONGEST_TEXT else "")


def _value(argument: caffe2_pb2.Argument) -> str:
    if argument.HasField("s"):
        return _quoted(argument.s)
    if argument.strings:
        return f"[{', '.join(map(_quoted, argument.strings))}]"
    if argument.HasField("f") or argument.HasField("i"):
        return str(argument.f if argument.HasField("f") else argument.i)
    return str(list(argument.floats or argument.ints))


def _block(header: str, body: Iterable[str]) -> Lines:
    yield f"with {header}:"
    yield from (f"    {line}" for line in list(body) or ["pass"])


@dataclass
class _Printer:
    factor_prefixes: bool
    c2_syntax: bool

    def lines(self, obj: object) -> Lines:
        if isinstance(obj, OperatorDef):
            yield from self._operator(obj, None)
        elif isinstance(obj, Net | NetDef):
            yield from self._net(as_proto(obj, NetDef))
        elif isinstance(obj, ExecutionStep | Plan):
            steps, nets = _steps_of(obj)
            yield from (line for step in steps for line in self._step(step, nets))
        elif isinstance(obj, Task):
            outputs = [str(name) for output in obj.outputs() for name in output.names]
            header = f"Task(node={obj.node!r}, name={obj.name!r}, outputs={outputs})"
            yield from _block(header, self.lines(obj.get_step()))
        elif isinstance(obj, TaskGroup):
            yield from _block("TaskGroup()", self._tasks(obj))
        elif isinstance(obj, Job):
            for group in _JOB_GROUPS:
                yield from _block(f"Job.current().{group}", self._tasks(getattr(obj, group)))
            conditions = (self._names(map(str, output.names)) for output in obj.stop_conditions)
            yield from _block("Job.current().stop_conditions", conditions)
        else:
            raise _refused(obj)

    def _tasks(self, group: TaskGroup) -> Lines:
        return (line for task in group.tasks_by_node().tasks() for line in self.lines(task))

    def _names(self, blobs: Iterable[str]) -> str:
        names = list(map(_plain, blobs))
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names))
        prefix = "".join(letters[0] for letters in shared) if self.factor_prefixes and len(names) > 1 else ""
        rests = ", ".join(name.removeprefix(prefix) for name in names)
        return f"{prefix}[{rests}]" if prefix else rests

    def _operator(self, op: OperatorDef, net: str | None) -> Lines:
        """As a call of a method of `net` if that is given, and else as an assignment."""
        keywords = [f"{_plain(each.name)}={_value(each)}" for each in op.arg if not each.HasField("n")]
        device = op.device_option
        if device.device_type or device.device_id or device.node_name:
            keywords.append(
                f"device_option=DeviceOption({device.device_type}, {device.device_id}, {device.node_name!r})"
            )
        if net is not None:
            yield f"{net}.{_plain(op.type)}({', '.join([str(list(op.input)), str(list(op.output)), *keywords])})"
        else:
            call = f"{_plain(op.type)}({', '.join(filter(None, [self._names(op.input), *keywords]))})"
            yield f"{self._names(op.output)} = {call}" if op.output else call
        for argument in op.arg:
            if argument.HasField("n"):
                yield from _block(f"arg: {_plain(argument.name)}", self._net(argument.n))

    def _net(self, net: NetDef) -> Lines:
        name = _plain(net.name)
        yield f"{name} = core.Net({net.name!r})" if self.c2_syntax else f"# net: {name}"
        for op in net.op:
            yield from self._operator(op, name if self.c2_syntax else None)

    def _step(self, step: caffe2_pb2.ExecutionStep, nets: Nets) -> Lines:
        """Its parts, inside a block for each of its settings."""
        parts = [(sub.name, self._step(sub, nets)) for sub in step.substep]
        parts += [(name, self._net(nets[name])) for name in step.network]
        together, body = step.concurrent_substeps and len(parts) > 1, list[str]()
        if step.report_net:
            body += _block(f"report_net({step.report_interval})", self._net(nets[step.report_net]))
        for name, lines in parts:
            body += _block(f"step({name!r})", lines) if together else lines
            if step.should_stop_blob:
                body.append(f"yield stop_if({_plain(step.should_stop_blob)})")
        settings = {  # innermost first
            "parallel()": together,
            f"parallel(num_instances={step.num_concurrent_instances})": step.num_concurrent_instances > 1,
            f"loop({step.num_iter})": step.HasField("num_iter") and step.num_iter != 1,
            "run_once()" if step.only_once else "loop()": step.should_stop_blob,
            f"workspace({step.name!r})": step.create_workspace,
            f"reporter({step.name!r}, interval_ms={step.run_every_ms})": step.run_every_ms,
        }
        for header in filter(settings.get, settings):
            body = list(_block(header, body))
        return iter(body)


def to_string(obj: object, factor_prefixes: bool = False, c2_syntax: bool = True) -> str:
    """A line for each operator: `net.Relu(['x'], ['y'])`, or `y = Relu(x)` without `c2_syntax`.

    In the second form, `factor_prefixes` writes `a/x, a/y` as `a/[x, y]`. The text is for reading, not for running.
    """
    return "\n".join(_Printer(factor_prefixes, c2_syntax).lines(obj))


def debug_net(net: Net) -> Net:
    """A copy of the net that prints each operator before it runs."""
    talking = net.Clone(f"{net.Name()}_debug", op_id_mask=[])
    for op in net.Proto().op:
        talking.LogInfo(to_string(op))
        talking.extend_ops([op])
    return talking


# Checking. Each function adds the blobs that its subject makes to `defined`.


def _require(name: str, defined: set[str]) -> None:
    if name not in defined and not name.startswith("distributed_ctx_init"):  # which a cluster's launcher provides
        raise AssertionError(f"Blob undefined: {name}")


def _follow_operators(operators: Iterable[OperatorDef], defined: set[str]) -> None:
    for op in operators:
        for name in op.input:
            _require(name, defined)
        defined.update(op.output)


def _follow_step(step: caffe2_pb2.ExecutionStep, nets: Nets, defined: set[str]) -> None:
    if step.create_workspace:
        defined = set(defined)
    if step.report_net:
        _follow_operators(nets[step.report_net].op, set(defined))
    before = set(defined) if step.concurrent_substeps else defined
    for substep in step.substep:
        seen = set(before) if step.concurrent_substeps else defined
        _follow_step(substep, nets, seen)
        if step.concurrent_substeps and (contested := (seen & defined) - before):
            raise AssertionError(f"concurrent substeps of {step.name!r} each make {', '.join(sorted(contested))}")
        defined |= seen
    for name in step.network:
        _follow_operators(nets[name].op, defined)
    if step.should_stop_blob:
        _require(step.should_stop_blob, defined)


def _follow(obj: Any, defined: set[str], by_node: defaultdict[str, set[str]]) -> None:
    if isinstance(obj, OperatorDef | Net | NetDef):
        _follow_operators([obj] if isinstance(obj, OperatorDef) else as_proto(obj, NetDef).op, defined)
    elif isinstance(obj, ExecutionStep | Plan):
        steps, nets = _steps_of(obj)
        for step in steps:
            _follow_step(step, nets, defined)
    elif isinstance(obj, Task):
        on_node = by_node[obj.node]
        _follow(obj.get_step(), on_node if obj.workspace_type() == WorkspaceType.GLOBAL else set(on_node), by_node)
    elif isinstance(obj, TaskGroup):
        for task in obj.tasks_by_node().tasks():
            _follow(task, defined, by_node)
    elif isinstance(obj, Job):
        for group in _JOB_GROUPS:
            _follow(getattr(obj, group), defined, by_node)
    else:
        raise _refused(obj)


def analyze(obj: object) -> None:
    """Raises AssertionError if a blob is read before anything makes it, or if two concurrent steps make the same."""
    _follow(obj, set(), defaultdict(set))
