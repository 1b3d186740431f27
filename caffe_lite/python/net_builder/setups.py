"""Work that a net asks to have done before, after or beside its task. It is attached as the net's attributes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from caffe_lite.python.net import Net
from caffe_lite.python.net_builder.builder import NetBuilder
from caffe_lite.python.nets.plans import ExecutionStep, execution_step

# The attributes' names. Their objects have `setup(net)`, `exit(net)` or both.
LOCAL_SETUP = "local_setup"  # once for all the tasks of a group on one node
TASK_SETUP = "task_setup"
TASK_INSTANCE_SETUP = "task_instance_setup"
REPORT_STEP = "report_step"  # whose objects are steps


class SetupNets:
    """For `net.add_attribute(Task.TASK_SETUP, ...)` and its like: nets to run before and after."""

    def __init__(self, init_nets: Any = None, exit_nets: Any = None) -> None:
        self.init_nets, self.exit_nets = init_nets, exit_nets

    def setup(self, init_net: Net) -> Any:
        return self.init_nets

    def exit(self, exit_net: Net) -> Any:
        return self.exit_nets

    def __repr__(self) -> str:
        return f"SetupNets(init_nets={self.init_nets}, exit_nets={self.exit_nets})"


class InitBlock(NetBuilder):
    def setup(self, init_net: Net) -> ExecutionStep:
        return self.as_step()


class ExitBlock(NetBuilder):
    def exit(self, exit_net: Net) -> ExecutionStep:
        return self.as_step()


class ReportBlock(NetBuilder):
    """Hands its step, which runs at intervals, to `attach`."""

    def __init__(self, interval_ms: int, attach: Callable[[ExecutionStep], None], name: str | None) -> None:
        super().__init__(name)
        self.interval_ms, self._attach = interval_ms, attach

    def _end(self) -> None:
        step = self.as_step()
        step.RunEveryMillis(self.interval_ms)
        self._attach(step)


def claim(key: str, steps_or_nets: Iterable[Any]) -> list[Any]:
    """The objects attached under this name that no task or group has claimed yet, as an inner one may have."""
    claimed = []
    for each in steps_or_nets:
        for attached in each.get_attributes(key) if isinstance(each, Net) else each.get_all_attributes(key):
            keys = vars(attached).setdefault("_claimed_as", set())
            if key not in keys:
                keys.add(key)
                claimed.append(attached)
    return claimed


def _gather(attached: list[Any], method: str, net: Net) -> list[Any]:
    """Each object may add operators to the net, and return more nets and steps."""
    parts: list[Any] = []
    for each in attached:
        found = getattr(each, method)(net) if hasattr(each, method) else None
        if isinstance(found, Net | ExecutionStep):
            parts.append(found)
        elif isinstance(found, list | tuple):
            parts += found
        elif found is not None:
            raise TypeError(f"{type(each).__name__}.{method} must give nets or steps, not {type(found).__name__}")
    return [net, *parts] if net.Proto().op else parts


def get_setup_nets(key: str, steps_or_nets: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """What to run before and after these, by their attributes of this name."""
    attached = claim(key, steps_or_nets)
    return _gather(attached, "setup", Net(f"{key}/init")), _gather(attached, "exit", Net(f"{key}/exit"))


def add_setup_steps(step: ExecutionStep, init_nets: list[Any], exit_nets: list[Any], name: str) -> ExecutionStep:
    if not init_nets and not exit_nets:
        return step
    before, after = execution_step(f"{name}:init", init_nets), execution_step(f"{name}:exit", exit_nets)
    return execution_step(name, [before, step, after])
