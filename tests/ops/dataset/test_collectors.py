import numpy as np
import pytest
from harness import Refusal, f32, i32, i64, run_all, strings
from stateful import Sequence, op, workspace_with

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, workspace

MUTEX, VECTOR, MAP = (
    op("CreateMutex", "", "m"),
    op("CreateTensorVector", "", "v"),
    op("CreateMap", "", "at", key_dtype=10),
)
START = {"kept": f32([]), "next": i32(0), "n": i64(0), "kept_ids": i64([]), "x": i64([[1, 2], [3, 4], [5, 6]])}
COLLECT = op("CollectTensor", "v x", "v", num_to_collect=2)


def last(count):
    return op("LastNWindowCollector", "kept next x m n", "kept next n", num_to_collect=count)


def sample(count, *, by_ids=False, seed=0):
    inputs, outputs = " ids at kept_ids" * by_ids, " at kept_ids" * by_ids
    operator = op("ReservoirSampling", f"kept n x m{inputs}", f"kept n{outputs}", num_to_collect=count)
    operator.device_option.random_seed = seed
    return operator


CASES = [
    Sequence(MUTEX, last(4), last(4), fed=START, kept=i64([[3, 4], [5, 6], [5, 6], [1, 2]]), next=i32(2), n=i64(6)),
    Sequence(MUTEX, last(2), fed={**START, "x": strings([b"a", b"b", b"c"])}, kept=strings([b"b", b"c"]), next=i32(0)),
    Sequence(MUTEX, last(5), fed={**START, "next": i32(3), "n": i64(9)}, kept=START["x"], next=i32(3), n=i64(3)),
    Sequence(MUTEX, sample(6), sample(6), fed=START, kept=np.tile(START["x"], (2, 1)), n=i64(6)),
    Sequence(
        MUTEX, MAP, *[sample(3, by_ids=True)] * 2, fed={**START, "ids": i64([7, 7, 2])}, n=i64(2), kept_ids=i64([7, 2])
    ),
    Sequence(VECTOR, v="TensorVector"),
    Sequence(VECTOR, COLLECT, fed=START, v="TensorVector"),
    Sequence(VECTOR, *[COLLECT] * 3, op("TensorVectorSize", "v", "size"), fed=START, size=i32(2)),
    Sequence(VECTOR, *[COLLECT] * 3, op("ConcatTensorVector", "v", "y"), fed=START, y=np.tile(START["x"], (2, 1))),
    Refusal("LastNWindowCollector", [f32([]), i32(0), f32([1])], "must be its input", outputs=2, num_to_collect=1),
    Refusal("LastNWindowCollector", [f32([]), i32(0), f32([1])], "cannot be 0", outputs=2, num_to_collect=0),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("changed", "operator", "fault"),
    [
        ({"next": i32(1)}, last(4), "'next': it is 1, but the window has 3 of 4 rows"),
        ({"x": f32([[1, 2]])}, last(4), "cannot take the rows of float32"),
        ({}, sample(2), "'n': it is 3, but the sample has 3 of 2 rows"),
        ({"m": i32(0)}, last(4), "not a Mutex"),
        ({}, op("ConcatTensorVector", "v", "y"), "no tensors"),
    ],
)
def test_state_that_does_not_fit_is_refused(changed, operator, fault):
    held = workspace_with(START, MUTEX, VECTOR, last(4))
    for name, array in changed.items():
        held.feed(name, array)
    with pytest.raises(RuntimeError, match=fault):
        held.run_operator(operator)
    assert held.fetch("kept").tolist() == START["x"].tolist()


def test_the_window_has_the_last_rows_whatever_the_batches():
    held, seen = workspace_with(START, MUTEX), 0
    for size in np.random.default_rng(0).integers(0, 12, 60):
        held.feed("x", np.arange(seen, seen := seen + size))
        held.run_operator(last(7))
        assert np.roll(held.fetch("kept"), -held.fetch("next")).tolist() == list(range(seen))[-7:]


def test_the_shape_of_a_full_window_is_inferred_before_it_has_a_value():
    net = core.Net("window")
    net.LastNWindowCollector(["window", "next", "x"], ["window", "next"], num_to_collect=7)
    shapes, _ = workspace.InferShapesAndTypes([net], {"next": [], "x": [3, 2]})
    assert shapes["window"] == [7, 2]


def assert_uniform(numbers, below):
    """Each tenth is expected 100 times, with a deviation under 10."""
    assert len(set(numbers)) == 1000
    assert np.abs(np.bincount(numbers * 10 // below) - 100).max() < 40


def test_rows_are_sampled_uniformly():
    held = workspace_with({**START, "x": np.arange(-100, 0), "step": i64([100])}, MUTEX)
    held.make_net(caffe2_pb2.NetDef(op=[op("Add", "x step", "x"), sample(1000)])).run(200)
    assert_uniform(held.fetch("kept"), 20_000)


def test_tensors_are_sampled_uniformly_and_together_also_by_nets_that_run_once():
    held = workspace_with({"x": i64([-1]), "one": i64([1])}, VECTOR, op("CreateTensorVector", "", "w"))
    collect = op("CollectTensor", "v w x y", "v w", num_to_collect=1000)
    for seed in range(10):
        collect.device_option.random_seed = seed
        held.make_net(caffe2_pb2.NetDef(op=[op("Add", "x one", "x"), op("Negative", "x", "y"), collect])).run(1000)
    held.run_net_once(caffe2_pb2.NetDef(op=[op("ConcatTensorVector", "v", "x"), op("ConcatTensorVector", "w", "y")]))
    assert_uniform(held.fetch("x"), 10_000)
    assert (held.fetch("x") == -held.fetch("y")).all()


def test_a_sample_by_ids_has_each_once_and_its_map_follows_it():
    held, rng = workspace_with(START, MUTEX, MAP), np.random.default_rng(0)
    for seed in range(100):
        ids = rng.integers(0, 200, rng.integers(20))
        held.feed("ids", ids)
        held.feed("x", -ids)
        held.run_net_once(caffe2_pb2.NetDef(op=[sample(30, by_ids=True, seed=seed), op("MapToKeyValue", "at", "k v")]))
        kept = held.fetch("kept_ids").tolist()
        assert (-held.fetch("kept")).tolist() == kept
        assert sorted(zip(held.fetch("v"), held.fetch("k"))) == list(enumerate(kept))
    assert len(set(kept)) == 30
