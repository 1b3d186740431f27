"""Which uses of a workspace wait for each other, and which don't."""

import signal
import threading

import numpy as np
import pytest
from harness import f32, i32, i64
from stateful import op
from threaded import PATIENCE, Call, Gate, calling, net_of

from caffe_lite._ext.locking import Cancellation, Cancelled, cancellation
from caffe_lite.runtime.workspace import Workspace


@pytest.fixture
def workspace():
    workspace = Workspace()
    for name in "abcd":
        workspace.feed(name, f32([1, 2]))
    workspace.feed("yes", np.array(True))
    workspace.feed("count", i64([0]))
    makers = [op("CreateMutex", "", "mutex"), op("CreateCounter", "", "counter"), op("CreateScope", "", "scope")]
    workspace.run_net_once(net_of(*makers, op("CreateBlobsQueue", "", "queue")))
    return workspace


def branch(*operators):
    return op("If", "yes", then_net=net_of(*operators))


READ_A, WRITE_A, WRITE_B = op("Relu", "a", "x"), op("Relu", "c", "a"), op("Relu", "d", "b")
DO = op("Do", "a scope", "scope", net=net_of(op("Relu", "in", "t")), inner_blobs=["in"], outer_blobs_idx=[0])
# What ran before, the first net, the second, and whether that must wait for the first.
PAIRS = {
    "other blobs": ([], [WRITE_A], [WRITE_B], False),
    "two readers": ([], [READ_A], [op("Relu", "a", "y")], False),
    "two writers": ([], [WRITE_A], [op("Relu", "d", "a")], True),
    "a writer after a reader": ([], [READ_A], [WRITE_A], True),
    "a reader after a writer": ([], [WRITE_A], [READ_A], True),
    "an alias": ([op("Alias", "a", "b")], [READ_A], [WRITE_B], True),
    "readers of an alias": ([op("Alias", "a", "b")], [READ_A], [op("Relu", "b", "y")], False),
    "an alias that is yet to be made": ([], [op("Alias", "a", "z"), op("Negative", "z", "z")], [READ_A], True),
    "a part and its whole": ([op("UnsafeCoalesce", "a b", "a b all")], [op("Relu", "all", "x")], [WRITE_B], True),
    "two parts": ([op("UnsafeCoalesce", "a b", "a b all")], [WRITE_A], [WRITE_B], False),
    "a nested net": ([], [branch(branch(WRITE_A))], [READ_A], True),
    "nested nets on other blobs": ([], [branch(WRITE_A)], [branch(WRITE_B)], False),
    "a net in a scope": ([], [DO], [WRITE_A], True),
    "a mutex": ([op("Copy", "count", "n")], [op("AtomicIter", "mutex n", "n")], [op("Print", "mutex")], True),
    "a counter": ([], [op("CountUp", "counter", "x")], [op("CountUp", "counter", "y")], False),
}


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("in_child", [False, True])
def test_a_net_waits_only_for_one_that_conflicts(workspace, pair, in_child):
    before, first, second, conflicts = PAIRS[pair]
    workspace.run_net_once(net_of(*before))
    gate = Gate()
    running = Call(workspace.make_net(net_of(gate.operator, *first)).run)
    gate.await_net()
    other = Call((workspace.child() if in_child else workspace).run_net_once, net_of(*second))
    if conflicts:
        assert other.is_waiting()
    else:
        other.result()
    gate.open()
    running.result()
    other.result()


def test_feeds_fetches_and_the_whole_lock_wait_as_nets_do(workspace):
    gate = Gate()
    running = Call(workspace.make_net(net_of(gate.operator, op("Negative", "a", "b"))).run)
    gate.await_net()
    assert workspace.fetch("a").tolist() == [1, 2]
    workspace.feed("c", f32([0]))

    def look_at_all():
        with workspace.lock:
            return workspace.fetch("b")

    waiting = [Call(workspace.fetch, "b"), Call(workspace.feed, "a", f32([5])), Call(look_at_all)]
    assert all(call.is_waiting() for call in waiting)
    gate.open()
    running.result()
    assert [np.asarray(call.result()).tolist() for call in waiting] == [[-1, -2], None, [-1, -2]]


def test_a_net_that_waits_holds_nothing_but_itself(workspace):
    gate = Gate()
    net = workspace.make_net(net_of(gate.operator, op("DequeueBlobs", "queue", "a"), op("Add", "a b", "b")))
    gate.open()
    runs = [Call(net.run), Call(net.run)]
    gate.await_net()
    workspace.feed("b", f32([0]))
    for value in (10, 20):
        workspace.feed("c", f32([value]))
        workspace.run_net_once(net_of(op("Copy", "c", "a"), op("Copy", "c", "d"), op("EnqueueBlobs", "queue d", "d")))
    for run in runs:
        run.result()
    assert workspace.fetch("b").tolist() == [30]


def test_a_record_is_what_the_blob_held_before_the_wait(workspace):
    gate, put = Gate(), op("EnqueueBlobs", "queue a", "a")
    gate.open()
    waiting = Call(workspace.run_net_once, net_of(put, gate.operator, put))
    gate.await_net()
    workspace.feed("a", f32([9]))
    workspace.run_net_once(net_of(op("DequeueBlobs", "queue", "x"), op("DequeueBlobs", "queue", "x")))
    waiting.result()
    assert workspace.fetch("x").tolist() == [1, 2]


def test_python_operators_that_need_each_others_blobs_do_not_deadlock(workspace):
    both_hold = threading.Barrier(2, timeout=PATIENCE)

    def net(own, other):
        feeding = calling(lambda: (both_hold.wait(), workspace.feed(other, f32([-3]))))
        return workspace.make_net(net_of(op("Relu", own, own), feeding))

    for call in [Call(net("a", "b").run), Call(net("b", "a").run)]:
        call.result()
    assert workspace.fetch("a") == workspace.fetch("b") == -3


def test_busy_readers_and_endless_runs_keep_nobody_out(workspace):
    stop, gate = Cancellation(), Gate()
    gate.open()

    def read(output):
        cancellation.set(stop)
        workspace.make_net(net_of(gate.operator, op("Relu", "a", output))).run(10**15)

    readers = [Call(read, output) for output in "xy"]
    gate.await_net()
    Call(lambda: [workspace.feed("a", f32([turn])) for turn in range(5)]).result()
    stop.cancel()
    for reader in readers:
        with pytest.raises(Cancelled):
            reader.result()


def test_ctrl_c_ends_the_wait_for_a_lock(workspace):
    gate = Gate()
    running = Call(workspace.make_net(net_of(gate.operator, WRITE_A)).run)
    gate.await_net()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
        workspace.fetch("a")
    gate.open()
    running.result()
    Call(workspace.feed, "a", f32([0])).result()


def test_counts_are_exact_under_threads(workspace):
    workspace.feed("sum", i32(0))
    workspace.feed("one", i32(1))

    def count(name):
        tickets, up = [], workspace.make_net(net_of(op("CountUp", "counter", name)))
        atomic = [op("AtomicIter", "mutex count", "count"), op("AtomicFetchAdd", "mutex sum one", f"sum {name}_old")]
        for _ in range(200):
            up.run()
            tickets.append(int(workspace.fetch(name)))
            workspace.run_net_once(net_of(*atomic))
        return tickets

    calls = [Call(count, name) for name in "wxyz"]
    assert sorted(ticket for call in calls for ticket in call.result()) == list(range(800))
    assert (workspace.fetch("count"), workspace.fetch("sum")) == (800, 800)


@pytest.mark.parametrize("seed", range(3))
def test_random_nets_on_shared_memory_see_only_whole_runs(seed):
    """Each net moves something from one account to another, under either of their two names."""
    workspace, size, accounts = Workspace(), 20_000, range(5)
    workspace.feed("one", np.ones(size, np.float32))
    for account in accounts:
        workspace.feed(f"a{account}", np.zeros(size, np.float32))
        workspace.run_operator(op("Alias", f"a{account}", f"b{account}"))

    def move(thread):
        random = np.random.default_rng([seed, thread])
        own = workspace.child()
        for _ in range(30):
            x, y = (random.choice(["a", "b"]) + str(account) for account in random.permutation(5)[:2])
            own.run_net_once(net_of(op("Sub", f"{x} one", x), branch(op("Add", f"{y} one", y))))
            own.run_operator(op("Sum", " ".join(f"a{account}" for account in accounts), "total"))
            assert not own.fetch("total").any()

    workspace.feed("yes", np.array(True))
    for call in [Call(move, thread) for thread in range(4)]:
        call.result()
    assert any(workspace.fetch(f"b{account}").any() for account in accounts)
