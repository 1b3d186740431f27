import threading

import numpy as np
import pytest

from caffe_lite.observers import Observer, OperatorAttachingObserver, RunCountObserver, TimeObserver
from caffe_lite.python import core, workspace


class Log(OperatorAttachingObserver):
    def __init__(self):
        self.events = []

    def start(self):
        self.events.append(("start", self.position))

    def stop(self):
        self.events.append(("stop", self.position))


def test_the_calls_nest(net):
    log = net.AddObserver(Log())
    workspace.RunNet(net)
    inner = [(event, (index,)) for index in range(3) for event in ("start", "stop")]
    assert log.events == [("start", ()), *inner, ("stop", ())]
    assert [child.subject.type for child in log.children] == ["Relu", "Scale", "SumElements"]
    assert workspace.FetchBlob("total") == 30


def test_a_plain_observer_stays_on_its_subject(net):
    seen = []

    class Peek(Observer):
        def stop(self):
            seen.append(self.subject.outputs[0].value.copy() if self.position else "net")

    net.AddObserver(Peek())
    workspace.GetNet(net).operators[1].AddObserver(Peek())
    workspace.RunNet(net)
    assert len(seen) == 2
    assert seen[0].tolist() == [[0, 4, 6], [8, 0, 12]]
    assert seen[1] == "net"


def test_an_operator_alone_can_be_observed(net):
    scale = workspace.GetNet(net).operators[1]
    count = scale.AddObserver("RunCountObserver")
    workspace.RunNet(net, 4)
    assert (count.runs, scale.NumObservers(), net.NumObservers()) == (4, 1, 0)


def test_caffe2s_calls(net):
    timer, count = net.AddObserver("TimeObserver"), net.AddObserver("RunCountObserver")
    assert (net.NumObservers(), timer.average_time(), timer.average_time_children()) == (2, 0, 0)
    workspace.RunNet(net, 3)
    assert count.debug_info() == "This operator runs 9 times."
    assert 0 < 3 * timer.average_time_children() <= timer.average_time()
    net.RemoveObserver(timer)
    assert net.NumObservers() == 1


def test_each_observer_counts_only_the_runs_that_it_saw(net):
    early = net.AddObserver(RunCountObserver())
    workspace.RunNet(net, 2)
    late = net.AddObserver(RunCountObserver())
    workspace.RunNet(net, 3)
    net.RemoveObserver(early)
    workspace.RunNet(net, 4)
    assert [(each.runs, each.operator_runs) for each in (early, late)] == [(5, 15), (7, 21)]
    net.RemoveObserver(late)
    assert [operator.NumObservers() for operator in workspace.GetNet(net).operators] == [0, 0, 0]


def test_mistakes_are_named(net):
    with pytest.raises(RuntimeError, match="no observer named 'Time', only TimeObserver"):
        net.AddObserver("Time")
    with pytest.raises(TypeError, match="instance of Observer"):
        net.AddObserver(TimeObserver)
    with pytest.raises(RuntimeError, match="not an observer of this"):
        net.RemoveObserver(TimeObserver())
    with pytest.raises(RuntimeError, match="already has a subject"):
        net.AddObserver(net.AddObserver("TimeObserver"))
    with pytest.raises(RuntimeError, match="CreateNet"):
        core.Net("never_created").AddObserver("TimeObserver")
    assert net.NumObservers() == 1


@pytest.mark.parametrize("hook", ["start", "stop"])
@pytest.mark.parametrize("position", [(), (1,)])
def test_one_that_raises_leaves_the_net_usable(net, hook, position):
    def fail(self):
        if self.position == position:
            raise KeyError("mine")

    observer = net.AddObserver(type("Failing", (OperatorAttachingObserver,), {hook: fail})())
    with pytest.raises(KeyError, match="mine"):
        workspace.RunNet(net)
    net.RemoveObserver(observer)
    workspace.FeedBlob("x", np.ones(4, np.float32))
    workspace.RunNet(net)
    assert workspace.FetchBlob("total") == 8


def test_one_that_fails_to_attach_leaves_nothing_behind(net):
    class Picky(Observer):
        def operator_observer(self, operator):
            return {"Relu": Observer()}[operator.type]

    with pytest.raises(KeyError):
        net.AddObserver(Picky())
    assert net.NumObservers() == workspace.GetNet(net).operators[0].NumObservers() == 0


def test_a_failing_operator_gets_no_stop(net):
    log = net.AddObserver(Log())
    workspace.FeedBlob("x", np.array([b"text"], object))
    with pytest.raises(RuntimeError, match="Relu"):
        workspace.RunNet(net)
    assert log.events == [("start", ()), ("start", (0,))]


def test_an_observer_may_remove_and_add_during_a_run(net):
    added = []

    class Once(Log):
        def stop(self):
            super().stop()
            if self.position == (0,):
                net.RemoveObserver(once)
                added.append(net.AddObserver("RunCountObserver"))

    once = net.AddObserver(Once())
    workspace.RunNet(net, 3)
    assert once.events == [("start", ()), ("start", (0,)), ("stop", (0,)), ("stop", ())]
    assert added[0].children[0].runs == 2


def test_another_thread_may_add_and_remove(net):
    done = threading.Event()
    created = workspace.GetNet(net)

    def churn():
        for _ in range(200):
            created.RemoveObserver(created.AddObserver(Log()))
        done.set()

    count, thread, runs = net.AddObserver("RunCountObserver"), threading.Thread(target=churn), 0
    thread.start()
    while thread.is_alive():
        workspace.RunNet(net)
        runs += 1
    assert done.is_set()
    assert (count.operator_runs, net.NumObservers()) == (3 * runs, 1)
