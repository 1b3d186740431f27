"""Sessions, which run tasks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from caffe_lite._ext.locking import BlobLock
from caffe_lite.python.nets.plans import ExecutionStep, Plan, execution_step
from caffe_lite.python.references import BlobReference
from caffe_lite.python.task import Cluster, Node, Task, TaskGroup, TaskOutput, TaskOutputList, WorkspaceType
from caffe_lite.python.workspaces.handles import Workspace

Self = TypeVar("Self", bound="Session")


@dataclass
class CompiledRunnable:
    """What `Session.compile` gives: something that sessions of one class can run."""

    obj: Any
    session_class: type


def _new_group(runnable: Any, workspace_type: str) -> TaskGroup:
    group = TaskGroup(workspace_type)
    if isinstance(runnable, Task):
        group.add(runnable)
    elif isinstance(runnable, Plan):
        Task(runnable.Steps(), group=group)
    else:
        Task(runnable if isinstance(runnable, ExecutionStep) else execution_step("runnable", runnable), group=group)
    return group


def _group_of(runnable: Any, workspace_type: str | None) -> TaskGroup:
    """Anything else than a group keeps the one that is made for it, since setups can be claimed only once."""
    if isinstance(runnable, TaskGroup):
        group = runnable
    else:
        kept = getattr(runnable, "__dict__", {}).setdefault("_task_groups", {})
        version = len(runnable.Steps()) if isinstance(runnable, Plan) else 0
        if version not in kept:
            own = runnable.workspace_type() if isinstance(runnable, Task) else None
            kept[version] = _new_group(runnable, workspace_type or own or WorkspaceType.GLOBAL)
        group = kept[version]
    group._workspace_type = group.workspace_type() or workspace_type
    if workspace_type not in (None, group.workspace_type()):
        raise AssertionError(f"it runs in a {group.workspace_type()} workspace, not in a {workspace_type} one")
    return group


class Session:
    """Runs nets, steps, plans, Tasks and TaskGroups. A subclass says where, in `_run_compiled`.

    A TaskGroup runs in a private workspace unless it asks for the global one; all else runs in the global one.
    """

    def __init__(self) -> None:
        self._open = True

    def is_open(self) -> bool:
        return self._open

    def _check_open(self) -> None:
        if not self.is_open():
            raise AssertionError("the session is closed")

    @classmethod
    def compile(cls, runnable: Any, workspace_type: str | None = None, setup_net_list: Any = None) -> CompiledRunnable:
        """With copies of the nets as they are now."""
        if runnable is None:
            raise AssertionError("a session runs a net, a step, a plan, a Task or a TaskGroup, not None")
        if not isinstance(runnable, CompiledRunnable):
            return CompiledRunnable(cls._compile_task_group(_group_of(runnable, workspace_type), setup_net_list), cls)
        if runnable.session_class is not cls:
            raise AssertionError(f"it was compiled for {runnable.session_class.__name__}, not for {cls.__name__}")
        return runnable

    def run(self, runnable: Any, workspace_type: str | None = None, setup_net_list: Any = None) -> None:
        self._check_open()
        self._run_compiled(self.compile(runnable, workspace_type, setup_net_list).obj)

    def fetch_output(self, output: TaskOutput) -> Any:
        return output.fetch()

    def close(self) -> None:
        if self.is_open():
            self._do_close()
            self._open = False

    def __enter__(self: Self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()

    @classmethod
    def _compile_task_group(cls, task_group: TaskGroup, setup_net_list: Any = None) -> Any:
        return task_group

    def _run_compiled(self, compiled: Any) -> None:
        raise NotImplementedError

    def _do_close(self) -> None:
        """Lets go of what the session holds."""


_running: list[Workspace] = []  # the program's current workspace, then those of the runs in progress
_running_lock = BlobLock()


@contextmanager
def _as_current(workspace: Workspace) -> Iterator[None]:
    """For the Python operators of a run. Runs on several threads may end in any order."""
    with _running_lock:
        _running.extend([workspace] if _running else [Workspace.current, workspace])
        Workspace.current = workspace
    try:
        yield
    finally:
        with _running_lock:
            del _running[_running.index(workspace, 1)]
            Workspace.current = _running[-1] if len(_running) > 1 else _running.pop()


class LocalSession(Session):
    """Runs the tasks of all nodes in this process, on a workspace: by default the current one."""

    def __init__(self, ws: Workspace | None = None) -> None:
        super().__init__()
        self._ws = ws or Workspace.current

    @classmethod
    def _compile_task_group(cls, task_group: TaskGroup, setup_net_list: Any = None) -> Any:
        with Cluster():
            task = task_group.to_task(Node())
        plan = Plan("task_group_plan")
        plan.AddStep(task.get_step())
        return plan, task.output_list(), task.workspace_type()

    def _run_compiled(self, compiled: tuple[Plan, TaskOutputList, str | None]) -> None:
        plan, outputs, workspace_type = compiled
        blobs = [BlobReference(name) for name in outputs.names()]
        for blob in blobs:
            self._ws.create_blob(blob)  # so that it outlives a private workspace
        outputs.set_values(blobs, self._ws.fetch_blob)
        workspace = Workspace(self._ws) if workspace_type == WorkspaceType.PRIVATE else self._ws
        with _as_current(workspace):
            workspace.run(plan)
