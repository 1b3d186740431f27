"""ONNX Runtime's 8-bit operators, against ONNX Runtime.

Weights have 7 bits, since its sums of pairs saturate on a CPU without VNNI.
"""

from functools import partial

import numpy as np
import pytest
from harness import assert_alike
from onnx_tools import in_onnx_runtime, one_node, saved

import caffe_lite
from caffe_lite.graph.describing import kind_of
from caffe_lite.onnx import UnsupportedError

f32, u8, i8 = np.float32, np.uint8, np.int8
either_sign = pytest.mark.parametrize("dtype", [u8, i8])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def codings(dtype, **scales):
    """`a=0.1` gives `a_s` and `a_z`."""
    zeros = {f"{name}_z": np.array(np.iinfo(dtype).min + 100 + 9 * at, dtype) for at, name in enumerate(scales)}
    return zeros | {f"{name}_s": np.array(scale, f32) for name, scale in scales.items()}


@pytest.fixture
def agree(tmp_path):
    """A byte may differ by one where the float result is near a tie. Gives the steps of the last run."""

    def check(kind, inputs, feeds, weights, outputs="y", **attributes):
        model = one_node(kind, inputs, outputs, feeds, weights, **attributes)
        path = saved(model, tmp_path)
        for loaded in (caffe_lite.load(path, optimize=False), caffe_lite.load(path)):
            for each in feeds:
                for got, want in zip(loaded.run(each), in_onnx_runtime(model, each), strict=True):
                    if want.dtype == f32:
                        assert_alike(got, want, 1e-4)
                    else:
                        assert (got.dtype, got.shape) == (want.dtype, want.shape)
                        assert abs(got.astype(int) - want).max() <= 1 and (got != want).sum() <= 1 + got.size // 100
        return [kind_of(node) for stage in loaded.stages() for node in stage.graph.nodes]

    return check


@pytest.mark.parametrize("dtype", [u8, i8, np.uint16, np.int16])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_conversions(agree, rng, dtype, shape):
    weights = {"s": np.asarray(rng.uniform(0.01, 0.02, shape), f32), "z": draw(rng, dtype, *shape) // dtype(2)}
    weights["z"] = np.asarray(weights["z"])
    agree("QuantizeLinear", "x s z", [{"x": rng.normal(size=(n, 5, 3)).astype(f32)} for n in (1, 4)], weights, axis=2)
    agree("DequantizeLinear", "x s z", [{"x": draw(rng, dtype, n, 5, 3)} for n in (1, 4)], weights, axis=2)


@either_sign
@pytest.mark.parametrize("kind", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("shape", [(4, 9, 7), (4, 1, 1), ()])
def test_arithmetic(agree, rng, dtype, kind, shape):
    feeds = [{"a": draw(rng, dtype, n, 4, 9, 7), "b": draw(rng, dtype, *shape)} for n in (1, 3)]
    weights = codings(dtype, a=0.0213, b=0.0171, y=0.0319)
    agree(kind, "a a_s a_z b b_s b_z y_s y_z", feeds, weights)


@either_sign
@pytest.mark.parametrize(
    ("kind", "scale", "attributes"),
    [
        ("QLinearSigmoid", 0.007, {}),
        ("QLinearLeakyRelu", 0.021, {}),
        ("QLinearLeakyRelu", 0.021, {"alpha": 0.3}),
        ("QLinearSoftmax", 1 / 256, {"opset": 13}),
        ("QLinearSoftmax", 1 / 256, {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", 1 / 256, {"opset": 11, "axis": 2}),
        ("QLinearGlobalAveragePool", 0.011, {}),
        ("QLinearGlobalAveragePool", 0.011, {"channels_last": 1}),
        ("QLinearAveragePool", 0.021, {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
        ("QLinearAveragePool", 0.021, {"kernel_shape": [3, 2], "pads": [1] * 4, "count_include_pad": 1}),
        ("QLinearAveragePool", 0.021, {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "channels_last": 1}),
    ],
)
def test_one_input(agree, rng, dtype, kind, scale, attributes):
    feeds = [{"x": draw(rng, dtype, n, 5, 7, 6)} for n in (1, 3)]
    agree(kind, "x x_s x_z y_s y_z", feeds, codings(dtype, x=0.0313, y=scale), **attributes)


@either_sign
def test_concat_and_where(agree, rng, dtype):
    feeds = [{"a": draw(rng, dtype, n, 4, 9), "b": draw(rng, dtype, n, 4, 9)} for n in (1, 3)]
    weights = codings(dtype, a=0.0213, b=0.0171, y=0.0193)
    agree("QLinearConcat", "y_s y_z a a_s a_z b b_s b_z a y_s y_z", feeds, weights, axis=-2)
    feeds = [each | {"c": rng.random((4, 9)) < 0.5} for each in feeds]
    agree("QLinearWhere", "c a a_s a_z b b_s b_z y_s y_z", feeds, weights)


def matrix(rng, depth, columns, *, by_column):
    shape = (columns,) if by_column else ()
    return {
        "w": draw(rng, i8, depth, columns) // i8(2),
        "w_s": np.asarray(rng.uniform(0.002, 0.004, shape), f32),
        "w_z": np.asarray(rng.integers(-3, 4, shape), i8),
        "bias": rng.normal(size=columns).astype(f32),
    }


def on_integers(steps):
    return any(step.startswith("Int8FC") for step in steps)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("attributes", [{}, {"transB": 1}, {"transA": 1, "alpha": 0.7}])
@pytest.mark.parametrize("rest", ["", "c", "c y_s y_z", "- y_s y_z"])
def test_gemm(agree, rng, by_column, attributes, rest):
    weights = matrix(rng, 40, 24, by_column=by_column) | codings(u8, x=0.02, y=0.03)
    weights["c"] = rng.integers(-9000, 9000, 24).astype(np.int32)
    weights["w"] = weights["w"].T if "transB" in attributes else weights["w"]
    feeds = [{"x": draw(rng, u8, *((40, n) if "transA" in attributes else (n, 40)))} for n in (1, 9)]
    steps = agree("QGemm", f"x x_s x_z w w_s w_z {rest}", feeds, weights, **attributes)
    assert on_integers(steps) or "transA" in attributes


@pytest.mark.parametrize("by_column", [False, True])
def test_products_with_float_results(agree, rng, by_column):
    weights = matrix(rng, 40, 24, by_column=by_column) | codings(u8, x=0.02)
    feeds = [{"x": draw(rng, u8, 2, n, 40)} for n in (1, 9)]
    for rest in ("", "x_z w_z bias"):
        assert on_integers(agree("MatMulIntegerToFloat", f"x w x_s w_s {rest}", feeds, weights))
    feeds = [{"x": rng.normal(size=(2, n, 40)).astype(f32)} for n in (1, 9)]
    for rest in ("", "w_z bias"):
        steps = agree("DynamicQuantizeMatMul", f"x w w_s {rest}", feeds, weights)
        assert on_integers(steps) and "Cast" not in steps


@pytest.mark.parametrize("by_column", [False, True])
def test_attention(agree, rng, by_column):
    weights = matrix(rng, 32, 96, by_column=by_column) | codings(u8, x=0.02)
    feeds = [{"x": draw(rng, u8, 2, n, 32), "mask": np.array([n, n - 2], np.int32)} for n in (4, 9)]
    assert on_integers(agree("QAttention", "x w bias x_s w_s mask x_z w_z", feeds, weights, num_heads=4))
    feeds = [{"x": draw(rng, u8, 2, n, 32), "past": rng.normal(size=(2, 2, 4, n + 2, 8)).astype(f32)} for n in (1, 3)]
    inputs = "x w bias x_s w_s - x_z w_z past"
    agree("QAttention", inputs, feeds, weights, "y present", num_heads=4, unidirectional=1)


@pytest.mark.parametrize("segments", [False, True])
def test_embedding(agree, rng, segments):
    shapes = {"words": (50, 32), "places": (12, 32), "kinds": (2, 32), "gamma": (32,), "beta": (32,)}
    weights = {name: draw(rng, u8, *shape) for name, shape in shapes.items()}
    weights |= codings(u8, words=0.02, places=0.01, kinds=0.015, gamma=0.01, beta=0.005)
    limits = {"ids": 50, "mask": 1, **({"kind_ids": 2} if segments else {})}
    feeds = [{name: rng.integers(0, limit, (2, n), np.int32) for name, limit in limits.items()} for n in (3, 12)]
    for each in feeds:
        each["mask"][:, :-1] = 1
    inputs = ["ids", "kind_ids", *shapes, "mask", *(f"{name}_{part}" for part in "sz" for name in shapes)]
    inputs = " ".join("-" if name.startswith("kind") and not segments else name for name in inputs)
    steps = agree("QEmbedLayerNormalization", inputs, feeds, weights, "y lengths", epsilon=1e-5)
    assert steps[:2] == ["Gather", "DequantizeLinear"]


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_lstm(rng, tmp_path, direction, by_column):
    """It rounds the hidden state in its own way, which must be about as near to the float LSTM."""
    count = 1 + (direction == "bidirectional")
    weights, shape = {"bias": rng.normal(size=(count, 160)).astype(f32)}, (count, 80)[: 1 + by_column]
    floats = dict(weights)
    for name, depth in (("w", 12), ("r", 20)):
        levels, scales = draw(rng, i8, count, depth, 80) // i8(2), rng.uniform(0.002, 0.006, shape).astype(f32)
        zeros = np.full(shape, 0 if by_column else 3, i8)
        weights |= {name: levels, f"{name}_s": scales, f"{name}_z": zeros}
        floats[name] = ((levels - zeros.reshape(count, 1, -1)) * scales.reshape(count, 1, -1)).swapaxes(1, 2)
    feeds = [{"x": f32(rng.uniform(-1, 2, (n, 3, 12))), "h": f32(rng.uniform(-1, 1, (count, 3, 20)))} for n in (1, 7)]
    settings = {"hidden_size": 20, "direction": direction}
    inputs = "x w r bias - h - - w_s w_z r_s r_z"
    model = one_node("DynamicQuantizeLSTM", inputs, "y last cell", feeds, weights, **settings)
    plain = one_node("LSTM", "x w r bias - h", "y last cell", feeds, floats, domain="", **settings)
    loaded = caffe_lite.load(saved(model, tmp_path))
    got, exact, theirs = (
        np.concatenate([y for each in feeds for y in run(each)], axis=None)
        for run in (loaded.run, partial(in_onnx_runtime, plain), partial(in_onnx_runtime, model))
    )
    assert [y.shape for y in loaded.run(feeds[1])] == [(7, count, 3, 20), (count, 3, 20), (count, 3, 20)]
    assert np.linalg.norm(got - exact) < 1.3 * np.linalg.norm(theirs - exact) < 0.01 * np.linalg.norm(exact)
    assert on_integers(map(kind_of, loaded.stages()[0].graph.nodes))


@either_sign
@pytest.mark.parametrize("depth", [64, 700])
def test_a_product_of_two_inputs(agree, rng, dtype, depth):
    feeds = [{"a": draw(rng, u8, 2, 3, n, depth) // u8(2), "b": draw(rng, dtype, 3, depth, 17)} for n in (1, 30)]
    weights = codings(u8, a=0.02, y=0.9) | codings(dtype, b=0.03)
    assert "BatchMatMul" in agree("QLinearMatMul", "a a_s a_z b b_s b_z y_s y_z", feeds, weights, domain="")


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "words"),
    [
        ("QLinearSigmoid", "f x_s x_z x_s x_z", {}, "dtype float32"),
        ("QLinearSigmoid", "x many x_z x_s x_z", {}, "one scale"),
        ("QLinearSoftmax", "x x_s x_z x_s x_z", {}, "'opset'"),
        ("QLinearAveragePool", "x x_s x_z x_s x_z", {}, "'kernel_shape'"),
        ("QLinearConcat", "x_s x_z x x_s", {"axis": 0}, "a scale and a zero point"),
        ("QLinearConcat", "x_s x_z x - x_z", {"axis": 0}, "input 3 is missing"),
        ("QLinearWhere", "x", {}, "9 inputs"),
    ],
)
def test_refusals(tmp_path, rng, kind, inputs, attributes, words):
    feeds = [{"x": draw(rng, u8, 1, 3, 4), "f": np.ones(3, f32)}]
    model = one_node(kind, inputs, "y", feeds, codings(u8, x=0.1) | {"many": np.ones(3, f32)}, **attributes)
    with pytest.raises(UnsupportedError, match=f"{kind}.*{words}"):
        caffe_lite.load(saved(model, tmp_path))


@either_sign
@pytest.mark.parametrize(
    ("kind", "inputs", "attributes", "step"),
    [
        ("MaxPool", "x", {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}, "Int8MaxPool3x3"),
        ("Resize", "x - scales", {"mode": "nearest"}, "Repeat"),
    ],
)
def test_a_standard_operator_on_bytes_stays_in_bytes(agree, rng, dtype, kind, inputs, attributes, step):
    feeds = [{"x": draw(rng, dtype, 2, 20, n, 7)} for n in (4, 9)]
    steps = agree(kind, inputs, feeds, {"scales": f32([1, 1, 2, 2])}, domain="", **attributes)
    assert steps == ["NCHW2NHWC", step, "NHWC2NCHW"]
