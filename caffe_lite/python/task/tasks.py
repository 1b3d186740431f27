"""Task and TaskGroup, which become execution steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from caffe_lite.proto.caffe2_pb2 import TensorProto
from caffe_lite.python.context import Managed
from caffe_lite.python.net import Net
from caffe_lite.python.net_builder import setups
from caffe_lite.python.net_builder.builder import NetBuilder
from caffe_lite.python.nets.plans import ExecutionStep, execution_step, to_execution_step
from caffe_lite.python.task.nodes import Node, WorkspaceType
from caffe_lite.python.task.outputs import TaskOutput, TaskOutputList


def _apart(step: ExecutionStep) -> ExecutionStep:
    return execution_step(step.Name(), [step], create_workspace=True)


class Task(Managed):
    """A step with outputs, in the current TaskGroup and on the current Node. As a `with` block it gathers `ops`.

    With `num_instances` that many threads run it, each with new blobs of its own.
    """

    TASK_SETUP = setups.TASK_SETUP
    TASK_INSTANCE_SETUP = setups.TASK_INSTANCE_SETUP
    REPORT_STEP = setups.REPORT_STEP

    def __init__(
        self,
        step: Any = None,
        outputs: Any = None,
        workspace_type: str | None = None,
        group: TaskGroup | None = None,
        node: object = None,
        name: str | None = None,
        num_instances: int | None = None,
    ) -> None:
        self.node = str(Node.current() if node is None else Node(node))
        self.group: TaskGroup | None = TaskGroup.current(group, required=False)
        self.name = f"{self.node}/{name or (isinstance(step, ExecutionStep) and step.Name()) or 'task'}"
        self._workspace_type, self._num_instances = workspace_type, num_instances or 1
        self._body = None if step is None else to_execution_step(step)
        self._whole: ExecutionStep | None = None  # the body with its setups; once that is made, the task is fixed
        self._outputs: list[TaskOutput] = []
        if outputs is not None:
            self.add_outputs(outputs)
        if self.group is not None:
            self.name = self.group._unused_name(self.name)
            self.group._register(self)

    def _check_open(self) -> None:
        if self._whole is not None:
            raise AssertionError(f"task {self.name!r} cannot change: its step has been made")

    def __enter__(self) -> Task:
        self._check_open()
        if self._body is not None:
            raise AssertionError(f"task {self.name!r} has a step already")
        self._builder = NetBuilder(_fullname=self.name)
        self._builder.__enter__()
        return super().__enter__()

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        self._builder.__exit__(*failure)
        if failure[0] is None:
            self.set_step(self._builder)
        if self.group is not None:  # after the tasks that were made within it, whose blobs it may use
            self.group._register(self)

    def set_step(self, step: Any) -> None:
        self._check_open()
        self._body = to_execution_step(step)

    def add_output(self, output: Any) -> TaskOutput:
        self._check_open()
        self._outputs.append(output if isinstance(output, TaskOutput) else TaskOutput(output))
        return self._outputs[-1]

    def add_outputs(self, outputs: Any) -> Any:
        if isinstance(outputs, list | tuple):
            return [self.add_output(output) for output in outputs]
        return self.add_output(outputs)

    def outputs(self) -> list[TaskOutput]:
        return self._outputs

    def output_list(self) -> TaskOutputList:
        return TaskOutputList(self._outputs)

    def workspace_type(self) -> str | None:
        return self._workspace_type

    def get_step(self) -> ExecutionStep:
        """Its step, with the setups and reporters that its nets ask for."""
        if self._whole is None:
            self._whole = execution_step(self.name, []) if self._body is None else self._with_setups(self._body)
        return self._whole

    def _with_setups(self, step: ExecutionStep) -> ExecutionStep:
        if reporters := setups.claim(self.REPORT_STEP, [step]):
            for reporter in reporters:
                if not reporter.Proto().run_every_ms:
                    reporter.RunEveryMillis(1000)
            step = execution_step(f"{self.name}:body", [step, *reporters])
        before, after = setups.get_setup_nets(self.TASK_SETUP, [step])
        around_instance = setups.get_setup_nets(self.TASK_INSTANCE_SETUP, [step])
        step = setups.add_setup_steps(step, *around_instance, f"{self.name}:instance")
        if self._num_instances > 1:
            step = execution_step(f"{self.name}:parallel", [_apart(step)], num_concurrent_instances=self._num_instances)
        if not self._outputs:  # every task has one, which shows that it has run to its end
            after.append(done := Net(f"{self.name}:output"))
            self.add_output(done.ConstantFill([], 1, dtype=TensorProto.INT32, value=0))
        return setups.add_setup_steps(step, before, after, self.name)

    def __repr__(self) -> str:
        return f"Task(name={self.name}, node={self.node}, outputs={self._outputs})"


def final_output(blob_or_record: Any) -> TaskOutput:
    """Makes this an output of the current Task, or else of a new one that does nothing."""
    task: Task = Task.current(required=False) or Task()
    return task.add_output(blob_or_record)


class TaskGroup(Managed):
    """Gathers the Tasks that are made within its block. They run at the same time, until all have ended."""

    LOCAL_SETUP = setups.LOCAL_SETUP

    def __init__(self, workspace_type: str | None = None) -> None:
        self._workspace_type = workspace_type
        self._tasks: dict[Task, None] = {}  # an ordered set
        self._names: dict[str, int] = {}  # those in use, with the last number that was tried on each
        self._reporters: list[tuple[str, ExecutionStep]] = []  # with their nodes
        self._report_nets: dict[str, Net] = {}
        self._remote_nets: list[Any] = []
        self._already_used = False
        self._by_node: tuple[dict[str, str], TaskGroup] | None = None

    def _unused_name(self, base: str) -> str:
        name = base
        while name in self._names:
            self._names[base] += 1
            name = f"{base}:{self._names[base]}"
        self._names[name] = 0
        return name

    def _check_open(self) -> None:
        if self._already_used:
            raise AssertionError("the TaskGroup cannot change: it has been compiled or run")

    def _register(self, task: Task) -> None:
        self._check_open()
        self._tasks.pop(task, None)
        self._tasks[task] = None

    def _settle(self, task: Task) -> None:
        kind = self._workspace_type or task.workspace_type() or WorkspaceType.PRIVATE
        if task.workspace_type() not in (None, kind):
            raise AssertionError(f"task {task.name!r} wants a {task.workspace_type()} workspace, in a {kind} group")
        self._workspace_type = task._workspace_type = kind
        task.get_step()

    def add(self, task: Task) -> None:
        self._register(task)
        self._settle(task)

    def tasks(self) -> list[Task]:
        """Its tasks. Neither they nor the group can change afterwards."""
        for task in self._tasks:
            self._settle(task)
        self._already_used = True
        return list(self._tasks)

    def num_registered_tasks(self) -> int:
        return len(self._tasks)

    def used_nodes(self) -> list[str]:
        return list(dict.fromkeys(task.node for task in self._tasks))

    def workspace_type(self) -> str | None:
        return self._workspace_type

    def add_remote_net(self, net: Any) -> None:
        self._remote_nets.append(net)

    def remote_nets(self) -> list[Any]:
        return self._remote_nets

    def report_step(self, step: Any = None, node: object = None, interval_ms: int = 1000) -> None:
        """A step that runs at intervals while the node's tasks do, and once after them."""
        self._check_open()
        step = to_execution_step(step)
        step.RunEveryMillis(interval_ms)
        self._reporters.append((str(node or Node.current()), step))

    def report_net(self, net: Net | None = None, node: object = None, report_interval: float = 5) -> Net:
        """The node's one net that runs every so many seconds: this one, or one to add operators to."""
        name = str(node or Node.current())
        if name not in self._report_nets:
            self._report_nets[name] = net or Net(f"{name}/reporter")
            self.report_step(self._report_nets[name], name, int(report_interval * 1000))
        elif net is not None:
            raise AssertionError(f"node {name!r} has a report net already")
        return self._report_nets[name]

    def tasks_by_node(self, node_remap: Callable[[str], str] | None = None) -> TaskGroup:
        """A group with one task for each node, which runs all of that node's. `node_remap` renames the nodes."""
        tasks, rename = self.tasks(), node_remap or str
        nodes = {node: rename(node) for node in (*self.used_nodes(), *(node for node, _ in self._reporters))}
        if self._by_node is None:
            merged = TaskGroup()
            for node in dict.fromkeys(nodes.values()):
                own = [task for task in tasks if nodes[task.node] == node]
                step = self._together(node, own, [step for at, step in self._reporters if nodes[at] == node])
                outputs = [output for task in own for output in task.outputs()]
                Task(step, outputs, self._workspace_type, merged, node, "grouped_by_node")
            self._by_node = nodes, merged
        if self._by_node[0] != nodes:
            raise AssertionError(f"the group's tasks have been placed already, as {self._by_node[0]}")
        return self._by_node[1]

    def _together(self, node: str, tasks: list[Task], reporters: list[ExecutionStep]) -> ExecutionStep:
        steps = [task.get_step() for task in tasks]
        around = setups.get_setup_nets(self.LOCAL_SETUP, steps + reporters)
        if self._workspace_type == WorkspaceType.PRIVATE:
            steps = [_apart(step) for step in steps]
        body = execution_step(f"{node}:body", steps + reporters, concurrent_substeps=len(steps) > 1)
        return setups.add_setup_steps(body, *around, node)

    def to_task(self, node: Node | None = None) -> Task:
        """One task that runs them all, on this node or the current one."""
        name = str(Node.current(node))
        tasks = self.tasks_by_node(lambda _: name).tasks()
        return tasks[0] if tasks else Task(group=TaskGroup())

    def as_step(self, name: str | None = None) -> ExecutionStep:
        """For a group within a NetBuilder."""
        return self.to_task().get_step()

    def __repr__(self) -> str:
        details = f"workspace_type={self._workspace_type}, remote_nets={self._remote_nets}"
        return f"TaskGroup(tasks={list(self._tasks)}, {details})"
