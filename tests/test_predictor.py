from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same, f32, floats, i32, i64
from nets import Model, label

from caffe_lite.ops.engines.layers.convolution import Filters
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor

both_ways = pytest.mark.parametrize("optimize", [True, False])


def small_convnet():
    m = Model()
    x = m.Relu(m.norm(m.conv(m.input(1, 3, 24, 24), 3, 16, 3, stride=2), 16))
    x = m.AveragePool(m.conv(m.conv(x, 16, 16, 3, group=16), 16, 24), global_pooling=1)
    return m, m.Softmax(m.FC(x, m.weight(5, 24), m.weight(5)))


@both_ways
def test_inputs_by_position_or_by_name(optimize):
    m = Model()
    w, a, b = m.weight(2), m.input(2, name="a"), m.input(2, name="b")
    m.net.external_input.append("unused")
    predictor = m.predictor(m.Sub(m.Mul(a, w), b), optimize=optimize)
    assert predictor.input_names == ["a", "b"]
    (want,) = predictor.run(m.feeds)
    assert_same(predictor.run([m.feeds[a], m.feeds[b]])[0], want, 0)
    assert_same(predictor.run({**m.feeds, "unused": f32([1]), w: f32([0, 0])})[0], -m.feeds[b], 0)
    assert_same(predictor.run(m.feeds)[0], want, 0)


@both_ways
def test_an_input_that_the_init_net_fills_too(optimize):
    m = Model()
    data = m.weight(1)
    predictor = m.predictor(m.Relu(data, to=data), optimize=optimize)
    x = f32([-1, 2])
    assert predictor.run([x])[0].tolist() == [0, 2]
    assert x.tolist() == [-1, 2]


@both_ways
@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'data' was not given"),
        ({"dta": f32([1])}, r"no input 'dta'; it takes \['data'\]"),
        ([f32([1])] * 2, "but 2 were given"),
        ([np.ones(2)], r"Relu \(operator 0 of net 'model', writing 't0'\): 'data' \(float64\[2\]\) must be float32"),
        ([np.ones(2, complex)], "cannot feed input 'data'"),
    ],
)
def test_wrong_inputs_are_named(optimize, inputs, message):
    m = Model()
    predictor = m.predictor(m.Relu(m.input(2)), optimize=optimize)
    with pytest.raises(RuntimeError, match=message):
        predictor.run(inputs)
    assert predictor.run([f32([-1, 1])])[0].tolist() == [0, 1]


def test_strided_and_big_endian_inputs():
    m, y = small_convnet()
    predictor, x = m.predictor(y), m.feeds["data"]
    for form in (np.asfortranarray(x), x.astype(">f4")):
        assert_same(predictor.run([form])[0], predictor.run([x])[0], 0)


def test_results_belong_to_the_caller():
    m, y = small_convnet()
    predictor = m.predictor(y)
    (first,) = predictor.run(m.feeds)
    kept = first.copy()
    predictor.run([floats(1, 3, 24, 24)])[0][...] = 0
    assert_same(first, kept, 0)


def test_repeated_calls_follow_their_inputs_sizes_and_replaced_weights():
    fill = make_operator("ConstantFill", [], ["w"], {"shape": [3], "value": 2.0})
    operators = [make_operator("Mul", ["x", "w"], ["p"]), make_operator("Transpose", ["p"], ["y"])]
    net = caffe2_pb2.NetDef(op=operators, external_input=["x", "w"], external_output=["y"])
    predictor, kept = Predictor(caffe2_pb2.NetDef(op=[fill]), net), []
    for turn, (rows, w) in enumerate(
        [(4, None), (4, None), (5, None), (5, f32([1, 0, 3])), (900, None), (1, None)] * 2
    ):
        x = floats(rows, 3, seed=turn)
        kept.append((predictor.run({"x": x} if w is None else {"x": x, "w": w})[0], (x * (2 if w is None else w)).T))
    for got, want in kept:
        assert_same(got, want)


def test_new_sizes_reuse_the_packed_weights(monkeypatch):
    reads = []
    then = Filters.then
    monkeypatch.setattr(Filters, "then", lambda self, key, f: then(self, key, lambda w: reads.append(key) or f(w)))
    m, y = small_convnet()
    predictor = m.predictor(y)
    predictor.run(m.feeds)
    assert len(reads) == 3
    for size in range(40):
        predictor.run([floats(1 + size % 3, 3, 8, 5 + size)])
    assert len(reads) == 3


def test_ragged_inputs_need_one_plan():
    m = Model()
    m.net.external_input.extend(["ids", "lengths"])
    predictor = m.predictor(m.Relu(m.SparseLengthsSum(table := m.weight(9, 4), "ids", "lengths")), table)
    for count in range(1, 6):
        sums, rows = predictor.run([i64(range(count)), i32([1, count - 1])])
        assert_same(sums, np.maximum([rows[0], rows[1:count].sum(0)], 0))
    assert len(predictor.stages()) == 1
    with pytest.raises(RuntimeError, match=r"SparseLengthsSum.*'lengths'"):
        predictor.run([i64([0]), i32([1, 1])])


@both_ways
def test_many_threads_at_once(optimize):
    m, y = small_convnet()
    predictor = m.predictor(y, optimize=optimize)
    images = [floats(1 + seed % 2, 3, 20 + seed % 3, 24, seed=seed) for seed in range(12)]
    expected = [predictor.run([image])[0] for image in images]
    with ThreadPoolExecutor(8) as pool:
        for got, want in zip(pool.map(lambda image: predictor.run([image])[0], images * 20), expected * 20):
            assert_same(got, want, 0)


def test_passes_reach_into_branches_after_a_size_that_depends_on_data():
    m, branch = Model(), Model()
    branch.init, branch.net.name = m.init, "branch"
    kept = m.BooleanMask(m.input(6, 8, 5, 5), "keep", to="kept")
    m.ConstantFill(shape=[0], to="y")
    branch.Relu(branch.norm(branch.conv(kept, 8, 8), 8), to="y")
    m.If(m.IsEmpty(kept), then_net=caffe2_pb2.NetDef(), else_net=branch.net)
    for count in (0, 3, 6, 1):
        m.feeds["keep"] = np.arange(6) < count
        steps = [label(node) for node in m.check("y").graph.nodes]
        assert steps == (["Transpose", "Convolution", "Transpose"] if count else [])


@both_ways
def test_a_branch_that_is_not_taken_gives_no_earlier_result(optimize):
    branch = caffe2_pb2.NetDef(op=[make_operator("Copy", "x", "y")])
    choice = make_operator("If", "c", "y", {"then_net": branch})
    net = caffe2_pb2.NetDef(op=[choice], external_input=["x", "c"], external_output=["y"])
    predictor = Predictor(caffe2_pb2.NetDef(), net, optimize=optimize)
    assert predictor.run([f32([5]), np.array([True])])[0].tolist() == [5]
    with pytest.raises(RuntimeError, match="'y' has no value"):
        predictor.run([f32([6]), np.array([False])])


def test_a_shape_that_is_computed_in_the_net():
    m = Model()
    x = m.input(2, 8, 4, 4)
    m.feeds["sizes"] = np.array([1, 4, 2, 2])
    back = m.Reshape(m.Flatten(x), m.Add("sizes", "sizes"))
    assert m.steps(m.Relu(m.conv(back, 8, 8))) == ["Reshape", "Transpose", "Convolution", "Transpose"]


def test_state_in_the_weights_lasts_from_call_to_call():
    m = Model()
    m.init.op.append(make_operator("ConstantFill", [], ["total"], {"shape": [1]}))
    predictor = m.predictor(m.Add("total", m.input(1), to="total"))
    assert [predictor.run([f32([2])])[0].item() for _ in range(3)] == [2, 4, 6]


def test_a_write_through_an_alias_of_the_init_net_shows():
    m = Model()
    x, w = m.input(3), m.weight(3)
    m.init.op.append(make_operator("Alias", [w], ["v"]))
    m.Copy(x, to="v")
    assert_same(m.predictor(m.Add(w, x)).run(m.feeds)[0], 2 * m.feeds[x])


def test_a_write_through_an_alias_shows():
    m = Model()
    x = m.Sigmoid(m.input(3))
    alias = m.Alias(x)
    m.Scale(x, scale=0.0, to=x)
    assert m.predictor(alias).run(m.feeds)[0].tolist() == [0, 0, 0]


@both_ways
def test_denormals_are_flushed_only_during_a_run(optimize):
    m = Model()
    predictor, tiny = m.predictor(m.Scale(m.input(1), scale=1e-10), optimize=optimize), f32([1e-30])
    assert predictor.run([tiny])[0][0] == 0
    assert (tiny * np.float32(1e-10))[0] > 0


def test_bad_nets_are_refused_at_once():
    with pytest.raises(RuntimeError, match="predict net is not a valid NetDef"):
        Predictor(b"", b"\xff\xff")
    with pytest.raises(RuntimeError, match=r"Rellu .*did you mean Relu"):
        Predictor(b"", caffe2_pb2.NetDef(op=[make_operator("Rellu", ["x"], ["y"])]))
