import numpy as np
import pytest
from harness import Refusal, i32, i64, run_all
from stateful import Sequence, op

from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

MUTEX, FLAG, ONE = (
    op("CreateMutex", "", "m"),
    op("CreateAtomicBool", "", "f"),
    op("CreateCounter", "", "c", init_count=1),
)
DOWN, CHECK = op("CountDown", "c", "done"), op("CheckAtomicBool", "f", "value")
RAISE, KEEP = op("ConditionalSetAtomicBool", "f yes"), op("ConditionalSetAtomicBool", "f no")
ANSWERS = {"yes": np.array([True]), "no": np.array(False)}

CASES = [
    Sequence(MUTEX, m="Mutex"),
    Sequence(FLAG, f="AtomicBool"),
    Sequence(ONE, c="Counter"),
    Sequence(op("Iter", "i", "i"), fed={"i": i64([4])}, i=i64([5])),
    Sequence(op("Iter", "i", "j"), fed={"i": i32(4)}, i=i32(4), j=i32(5)),
    Sequence(op("Iter", "", "i"), op("Iter", "", "i"), i=i64([2])),
    Sequence(MUTEX, op("AtomicIter", "m i", "i"), fed={"i": i64([0])}, i=i64([1])),
    Sequence(MUTEX, op("AtomicFetchAdd", "m a b", "a old"), fed={"a": i32([3]), "b": i32(2)}, a=i32(5), old=i32(3)),
    Sequence(MUTEX, op("AtomicFetchAdd64", "m a a", "a old"), fed={"a": i64(2**40)}, a=i64(2**41), old=i64(2**40)),
    Sequence(FLAG, KEEP, CHECK, fed=ANSWERS, value=[False]),
    Sequence(FLAG, RAISE, KEEP, CHECK, fed=ANSWERS, value=[True]),
    Sequence(FLAG, RAISE, fed=ANSWERS, f="AtomicBool"),
    Sequence(ONE, DOWN, done=False),
    Sequence(ONE, DOWN, DOWN, op("RetrieveCount", "c", "n"), done=True, n=i64(-1)),
    Sequence(
        ONE, op("CheckCounterDone", "c", "before"), DOWN, op("CheckCounterDone", "c", "after"), before=False, after=True
    ),
    Sequence(ONE, op("CountUp", "c", "a"), op("CountUp", "c", "b"), a=i64(1), b=i64(2)),
    Sequence(ONE, op("ResetCounter", "c", init_count=7), op("ResetCounter", "c", "old"), old=i64(7)),
    Refusal("CreateCounter", [], "init_count cannot be -1", init_count=-1),
    Refusal("CountUp", [i64([1])], "holds Tensor, not a Counter"),
    Refusal("AtomicIter", [i64([1]), i64([1])], "holds Tensor, not a Mutex"),
    Refusal("Iter", [i64([1, 2])], "must have one item"),
    Refusal("Iter", [i64([-1])], "negative"),
    Refusal("Iter", [i64([2**63 - 1])], "overflows int64"),
]

test_case = run_all(CASES)


def test_a_count_that_would_overflow_stays():
    workspace = Workspace()
    workspace.run_operator(op("CreateCounter", "", "c", init_count=2**63 - 1))
    with pytest.raises(RuntimeError, match="overflows"):
        workspace.run_operator(op("CountUp", "c", "n"))
    assert workspace.fetch("c").count == 2**63 - 1


@pytest.mark.skipif("optimizer" not in registry.families(), reason="the loop is in that family")
def test_counting_iterations_runs_no_python(monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.stored.counters.Iter.run", None)
    workspace = Workspace()
    workspace.feed("count", np.array([5]))
    workspace.run_net_once(caffe2_pb2.NetDef(op=[op("CreateMutex", "", "mutex")]))
    steps = [op("AtomicIter", "mutex count", "count"), op("Iter", "count", "count")]
    workspace.make_net(caffe2_pb2.NetDef(op=steps)).run(10)
    assert workspace.fetch("count").tolist() == [25]


@pytest.mark.parametrize("count", [i64([5]), i32([5])])
def test_atomic_iterations_are_among_the_statistics(count):
    workspace, name = Workspace(), f"tallied_{count.dtype}"
    workspace.feed(name, count)
    workspace.run_operator(op("CreateMutex", "", "mutex"))
    for times in (3, 2):
        workspace.run_operator(op("AtomicIter", f"mutex {name}", name), times)
        workspace.run_operator(op("StatRegistryExport", "", "keys counts times"))
        found = dict(zip(workspace.fetch("keys"), workspace.fetch("counts")))
        assert found[f"atomic_iter/stats/{name}/num_iter".encode()] == times
