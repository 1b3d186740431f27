"""Loops and branches as execution steps.

A condition is a bool blob of one item, or a net whose last external output is one. A body is a net, a step or a list.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import ExecutionStep, scoped_execution_step, to_execution_step
from caffe_lite.python.references import BlobName, BlobReference, scoped_names

Condition: TypeAlias = "Net | BlobName"


def _listed(items: Sequence[Any]) -> list[Any]:
    """The arguments, or the list that is the only one."""
    return list(items[0] if len(items) == 1 and isinstance(items[0], list) else items)


def GetConditionBlobFromNet(condition_net: Net) -> BlobReference:
    if not condition_net.external_outputs:
        raise AssertionError(f"net {condition_net.Name()!r} needs its condition as its last external output")
    return condition_net.external_outputs[-1]


def _blob(condition: Condition) -> BlobReference:
    return GetConditionBlobFromNet(condition) if isinstance(condition, Net) else scoped_names(condition)[0]


def _nets(condition: Condition) -> list[Net]:
    return [condition] if isinstance(condition, Net) else []


def BoolNet(*blobs_with_bool_value: Any) -> Net:
    """A net that sets blobs, from pairs of a name and a value."""
    net = Net("bool_net")
    for blob, value in _listed(blobs_with_bool_value):
        net.AddExternalOutput(net.Const(bool(value), blob))
    return net


def NotNet(condition_blob_or_net: Condition) -> tuple[Net, BlobReference]:
    """A net that negates the condition's blob, and its output."""
    net = Net("not_net")
    net.AddExternalOutput(negated := net.Not(_blob(condition_blob_or_net)))
    return net, negated


def _joined(net: Net, condition_nets: Iterable[Net], relation: str) -> Net:
    result, *others = map(GetConditionBlobFromNet, condition_nets)
    for other in others:
        result = getattr(net, relation)([result, other])
    net.AddExternalOutput(result if others else net.Copy(result))
    return net


def CombineConditions(name: str, condition_nets: Sequence[Net], relation: str) -> Net | None:
    """A net that joins the results of nets that have already run, by the operator "And" or "Or"."""
    return _joined(Net(name), condition_nets, relation) if condition_nets else None


def MergeConditionNets(name: str, condition_nets: Net | Sequence[Net], relation: str) -> Net | None:
    """As CombineConditions, in a net that also runs them."""
    if isinstance(condition_nets, Net):
        return condition_nets
    if not condition_nets:
        return None
    merged = Net(name)
    for net in condition_nets:
        merged.AppendNet(net)
    return _joined(merged, condition_nets, relation)


def Do(name: str, *nets_or_steps: Any) -> ExecutionStep:
    return scoped_execution_step(name, _listed(nets_or_steps))


def DoParallel(name: str, *nets_or_steps: Any) -> ExecutionStep:
    return scoped_execution_step(name, list(map(to_execution_step, _listed(nets_or_steps))), concurrent_substeps=True)


def For(name: str, nets_or_steps: Any, iter_num: int) -> ExecutionStep:
    return scoped_execution_step(name, nets_or_steps, num_iter=iter_num)


def _stopped(
    name: str, before: Any, condition: Condition, stop_on: bool, after: Any, *, once: bool = False
) -> ExecutionStep:
    """Repeats `before`, the test and `after`, until the condition is `stop_on`. Only the test sets its stop blob."""
    start, test = Net(f"{name}/start"), Net(f"{name}/test")
    stop = start.Const(False)
    (test.Copy if stop_on else test.Not)(_blob(condition), stop)
    parts = [*_listed([before]), *_nets(condition), test, *_listed([after])]
    return Do(name, start, scoped_execution_step(f"{name}/inner", parts, should_stop_blob=stop, only_once=once or None))


def While(name: str, condition_blob_or_net: Condition, nets_or_steps: Any) -> ExecutionStep:
    return _stopped(name, [], condition_blob_or_net, False, nets_or_steps)


def Until(name: str, condition_blob_or_net: Condition, nets_or_steps: Any) -> ExecutionStep:
    return _stopped(name, [], condition_blob_or_net, True, nets_or_steps)


def DoWhile(name: str, condition_blob_or_net: Condition, nets_or_steps: Any) -> ExecutionStep:
    return _stopped(name, nets_or_steps, condition_blob_or_net, False, [])


def DoUntil(name: str, condition_blob_or_net: Condition, nets_or_steps: Any) -> ExecutionStep:
    return _stopped(name, nets_or_steps, condition_blob_or_net, True, [])


def Switch(name: str, *conditions: Any) -> ExecutionStep:
    """From pairs of a condition and a body: runs each body whose condition is true."""
    return Do(name, [_stopped(name, [], test, False, body, once=True) for test, body in _listed(conditions)])


def SwitchNot(name: str, *conditions: Any) -> ExecutionStep:
    """Runs each body whose condition is false."""
    return Do(name, [_stopped(name, [], test, True, body, once=True) for test, body in _listed(conditions)])


def If(
    name: str, condition_blob_or_net: Condition, true_nets_or_steps: Any, false_nets_or_steps: Any = None
) -> ExecutionStep:
    """Runs one of the two, even if the first changes the condition."""
    keep = Net(f"{name}/condition")
    held = keep.Copy(_blob(condition_blob_or_net))
    branches = Switch(name, (held, true_nets_or_steps or [])), SwitchNot(name, (held, false_nets_or_steps or []))
    return Do(name, *_nets(condition_blob_or_net), keep, *branches)


def IfNot(
    name: str, condition_blob_or_net: Condition, true_nets_or_steps: Any, false_nets_or_steps: Any = None
) -> ExecutionStep:
    return If(name, condition_blob_or_net, false_nets_or_steps, true_nets_or_steps)
