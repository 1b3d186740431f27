import threading

import pytest

from caffe_lite.python import context, core, workspace
from caffe_lite.python.net_builder import ops
from caffe_lite.python.schema import Struct
from caffe_lite.python.session import LocalSession
from caffe_lite.python.task import Cluster, Node, SetupNets, Task, TaskGroup, WorkspaceType, final_output


@pytest.fixture
def own():
    return workspace.Workspace()


def note(log, word):
    ops.Python(lambda inputs, outputs: log.append(word))([], [])


def test_a_managed_object_is_current_in_its_block_and_thread_only():
    class Base(context.Managed): ...

    class Derived(Base): ...

    seen = []
    with Base() as outer, Derived() as inner:
        (thread := threading.Thread(target=lambda: seen.append(Base.current(required=False)))).start()
        thread.join()
        assert Base.current() is Derived.current() is inner
        assert outer(lambda: (Base.current(), Derived.current()))() == (outer, inner)
    assert seen == [None]
    with pytest.raises(AssertionError, match="within `with Base"):
        Base.current()


def test_setups_run_around_their_group_task_and_instances(own):
    log, blocks = [], ["local", "task", "task_instance"]
    with TaskGroup() as group, Task(num_instances=3):
        note(log, "body")
        for block in (f"{level}_{end}" for level in reversed(blocks) for end in ("exit", "init")):
            with getattr(ops, block)():
                note(log, block)
    LocalSession(own).run(group)
    assert log[:3] == [f"{level}_init" for level in blocks]
    assert log[:-4:-1] == [f"{level}_exit" for level in blocks]
    assert sorted(log[2:-2]) == sorted(["body", "task_instance_init", "task_instance_exit"] * 3)


def test_instances_have_their_own_blobs_and_share_those_of_the_task(own):
    with Task(num_instances=4) as task:
        with ops.task_init():
            total = ops.Const(0)
        mine = ops.Const(0)
        with ops.loop(5) as loop:
            ops.Add([mine, loop.iter()], mine)
        ops.Add([total, mine], total)
        outputs = final_output(total), final_output([total]), final_output(Struct(("n", total)))
    LocalSession(own).run(task)
    assert (outputs[0].fetch(), outputs[1].fetch(), outputs[2].fetch().n()) == (40, [40], 40)


def test_reporters_run_once_more_at_the_end(own):
    log = []
    with TaskGroup() as group, Task():
        with ops.local_reporter(interval_ms=10**6):
            note(log, "group")
        with ops.task_reporter(interval_ms=10**6):
            note(log, "task")
        note(log, "body")
    LocalSession(own).run(group)
    assert log == ["body", "task", "group"]


@pytest.mark.parametrize("kind", [WorkspaceType.PRIVATE, WorkspaceType.GLOBAL])
def test_a_private_workspace_keeps_only_the_outputs(own, kind):
    seen, before = [], workspace.Workspace.current
    with TaskGroup(kind) as group, Task():
        final_output(ops.Copy(ops.Const(1, "inner"), "kept"))
        ops.Python(lambda inputs, outputs: seen.append(workspace.FetchBlob("kept")))([], [])
    LocalSession(own).run(group)
    assert (own.has_blob("inner"), own.fetch_blob("kept"), seen) == (kind == WorkspaceType.GLOBAL, 1, [1])
    assert workspace.Workspace.current is before


def test_a_group_is_a_step_of_a_task(own):
    log = []
    with Task() as task:
        with ops.task_group():
            for _ in range(2):
                with Task(), ops.task_exit():
                    note(log, "inner")
        note(log, "after")
    LocalSession(own).run(task)
    assert log == ["inner", "inner", "after"]


def test_a_net_is_run_as_it_is_now_and_set_up_each_time(own):
    start, net = core.Net("start"), core.Net("net")
    net.Add([x := start.Const(1), x], x)
    net.add_attribute(Task.TASK_SETUP, SetupNets([start]))
    with LocalSession(own) as session:
        session.run(net)
        blobs = set(own.blobs)
        net.Add([x, x], x)
        session.run(net)
    assert (own.fetch_blob(x), set(own.blobs)) == (4, blobs)
    with pytest.raises(AssertionError, match="closed"):
        session.run(net)


def test_tasks_are_named_and_grouped_by_node():
    with Cluster() as cluster, TaskGroup() as group:
        for node in "aba":
            with Node(node, port=1), Task():
                name = core.Net("inner").Name()
    assert [task.name for task in group.tasks()] == ["a/task", "b/task", "a/task:1"]
    assert name == "a/task:1/inner"
    assert [task.node for task in group.tasks_by_node().tasks()] == cluster.nodes() == ["a", "b"]
    with pytest.raises(AssertionError, match="cannot change"):
        Task(group=group)


def test_an_error_in_one_task_ends_the_others(own):
    with TaskGroup() as group:
        with Task(), ops.loop():
            ops.stop_if(ops.Const(False))
        with Task():
            ops.Python(lambda inputs, outputs: 1 / 0)([], [])
    with pytest.raises(ZeroDivisionError):
        LocalSession(own).run(group)
