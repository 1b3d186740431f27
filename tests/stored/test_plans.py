import signal
import threading

import numpy as np
import pytest

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import control, control_ops_util, core, workspace
from caffe_lite.python.net_builder import NetBuilder, ops


@pytest.fixture
def log():
    return []


@pytest.fixture
def say(log):
    def net_that_logs(text):
        net = core.Net("say")
        net.Python(lambda inputs, outputs: log.append(text))([], [])
        return net

    return net_that_logs


def counting(name, limit):
    """A net that adds 1 to a blob, and tells whether it is now below the limit; `<name>_done` is the opposite."""
    workspace.FeedBlob(name, np.int64([0]))
    net = core.Net("count")
    net.AddExternalOutput(net.LT([net.Iter(name, name), net.Const(limit)], f"{name}_below"))
    net.Not(f"{name}_below", f"{name}_done")
    return net


def values(*blobs):
    return [workspace.FetchBlob(blob).item() for blob in blobs]


def test_iterations_and_stop_blobs(log, say):
    plan = core.Plan("plan")
    plan.AddStep(core.execution_step("twice", [say("a"), core.execution_step("", say("b"), num_iter=2)], num_iter=2))
    plan.AddStep(core.execution_step("until", [counting("i", 3), say("c")], should_stop_blob="i_done"))
    plan.AddStep(core.execution_step("once", [counting("j", 3), say("d")], should_stop_blob="j_done", only_once=True))
    workspace.RunPlan(core.Plan.create_from_proto(plan.Proto()).Proto().SerializeToString())
    assert "".join(log) == "abbabbccd"


def test_concurrent_substeps_can_stop_each_other(log, say):
    waiting = core.execution_step("wait", say("a"), should_stop_blob="i_done")
    steps = [core.execution_step("work", counting("i", 3), num_iter=3), waiting]
    workspace.RunPlan(core.execution_step("both", steps, concurrent_substeps=True))
    assert values("i") == [3]
    assert log


def test_instances_have_workspaces_of_their_own():
    net = counting("i", 9)
    inner = core.execution_step("own", net, num_iter=2, create_workspace=True)
    workspace.C.Workspace.current.run(core.execution_step("many", inner, num_concurrent_instances=3))
    assert (workspace.Blobs(), values("i")) == (["i"], [6])


def test_reports_come_during_the_work_and_at_its_end(log, say):
    reports, working, often = threading.Semaphore(0), core.Net("work"), core.Net("often")
    working.Python(lambda inputs, outputs: log.extend(reports.acquire(timeout=60) for _ in range(3)))([], [])
    often.Python(lambda inputs, outputs: reports.release())([], [])
    steps = [core.execution_step("often", often), core.execution_step("work", working)]
    steps[0].RunEveryMillis(1)
    workspace.RunPlan(core.execution_step("all", steps, report_net=say("report"), report_interval=10**6))
    assert log == [True, True, True, "report"]


@pytest.mark.parametrize("kind", ["dag", "async_scheduling"])
def test_net_types(kind):
    net = counting("i", 1)
    net.Proto().type, net.Proto().num_workers = kind, 4
    workspace.RunPlan(core.execution_step("step", net, num_iter=2))
    assert values("i") == [2]


def test_ctrl_c_ends_an_endless_plan():
    workspace.FeedBlob("never", np.array(False))
    interrupting = core.Net("interrupt")
    interrupting.Python(lambda inputs, outputs: signal.raise_signal(signal.SIGINT))([], [])
    endless = core.execution_step("endless", counting("i", 1), should_stop_blob="never")
    with pytest.raises(KeyboardInterrupt):
        workspace.RunPlan(core.execution_step("both", [endless, interrupting], concurrent_substeps=True))


@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ({"network": ["absent"]}, "no net named 'absent'"),
        ({"should_stop_blob": "absent"}, "'absent' does not exist"),
        ({"should_stop_blob": "x", "network": ["net"]}, "must be bool"),
        ({"should_stop_blob": "x", "num_iter": 1}, "both num_iter and"),
        ({"substep": [{"name": "step", "only_once": True}]}, "only_once needs"),
    ],
)
def test_bad_steps(step, fault):
    workspace.FeedBlob("x", np.float32(1))
    with pytest.raises(RuntimeError, match=f"step 'step': .*{fault}"):
        workspace.RunPlan(caffe2_pb2.PlanDef(network=[{"name": "net"}], execution_step=[{"name": "step", **step}]))


def test_a_step_that_was_added_cannot_change(say):
    core.Plan(step := core.execution_step("step", say("a")))
    with pytest.raises(AssertionError, match="cannot change"):
        step.SetIter(2)


def add(blob, amount):
    ops.Add([blob, amount if isinstance(amount, core.BlobReference) else ops.Const(amount)], [blob])


def test_nested_loops_and_chains_of_branches():
    with NetBuilder() as builder:
        total, small, middle, large = (ops.Const(0) for _ in range(4))
        with ops.loop(5) as outer:
            with ops.loop(outer.iter()) as inner:
                add(total, inner.iter())
            with ops.If(ops.LT([outer.iter(), ops.Const(1)])) as branch:
                add(small, 1)
            with branch.Elif(ops.LT([outer.iter(), ops.Const(4)])) as branch:
                add(middle, 1)
            with branch.Else():
                add(large, 1)
    workspace.RunPlan(core.to_execution_step(builder))
    assert values(total, small, middle, large) == [sum(j for i in range(5) for j in range(i)), 1, 3, 1]


def test_stops():
    with NetBuilder() as builder:
        count = ops.Const(0)
        with ops.loop(2), ops.loop():
            with ops.stop_guard() as passed:
                add(count, 1)
            ops.stop_if(ops.GE([count, ops.Const(3)]))
        with ops.stop_guard() as left:
            ops.stop()
            add(count, 100)
    workspace.RunPlan(core.to_execution_step(builder))
    assert values(count, passed.has_stopped(), left.has_stopped()) == [4, False, True]


def test_control_operators_make_one_net_and_keep_locals():
    with core.NameScope("scope"), NetBuilder(_use_control_ops=True) as builder:
        i, total, last = ops.Const(0), ops.Const(0), ops.Const(0)
        with ops.WhileNet():
            with ops.Condition():
                ops.LT([i, ops.Const(6)])
            add(i, 1)
            with ops.IfNet(ops.GT([i, ops.Const(3)])):
                add(total, ops.Copy(i, "local"))
            with ops.Else():
                ops.Copy(i, last)
    (net,) = builder.get()
    workspace.RunNetOnce(net)
    assert values(total, last) == [15, 3]
    assert not workspace.HasBlob("scope/local")


@pytest.mark.parametrize(
    ("block", "fault"),
    [("loop", "never end"), ("Else", "straight after"), ("WhileNet", "needs an ops.Condition"), ("Condition", "first")],
)
def test_misplaced_blocks(block, fault):
    with pytest.raises(AssertionError, match=fault), NetBuilder(), getattr(ops, block)():
        ops.Const(1)
    assert NetBuilder.current(required=False) is None


def test_control_loops(log, say):
    loops = [
        control.For("for", say("f"), 2),
        control.While("while", counting("a", 3), say("w")),
        control.Until("until", counting("b", 3), say("u")),
        control.DoWhile("do while", counting("c", 3), [say("d")]),
        control.DoUntil("do until", counting("d", 3), say("t")),
    ]
    workspace.RunPlan(control.Do("all", loops))
    assert "".join(log) == "ffwwdddt"


def test_control_branches(log, say):
    both = control.MergeConditionNets("both", [counting("a", 9), counting("b", 0)], "And")
    steps = [
        control.BoolNet(("yes", True), ("no", False)),
        control.If("if", "yes", [say("a"), control.BoolNet(("yes", False))], say("!")),
        control.IfNot("if not", both, say("b"), say("!")),
        control.Switch("switch", ("no", say("!")), (counting("c", 9), say("c"))),
        control.DoParallel("parallel", say("d"), say("e")),
    ]
    workspace.RunPlan(control.Do("all", *steps))
    assert "".join(log) in ("abcde", "abced")


def test_gradients_pass_through_control_operators():
    workspace.FeedBlob("x", np.float32(2))
    with NetBuilder(_use_control_ops=True, initial_scope=["x"]) as builder:
        i, y = ops.Const(0), ops.Const(1.0, "y")
        with ops.WhileNet():
            with ops.Condition():
                add(i, 1)
                ops.LE([i, ops.Const(4)])
            with ops.IfNet(ops.GT([i, ops.Const(1)])):
                ops.Mul([y, "x"], y)
            with ops.Else():
                ops.Add([y, "x"], y)
    (net,) = builder.get()
    gradients = net.AddGradientOperators([y])
    workspace.RunNetOnce(net)
    assert values(y, gradients["x"]) == [(1 + 2) * 2**3, 3 * 2**2 + 4 * 2**3]


def test_a_condition_given_as_a_string_is_under_the_name_scope():
    with core.NameScope("scope"):
        net, condition, body = core.Net("net"), core.Net("condition"), core.Net("body")
        i = net.Const([0], "i")
        condition.LT([i, condition.Const(3)], "go")
        body.Iter(i, i)
        control_ops_util.add_while_op(net, "go", [i], body, condition)
        net.Not("go", "over")
        control_ops_util.add_if_op(net, "over", [i], body)
    workspace.RunNetOnce(net)
    assert values("scope/i") == [4]
