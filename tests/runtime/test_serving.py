"""Chosen outputs, the caller's buffers, a model's own threads, and loading from bytes."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_alike, assert_same, floats
from models import EXAMPLE, fill, nets
from training_nets import net_of

import caffe_lite
from caffe_lite import Tensor
from caffe_lite._ext.cpu import ThreadShare
from caffe_lite._ext.feeding import Feeder, first_overlap
from caffe_lite.observers import Observer
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime import predictor
from caffe_lite.runtime.description import TensorInfo
from caffe_lite.runtime.output_buffers import OutputBuffers

W, V, X = floats(512, 256, seed=1), floats(8, 512, seed=2), floats(3, 256)
HIDDEN = X @ W.T
WANTED = {"hidden": HIDDEN, "scores": HIDDEN @ V.T, "negated": -X}


def load(operators, outputs, fills=(), **options):
    inputs = ["x", *(each.output[0] for each in fills)]
    fills = fills or [fill("unused", floats(1))]
    return caffe_lite.load(*(net.SerializeToString() for net in nets(fills, operators, inputs, outputs)), **options)


def three_outputs(**options):
    fills = [fill("w", W), fill("v", V), fill("b", np.zeros(512, np.float32)), fill("c", np.zeros(8, np.float32))]
    operators = [
        make_operator("FC", ["x", "w", "b"], ["hidden"]),
        make_operator("FC", ["hidden", "v", "c"], ["scores"]),
        make_operator("Negative", ["x"], ["negated"]),
    ]
    return load(operators, list(WANTED), fills, **options)


@pytest.fixture(params=[True, False], ids=["compiled", "as_written"])
def model(request):
    return three_outputs(optimize=request.param)


@pytest.mark.parametrize("names", [None, ["negated"], ["scores", "hidden"], ["negated", "scores", "hidden"], []])
def test_outputs_are_chosen_and_given_by_name(model, names):
    named = model.run_named([X], names)
    assert list(named) == (list(WANTED) if names is None else names)
    for (name, array), listed in zip(named.items(), model.run({"x": X}, names), strict=True):
        assert_alike(array, WANTED[name], 1e-4)
        assert_same(listed, array)


def test_an_output_that_is_chosen_twice_is_two_arrays(model):
    first, second = model.run([X], ["negated", "negated"])
    assert_same(first, second)
    assert not np.shares_memory(first, second)


def test_bad_choices(model):
    with pytest.raises(ValueError, match="no output 'w'; it gives 'hidden', 'scores', 'negated'"):
        model.run([X], ["hidden", "w"])
    for names in ("hidden", iter(["hidden"])):
        with pytest.raises(TypeError, match="go in a list"):
            model.run([X], names)


def test_work_for_other_outputs_is_dropped_and_weights_stay_held_once():
    model = three_outputs()
    model.run([X])
    gc.collect()
    before = caffe_lite.flags.memory_in_use
    for names, steps in [(["negated"], 1), (["hidden"], 1), (["scores"], 2), (None, 3)]:
        model.run([X], names)
        assert [len(stage.graph.nodes) for stage in model.stages()] == [steps]
    assert caffe_lite.flags.memory_in_use - before < W.nbytes / 8


def test_old_choices_give_way(monkeypatch):
    monkeypatch.setattr(predictor, "MOST_SELECTIONS", 2)
    model = three_outputs()
    for name in [*WANTED] * 2:
        assert_alike(model.run([X], [name])[0], WANTED[name], 1e-4)
    assert len(model._selections) == 2


def test_outputs_go_into_the_callers_arrays(model):
    out = {name: np.full_like(WANTED[name], np.nan) for name in ("scores", "negated")}
    plain = model.run_named([X])
    for _ in range(2):
        results = model.run_named([X], out=out)
        assert all(results[name] is array for name, array in out.items())
        for name, array in results.items():
            assert_same(array, plain[name])
    model.run([2 * X])
    assert_same(out["negated"], -X)


def test_a_step_writes_the_callers_array_itself_and_nothing_around_it(monkeypatch):
    direct, fill = [], OutputBuffers.fill

    def noting(buffers, name, result):
        direct.append(result.data_ptr == room[1:].ctypes.data)
        return fill(buffers, name, result)

    monkeypatch.setattr(OutputBuffers, "fill", noting)
    room = np.full(HIDDEN.size + 2, 7, np.float32)
    three_outputs().run([X], ["hidden"], out={"hidden": room[1:-1].reshape(HIDDEN.shape)})
    assert direct == [True]
    assert room[0] == room[-1] == 7
    assert_alike(room[1:-1], HIDDEN.ravel(), 1e-4)


def test_outputs_that_no_last_step_writes_reach_the_callers_arrays():
    """The input itself, a weight, a shape, a size that depends on the data, and a name that a later graph reuses."""
    x, w = np.int32([3, 1, 3, 2]), floats(2)
    operators = [
        make_operator("Negative", ["x"], ["y"]),
        make_operator("Shape", ["x"], ["shape"]),
        make_operator("Unique", ["x"], ["unique"]),
        make_operator("Add", ["unique", "unique"], ["twice"]),
        make_operator("Copy", ["y"], ["old"]),
        make_operator("Mul", ["x", "x"], ["y"]),
        make_operator("Add", ["y", "old"], ["sum"]),
        make_operator("Alias", ["sum"], ["alias"]),
    ]
    model = load(operators, ["x", "w", "shape", "unique", "twice", "y", "sum", "alias"], [fill("w", w)])
    plain = model.run_named({"x": x})
    assert_same(plain["sum"], x * x - x)
    for names in [list(plain), *([name] for name in plain)]:
        out = {name: np.zeros_like(plain[name]) for name in names}
        results = model.run_named({"x": x}, out=out)
        for name, array in results.items():
            assert_same(out.get(name, array), plain[name])
        assert first_overlap([*results.values(), x], len(results)) is None


def test_a_loop_may_fill_the_callers_array():
    body = net_of(make_operator("Add", ["y", "x"], ["y"]))
    test = net_of(make_operator("LT", ["y", "ten"], ["more"]))
    operators = [
        make_operator("Copy", ["x"], ["y"]),
        make_operator("While", ["more"], ["y"], {"loop_net": body, "cond_net": test}),
    ]
    y = np.zeros(1, np.float32)
    load(operators, ["y"], [fill("ten", np.float32([10]))]).run({"x": np.float32([3])}, out={"y": y})
    assert y == 12


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 256), np.float32), r"is float32\[3, 256\], but its array in `out` is float32\[2, 256\]"),
        (np.zeros((4, 256), np.float32), "but its array"),
        (np.zeros((256, 3), np.float32), "but its array"),
        (np.zeros((3, 256), np.int32), r"`out` is int32\[3, 256\]"),
        (np.zeros((256, 3), np.float32).T, "C-contiguous"),
        (np.zeros((3, 256), ">f4"), "C-contiguous"),
        (np.zeros(3 * 256 * 4 + 1, np.uint8)[1:].view(np.float32).reshape(3, 256), "aligned"),
        (read_only(np.zeros((3, 256), np.float32)), "writable"),
        ([[0.0] * 256] * 3, "NumPy array"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(model, array, message):
    with pytest.raises(ValueError, match=message):
        model.run([X], out={"negated": array})
    assert_same(model.run([X])[2], -X)


def test_arrays_that_overlap_are_refused_untouched(model):
    room = floats(7, 256)
    before = room.copy()
    for x in (room[2:5], room[6::-2][:3], Tensor.from_numpy(room[:3]), memoryview(room[2:5])):
        with pytest.raises(ValueError, match="'negated' in `out` overlaps an input"):
            model.run([x], out={"negated": room[:3]})
    with pytest.raises(ValueError, match="overlaps that for 'scores'"):
        model.run([X], out={"negated": room[:3], "scores": room[2, :24].reshape(3, 8)})
    with pytest.raises(ValueError, match="an array for 'negated', but the call gives 'scores'"):
        model.run([X], ["scores"], out={"negated": room[:3]})
    assert_same(room, before)
    model.run([room[3:6]], out={"negated": room[:3]})
    assert_same(room[:3], -before[3:6])


def test_the_short_way_takes_only_what_needs_no_conversion():
    feeder = Feeder([("x", np.dtype(np.float32), (None, 256)), ("any", None, None)], predictor._as_tensor)
    for x in (X, read_only(X.copy()), np.asfortranarray(X), X[::-1], X[:0]):
        for inputs in ([x, np.array(True)], {"any": np.array(True), "x": x}):
            tensors = feeder.tensors(inputs)
            assert_same(tensors["x"].numpy(), x)
            assert_same(tensors["any"].numpy(), np.array(True))
    assert feeder.tensors([X, X])["x"].data_ptr == X.ctypes.data
    assert feeder.tensors([read_only(X.copy()), X])["x"].storage.read_only
    others = [X[0], X[:, 1:], X.astype(np.int32), X.astype(">f4"), X.tolist(), np.ma.array(X)]
    for inputs in ([X], [X, X, X], {"x": X, "other": X}, [X, X.astype(float)], *([x, X] for x in others)):
        assert feeder.tensors(inputs) is None


class ThreadCounts(Observer):
    accepts_fused = True

    def __init__(self, counts):
        self.counts = counts

    def operator_observer(self, operator):
        return ThreadCounts(self.counts)

    def stop(self):
        if self.subject.position:
            self.counts.add(caffe_lite.get_num_threads())


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(("threads", "used"), [(None, 2), (1, 1), (5, 5)])
def test_a_model_has_its_own_number_of_threads(flags, optimize, threads, used):
    caffe_lite.set_num_threads(2)
    model, counts = three_outputs(threads=threads, optimize=optimize), set()
    model.AddObserver(ThreadCounts(counts))
    model.run([X])
    with pytest.raises(RuntimeError):
        model.run([X[:, 1:]])
    assert counts == {used}
    assert caffe_lite.get_num_threads() == 2


@pytest.mark.parametrize("threads", [0, -1, 257])
def test_a_bad_number_of_threads(threads):
    with pytest.raises(ValueError, match="from 1 to 256"):
        three_outputs(threads=threads)


def test_a_threads_share_is_its_own(flags):
    caffe_lite.set_num_threads(2)
    with ThreadShare(3), ThreadPoolExecutor(1) as pool:
        assert pool.submit(caffe_lite.get_num_threads).result() == 2
        with ThreadShare():
            assert caffe_lite.get_num_threads() == 3


def test_threads_that_call_at_once_get_the_same_bits(flags):
    caffe_lite.set_num_threads(6)
    x, start = floats(200, 256), threading.Barrier(3)
    wanted = three_outputs(threads=1).run_named([x])
    shared = three_outputs()

    def call(model, names):
        start.wait()
        for _ in range(10):
            for name, array in model.run_named([x], names).items():
                assert_same(array, wanted[name])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, [shared, shared, three_outputs(threads=2)], [None, ["hidden"], None]))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_nets_load_from_bytes(kind):
    init, predict = (next(EXAMPLE.glob(f"{name}_net.*")) for name in ("init", "predict"))
    image = np.load(EXAMPLE / "sneaker.npy")
    (wanted,) = caffe_lite.load(EXAMPLE).run(image)
    for second in (predict, kind(predict.read_bytes())):
        model = caffe_lite.load(kind(init.read_bytes()), second)
        assert_same(model.run(image)[0], wanted)
    assert model.inputs == [TensorInfo("data", np.dtype(np.float32), (None, 1, None, None))]
    assert model.outputs == [TensorInfo("prob")]


def test_bad_bytes():
    init, predict = (next(EXAMPLE.glob(f"{name}_net.*")).read_bytes() for name in ("init", "predict"))
    for arguments, message in [
        ((init,), "as its init net and its predict net"),
        ((predict, init), "swapped: <the first net's bytes> is the predict net"),
        ((init[:-9], predict), "<the first net's bytes> is truncated"),
        ((init, b""), "<the second net's bytes> is empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            caffe_lite.load(*arguments)
