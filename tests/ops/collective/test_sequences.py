"""Operators that work together, in a world of one that needs no MPI: messages, pending sums, stores and stages."""

import shutil
import threading

import numpy as np
import pytest
from harness import Case, assert_same, floats, i32, i64, run_all, strings

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python import core
from caffe_lite.runtime.workspace import Workspace

X, Y = floats(2, 3), floats(3, 2, seed=1)


def op(kind, inputs, outputs="", **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


def net_of(*operators):
    return caffe2_pb2.NetDef(op=operators)


def after(*operators, **fed):
    workspace = Workspace()
    for name, values in {"x": X, "y": Y, **fed}.items():
        workspace.feed(name, values)
    workspace.run_net_once(net_of(*operators))
    return workspace


class Last(Case):
    """The last of some operators, which leave the blobs in `expected`. Those in `then` run before that is checked."""

    def __init__(self, *operators, then=(), fed=None, **expected):
        super().__init__(operators[-1].type, [], ())
        self.operators, self.then, self.fed, self.results = operators, then, fed or {}, expected

    def setting(self):
        return {"x": X, "y": Y, **self.fed}, list(self.operators[:-1]), self.operators[-1]

    def check(self):
        workspace = after(*self.operators, *self.then, **self.fed)
        for name, expected in self.results.items():
            assert_same(workspace.fetch(name), np.asarray(expected))

    def backward(self, definition=None):
        return None


def store(prefix="", folder="store", timeout_ms=1.0):
    return op("FileStoreHandlerCreate", "", "store", path=str(folder), prefix=prefix, timeout_ms=timeout_ms)


def emptied(folder):
    """For a case that must start afresh each time that it is set up."""
    net = core.Net("emptying")
    net.Python(lambda inputs, outputs: shutil.rmtree(folder, ignore_errors=True))([], [])
    return net.Proto().op[0]


WORLD, START = op("CreateCommonWorld", "", "w", size=1), op("AllreduceStart", "w x y", "pending", scale=0.5)
WAIT, SET = op("AllreduceWait", "w pending x y", "x y"), op("StoreSet", "store x")
SEND_X, SEND_Y = op("SendTensor", "w x", dst=0, tag=1), op("MPISendTensor", "w y", dst=0, tag=2)
STAGE = op(
    "PipelineStage",
    "position x",
    "position stash double seen",
    forward_net=net_of(op("Add", "x x", "double")),
    backward_net=net_of(op("Add", "double x", "seen")),
    micro_batches=3,
    lag=1,
    activations=["double"],
    fed=["x"],
)
CASES = [
    Last(WORLD, op("CloneCommonWorld", "w", "v"), then=[op("Allreduce", "v x", "z")], z=X),
    Last(
        WORLD,
        op("CloneCommonWorld", "w", "v"),
        op("DestroyCommonWorld", "w", "w"),
        then=[op("Reduce", "v x", "z")],
        z=X,
    ),
    Last(WORLD, START, then=[op("Negative", "x", "x"), WAIT], x=X / 2, y=Y / 2),
    Last(WORLD, START, WAIT, x=X / 2, y=Y / 2),
    Last(WORLD, SEND_X, then=[op("Negative", "x", "x"), op("ReceiveTensor", "w", "z")], z=X),
    Last(WORLD, SEND_X, SEND_Y, then=[op("ReceiveTensor", "w", "z", tag=2), op("ReceiveTensor", "w", "y")], z=Y, y=X),
    Last(
        WORLD, SEND_X, op("ReceiveTensor", "w y", "y src tag", raw_buffer=1), y=X.reshape(3, 2), src=i32(0), tag=i32(1)
    ),
    Last(WORLD, SEND_X, SEND_Y, op("MPIReceiveTensor", "w x a b", "z", tag=1), fed={"a": i32([0]), "b": i32([2])}, z=Y),
    Last(store("made"), then=[SET, op("StoreGet", "store", "z", blob_name="x")], z=X),
    Last(
        store("set"), op("StoreSet", "store y", blob_name="../x"), then=[op("StoreGet", "store", "../x")], **{"../x": Y}
    ),
    Last(store("get"), SET, op("Negative", "x", "x"), op("StoreGet", "store", "x"), x=X),
    Last(
        emptied("counters"),
        store(folder="counters"),
        op("StoreSet", "store n"),
        op("StoreAdd", "store", "n", blob_name="n"),
        fed={"n": i64([4])},
        n=i64([5]),
    ),
    Last(store("wait"), SET, op("StoreWait", "store keys", blob_names=["x"]), fed={"keys": strings([b"x"])}, x=X),
    Last(
        STAGE, then=[op("Negative", "x", "x"), STAGE], fed={"position": i64([0])}, seen=3 * X, x=-X, position=i64([2])
    ),
]

test_case = run_all(CASES)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("operators", "pattern"),
    [
        ([WORLD, op("DestroyCommonWorld", "w", "w"), op("Barrier", "w")], "not a world"),
        ([WORLD, SEND_X, op("ReceiveTensor", "w position", "z", raw_buffer=1)], r"rank 0 sent float32\[2, 3\]"),
        ([store("one"), SET, store("other"), op("StoreGet", "store", "x")], "timed out after 0.001 s.*the key 'x'"),
        ([store("one"), SET, op("StoreWait", "store", blob_names=["x", "y"])], "timed out.*the key 'y'"),
        ([store("one"), SET, op("StoreAdd", "store", "n", blob_name="x")], "must be int64"),
        ([store(folder="a\0b")], "names no folder"),
        ([op("StoreGet", "x", "z")], "not a store"),
        ([STAGE, op("Sub", "position position", "position"), STAGE], "while micro-batches were on their way"),
    ],
)
def test_refusals(operators, pattern):
    with pytest.raises(RuntimeError, match=pattern):
        after(*operators, position=i64([0]))


def test_a_wait_for_a_key_lets_another_thread_set_it(tmp_path):
    workspace = after(store(folder=tmp_path, timeout_ms=60_000.0))
    getter = threading.Thread(target=workspace.run_operator, args=[op("StoreGet", "store", "x", blob_name="key")])
    getter.start()
    workspace.run_operator(op("Copy", "y", "x"))
    workspace.run_operator(op("StoreSet", "store y", blob_name="key"))
    getter.join()
    assert_same(workspace.fetch("x"), Y)


def test_stores_on_one_folder_lose_no_addition(tmp_path):
    counts = []

    def add():
        workspace = after(store(folder=tmp_path, timeout_ms=60_000.0))
        for _ in range(5):
            workspace.run_operator(op("StoreAdd", "store", "n", blob_name="n", add_value=2))
            counts.append(workspace.fetch("n").item())

    threads = [threading.Thread(target=add) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(counts) == list(range(2, 32, 2))
