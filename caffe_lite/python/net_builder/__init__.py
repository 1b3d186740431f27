"""Nets, loops and branches written as nested `with` blocks.

with NetBuilder() as builder:
    total = ops.Const(0)
    with ops.loop(5) as loop:
        ops.Add([total, loop.iter()], [total])
workspace.RunPlan(core.to_execution_step(builder))
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from caffe_lite.python.net import Net
from caffe_lite.python.net_builder import operators, setups, steps
from caffe_lite.python.net_builder.builder import NetBuilder, open_builder
from caffe_lite.python.references import BlobName, BlobReference

__all__ = ["NetBuilder", "Operations", "ops"]


class Operations:
    """`ops`: every operator and method of Net, on the innermost builder's current net, and the blocks."""

    builder: Callable[[], NetBuilder] = staticmethod(open_builder)

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or NetBuilder.current(required=False) is None:
            raise AttributeError(f"ops.{op_type} needs to be within `with NetBuilder():`")
        return getattr(self.net(), op_type)

    def net(self, net: Net | None = None, name: str | None = None) -> Net:
        """The current net; or makes this net, or a new one of this name, the current one."""
        return self.builder().current_net(name) if net is None else self.builder().add(net)

    def stop(self) -> None:
        """Leaves the innermost block."""
        self.stop_if(self.Const(True))

    def stop_if(self, blob: BlobName) -> None:
        """Leaves the innermost block if the blob is true."""
        self.builder().stop_if(blob)

    def loop(self, iters: int | BlobReference | None = None, name: str | None = None) -> steps.Loop:
        """A block that repeats this many times, or until it is stopped."""
        return self.builder().add(steps.Loop(iters, name))

    def stop_guard(self, has_stopped_blob: BlobName | None = None, name: str | None = None) -> steps.StopGuard:
        """A block that runs once, and that a stop leaves without ending the one around it."""
        return self.builder().add(steps.StopGuard(has_stopped_blob, name))

    def If(self, cond: BlobName, name: str | None = None) -> steps.Branch:
        """A step that runs if the blob is true. It has the methods `Elif` and `Else`."""
        return self.builder().add(steps.Branch(self.Not(cond), self.Const(False), name))

    def IfNet(self, cond: BlobName, name: str | None = None) -> NetBuilder:
        """A branch of an If operator. Blobs that are first used in it are local to it."""
        return self.builder().add(operators.IfNet(cond, name))

    def Else(self, name: str | None = None) -> NetBuilder:
        """The other branch of the IfNet just before it."""
        return self.builder().add(operators.ElseNet(name))

    ElseNet = Else

    def WhileNet(self, name: str | None = None) -> NetBuilder:
        """The body of a While operator, which starts with a Condition block."""
        return self.builder().add(operators.WhileNet(name))

    def Condition(self, name: str | None = None) -> NetBuilder:
        """A block whose last operator tells whether the loop goes on."""
        return self.builder().add(operators.Condition(name))

    # Tasks

    def _attached(self, key: str, block: NetBuilder) -> NetBuilder:
        self.net().add_attribute(key, block)
        return block

    def task_init(self) -> NetBuilder:
        """A block that runs once before the task, whose instances all see its blobs."""
        return self._attached(setups.TASK_SETUP, setups.InitBlock())

    def task_exit(self) -> NetBuilder:
        """A block that runs once after all the task's instances."""
        return self._attached(setups.TASK_SETUP, setups.ExitBlock())

    def task_instance_init(self) -> NetBuilder:
        """A block that each instance of the task runs first."""
        return self._attached(setups.TASK_INSTANCE_SETUP, setups.InitBlock())

    def task_instance_exit(self) -> NetBuilder:
        """A block that each instance of the task runs last."""
        return self._attached(setups.TASK_INSTANCE_SETUP, setups.ExitBlock())

    def local_init(self) -> NetBuilder:
        """A block that runs once before the group's tasks on this node, which all see its blobs."""
        return self._attached(setups.LOCAL_SETUP, setups.InitBlock())

    def local_exit(self, name: str | None = None) -> NetBuilder:
        """A block that runs once after the group's tasks on this node."""
        return self._attached(setups.LOCAL_SETUP, setups.ExitBlock(name))

    def task_reporter(self, interval_ms: int = 1000, name: str | None = None) -> NetBuilder:
        """A block that runs at intervals while the task does, and once at its end."""
        return setups.ReportBlock(interval_ms, partial(self.net().add_attribute, setups.REPORT_STEP), name)

    def local_reporter(self, interval_ms: int = 1000, name: str | None = None) -> NetBuilder:
        """A block that runs at intervals while any task of the group does, and once after them."""
        from caffe_lite.python.task import TaskGroup

        return setups.ReportBlock(interval_ms, partial(TaskGroup.current().report_step, interval_ms=interval_ms), name)

    def task_group(self) -> Any:
        """A TaskGroup that runs as this builder's next step."""
        from caffe_lite.python.task import TaskGroup

        group: Any = TaskGroup()
        return self.builder().add(group)


ops = Operations()
