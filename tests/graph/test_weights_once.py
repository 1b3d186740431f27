"""A weight that is packed is held in that form alone, and can still be read, replaced and run unoptimized."""

import gc
import weakref

import numpy as np
import pytest
from harness import assert_alike, floats, i64
from identical import assert_identical
from nets import Model

import caffe_lite
from caffe_lite import flags as limits
from caffe_lite._ext.ops.layers import CAN_BALANCE
from caffe_lite.graph.partial_inference import infer_partially
from caffe_lite.observers import MinMaxObserver
from caffe_lite.ops import Spec
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


def with_matrix(m, values):
    m.init.op.append(make_operator("GivenTensorFill", [], ["w"], {"shape": values.shape, "values": values}))
    return "w"


def as_bfloat16(values):
    return (values.view(np.uint32) & 0xFFFF0000).view(np.float32)


def as_float16(values):
    return values.astype(np.float16).astype(np.float32)


@pytest.mark.parametrize(("rounding", "share"), [(np.asarray, 1), (as_bfloat16, 0.5), (as_float16, 0.5)])
@pytest.mark.parametrize("kind", ["FC", "FCTransposed"])
@pytest.mark.parametrize("pairs", {False, CAN_BALANCE})
def test_a_matrix_is_held_once(kind, rounding, share, pairs, monkeypatch, flags):
    caffe_lite.set_num_threads(1)  # each thread has working memory of its own
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.precision.MAY_PAIR", pairs)
    m, w = Model(), rounding(floats(600, 600))
    y = getattr(m, kind)(m.input(3, 600), with_matrix(m, w), b := m.weight(600))
    predictor = m.predictor(y)
    predictor.run({"data": floats(3, 600), "w": w})  # so that the working memory is there
    before = limits.memory_in_use
    x, bias = floats(20, 600), predictor.weights()[b]
    (many,) = predictor.run([x])
    assert limits.memory_in_use - before < (share - 0.6) * w.nbytes
    assert_alike(many, x.astype(float) @ (w.T if kind == "FC" else w) + bias, 1e-4)
    assert_alike(predictor.run([x[4:5]])[0], many[4:5], 1e-5 if pairs else 0)  # a single row is never paired
    np.testing.assert_array_equal(predictor.weights()["w"], w)
    assert_alike(predictor.run({"data": x, "w": 0 * w})[0], np.tile(bias, (20, 1)))
    np.testing.assert_array_equal(predictor.run([x])[0], many)
    predictor.AddObserver(MinMaxObserver())
    assert_alike(predictor.run([x])[0], many, 1e-4)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_filters_come_back_exactly(order):
    m = Model()
    x = m.input(*(1, 42, 9, 9) if order == "NCHW" else (1, 9, 9, 42))
    y = m.conv(m.conv(x, 42, 70, 3, group=2, stride=2, order=order), 70, 70, order=order)
    predictor = m.predictor(
        m.ConvTranspose(y, m.weight(*(70, 9, 3, 3) if order == "NCHW" else (70, 3, 3, 9)), stride=2, order=order)
    )
    before = {name: array.copy() for name, array in predictor.weights().items()}
    predictor.run(m.feeds)
    np.testing.assert_equal(predictor.weights(), before)


def test_a_matrix_that_is_also_a_table_stays_one():
    m, w = Model(), floats(100, 64)
    table = with_matrix(m, w)
    rows = m.Gather(table, "ids")
    predictor = m.predictor(m.FC(rows, table, m.ConstantFill(shape=[100])))
    for ids in ([3], [9, 99]):
        assert_alike(predictor.run({"ids": i64(ids)})[0], w[ids].astype(float) @ w.T, 1e-4)


def test_a_weight_that_float16_cannot_hold_keeps_its_value():
    m, w = Model(), as_float16(floats(300, 300))
    w[7, 7] = 2.0**17 + 2.0**7
    predictor = m.predictor(m.FC(m.input(1, 300), with_matrix(m, w), m.weight(300)))
    predictor.run(m.feeds)
    np.testing.assert_array_equal(predictor.weights()["w"], w)


def test_float16_weights_stay_narrow_behind_a_cast():
    m, table, w = Model(), as_float16(floats(900, 600)), as_float16(floats(600, 600, seed=1))
    for name, values in {"table": table, "w": w}.items():
        m.init.op.append(make_operator("GivenTensorFill", [], [name], {"shape": values.shape, "values": values}))
        m.init.op.append(make_operator("Cast", [name], [name], {"to": caffe2_pb2.TensorProto.FLOAT16}))
    m.net.external_input.append("ids")
    for name in ("table", "w"):
        m.net.op.append(make_operator("Cast", [name], [f"wide_{name}"], {"to": caffe2_pb2.TensorProto.FLOAT}))
    predictor = m.predictor(m.MatMul(m.Gather("wide_table", "ids"), "wide_w"))
    predictor.run({"ids": i64([1, 2, 3]), "table": table.astype(np.float16), "w": w.astype(np.float16)})
    before = limits.memory_in_use
    assert_alike(predictor.run({"ids": i64([5, 0, 899])})[0], table[[5, 0, 899]].astype(float) @ w, 1e-4)
    assert limits.memory_in_use - before < w.nbytes / 4
    assert_identical(predictor.weights()["w"], w.astype(np.float16))


@pytest.mark.parametrize("rounding", [np.asarray, as_bfloat16, as_float16])
@pytest.mark.parametrize("kind", ["FC", "FCTransposed"])
def test_a_matrix_after_a_relu_serves_single_rows_and_batches(kind, rounding, monkeypatch, flags):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.convolution.FEWEST_STREAMED", 0)
    m, w = Model(), rounding(floats(301, 301)) / 16
    hidden = m.Relu(m.FC(x := m.input(1, 301), m.weight(301, 301, low=-0.1, high=0.1), m.weight(301)))
    y = m.Gelu(m.Add(getattr(m, kind)(hidden, with_matrix(m, w), m.weight(301)), x))
    predictor, plain = m.predictor(y), m.predictor(y, optimize=False)
    for rows, threads in [(1, 1), (1, 3), (5, 1), (1, 2)]:
        caffe_lite.set_num_threads(threads)
        assert_alike(predictor.run([floats(rows, 301)])[0], plain.run([floats(rows, 301)])[0], 1e-4)
        np.testing.assert_array_equal(predictor.weights()["w"], w)


@pytest.mark.parametrize(("pool", "kind"), [("MaxPool", "sparse_row"), ("AveragePool", "direct")])
def test_a_relus_zeros_are_expected_after_a_maximum(pool, kind, monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.convolution.FEWEST_STREAMED", 0)
    m = Model()
    pooled = getattr(m, pool)(m.Relu(m.conv(m.input(1, 5, 8, 8), 5, 20, 1)), kernel=2, stride=2)
    y = m.FC(m.Flatten(pooled), m.weight(70, 320), m.weight(70))
    m.check(y)
    (predictor := m.predictor(y)).run(m.feeds)
    with (stage := predictor.stages()[0]).present_sizes():
        assert [layer.kind for layer in stage.graph.nodes[-1].kernel().layers] == [kind]


def test_inferring_from_unknown_sizes_leaves_its_callers_weights_to_no_collector():
    def importing():
        weights = floats(8)
        operator = registry.create(make_operator("Add", ["a", "b"], ["c"]))
        assert infer_partially(operator, [Spec([None]), Spec([3])])[0].shape == (3,)  # though other sizes are refused
        return weakref.ref(weights)

    gc.disable()
    try:
        assert importing()() is None
    finally:
        gc.enable()
