"""Plans on several threads: how they end, at an error, an exit or a fork too."""

import threading

import numpy as np
import pytest
from loads import forks_beside_a_thread
from threaded import PATIENCE, Call

from caffe_lite.python import core, workspace


def running(function):
    net = core.Net("python")
    net.Python(lambda inputs, outputs: function())([], [])
    return net


def fail():
    raise ZeroDivisionError("planned")


def together(*parts, **options):
    steps = [part if isinstance(part, core.ExecutionStep) else core.execution_step("part", part) for part in parts]
    return core.execution_step("together", steps, concurrent_substeps=True, **options)


@pytest.fixture
def take():
    """A net that waits for an empty queue."""
    workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], "queue"))
    net = core.Net("take")
    net.SafeDequeueBlobs("queue", ["record", "closed"])
    return net


def test_substeps_meet_in_every_iteration():
    meeting, turns = threading.Barrier(3, timeout=PATIENCE), []
    workspace.RunPlan(together(*(running(lambda: turns.append(meeting.wait())) for _ in range(3)), num_iter=20))
    assert np.sort(np.reshape(turns, (20, 3))).tolist() == [[0, 1, 2]] * 20


def test_instances_in_workspaces_of_their_own_meet():
    meeting, turns = threading.Barrier(3, timeout=PATIENCE), []
    inner = core.execution_step("own", running(lambda: turns.append(meeting.wait())), create_workspace=True)
    workspace.RunPlan(core.execution_step("many", inner, num_concurrent_instances=3))
    assert sorted(turns) == [0, 1, 2]


def test_an_error_ends_waits_and_loops_at_any_depth(take):
    workspace.FeedBlob("yes", np.array(True))
    workspace.FeedBlob("no", np.array(False))
    looping = core.Net("loop")
    looping.While(["yes"], [], loop_net=core.Net("body").Proto())
    endless = core.execution_step("endless", [], should_stop_blob="no")
    with pytest.raises(ZeroDivisionError, match="planned"):
        workspace.RunPlan(together(together(take, take, looping), endless, running(fail)))


def test_the_first_error_is_raised_and_reaches_the_threads_outside(take):
    outside = Call(workspace.RunNetOnce, take)
    with pytest.raises(ZeroDivisionError):
        workspace.RunPlan(together(take, together(running(fail), take)))
    with pytest.raises(RuntimeError, match="closed by an error: planned"):
        outside.result()


def test_an_error_in_a_report_ends_the_step(take):
    report = core.execution_step("report", running(fail))
    report.RunEveryMillis(1)
    with pytest.raises(ZeroDivisionError):
        workspace.RunPlan(core.execution_step("step", [report, core.execution_step("take", take)]))


def test_a_plan_may_run_inside_a_net_on_that_nets_blobs():
    workspace.FeedBlob("i", np.int64([0]))
    counters = [core.Net("count") for _ in range(2)]
    outer = running(lambda: workspace.RunPlan(together(*counters)))
    for net in (*counters, outer):
        net.Iter("i", "i")
    Call(workspace.RunNetOnce, outer).result()
    assert workspace.FetchBlob("i") == 3


def test_a_background_plan_feeds_the_caller(take):
    feed = core.Net("feed")
    workspace.FeedBlob("i", np.int64([0]))
    feed.EnqueueBlobs(["queue", feed.Iter("i", "i")], "i")
    plan, got = workspace.RunPlanInBackground(core.execution_step("feed", feed, num_iter=5)), []
    assert not plan.wait(0.01)
    with pytest.raises(RuntimeError, match="still running"):
        plan.is_succeeded()
    for _ in range(5):
        workspace.RunNetOnce(take)
        got.append(workspace.FetchBlob("record").item())
    assert plan.wait(PATIENCE) and plan.is_done() and plan.is_succeeded()
    assert got == [1, 2, 3, 4, 5]


def test_a_failed_feeder_is_not_taken_for_the_end_of_the_data(take):
    feed = running(fail)
    feed.CloseBlobsQueue("queue", 0)
    taking = Call(workspace.RunNetOnce, take)
    plan = workspace.RunPlanInBackground(core.execution_step("feed", feed))
    with pytest.raises(RuntimeError, match=r"SafeDequeueBlobs .* closed by an error: planned"):
        taking.result()
    with pytest.raises(ZeroDivisionError):
        plan.wait(PATIENCE)
    assert not plan.is_succeeded()


def test_a_background_plan_can_be_cancelled(take):
    plan = workspace.RunPlanInBackground(core.execution_step("take", take))
    plan.cancel()
    with pytest.raises(RuntimeError, match="was cancelled"):
        plan.wait(PATIENCE)


WAITING = """
    import os, signal, threading
    import numpy as np
    from caffe_lite.python import core, workspace

    for name in ("queue", "idle"):
        workspace.RunOperatorOnce(core.CreateOperator("CreateBlobsQueue", [], name))
    workspace.FeedBlob("x", np.float32([7]))
    take, idle = (core.CreateOperator("DequeueBlobs", name, name + "_record") for name in ("queue", "idle"))
    put = core.CreateOperator("EnqueueBlobs", ["queue", "x"], "x")
    net = core.Net("idle")
    net.Proto().op.extend([idle])
    steps = [core.execution_step("idle", net) for _ in range(2)]
    plan = workspace.RunPlanInBackground(core.execution_step("both", steps, concurrent_substeps=True))
"""


def test_threads_that_work_outlive_the_main_one_and_those_that_wait_do_not(python):
    code = """
    def feed_late():
        threading.main_thread().join()
        threading.Event().wait(0.2)
        workspace.RunOperatorOnce(put)

    def take_twice():
        for _ in range(2):
            workspace.RunOperatorOnce(take)
            print(workspace.FetchBlob("queue_record"))

    for work in (feed_late, take_twice):
        threading.Thread(target=work).start()
    threading.Thread(target=workspace.RunOperatorOnce, args=[idle], daemon=True).start()
    """
    assert python(WAITING + code) == "[7.]"


@forks_beside_a_thread
def test_the_child_of_a_fork_neither_waits_for_the_parents_threads_nor_lacks_its_own(python):
    code = """
    threading.Event().wait(0.05)
    if not os.fork():
        signal.alarm(120)
        try:
            workspace.RunOperatorOnce(take)
        except RuntimeError as error:
            print("fork" in str(error), plan.is_done(), plan.is_succeeded())
        threading.Timer(0.1, workspace.RunOperatorOnce, [put]).start()
        workspace.RunOperatorOnce(take)
        print(workspace.FetchBlob("queue_record"))
    else:
        print(os.wait()[1], plan.is_done())
    """
    assert python(WAITING + code).splitlines() == ["True True False", "[7.]", "0 False"]
