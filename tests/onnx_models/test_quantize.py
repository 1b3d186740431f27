"""`quantize` writes valid ONNX, which ONNX Runtime runs alike, and which stays near the original."""

import numpy as np
import pytest
from onnx_tools import onnx

import caffe_lite
from caffe_lite.graph.describing import kind_of
from caffe_lite.onnx import export
from caffe_lite.quantization import measuring, quantize

onnxruntime = pytest.importorskip("onnxruntime")
f32 = np.float32


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def write(tmp_path, rng):
    """Takes a graph in ONNX's text form. A weight is an array, or the shape of a random one."""

    def written(text, opset=17, **weights):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> graph {text}')
        for name, w in weights.items():
            array = rng.normal(0, 0.2, w).astype(f32) if isinstance(w, tuple) else w
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        onnx.save(model, tmp_path / "float.onnx")
        return tmp_path / "float.onnx"

    return written


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def checked(source, samples, within=0.04, **options):
    """Gives the report, the kinds of the written nodes, and the steps that they compile to."""
    target = source.with_name("narrow.onnx")
    report = quantize(source, target, samples, **options)
    onnx.checker.check_model(target, full_check=True)
    model, settings = caffe_lite.load(target), onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.x64quantprecision", "1")  # or its sums saturate without VNNI
    peer = onnxruntime.InferenceSession(target, settings)
    for sample in samples:
        for exact, ours, theirs in zip(caffe_lite.load(source).run(sample), model.run(sample), peer.run(None, sample)):
            assert distance(ours, exact) < within
            assert distance(ours, theirs) < 0.02
    steps = [kind_of(node) for stage in model.stages() for node in stage.graph.nodes]
    return report, [node.op_type for node in onnx.load(target).graph.node], steps


def draws(rng, *shape, count=4):
    return [{"x": rng.normal(size=shape).astype(f32)} for _ in range(count)]


def count(steps, start):
    return sum(step.startswith(start) for step in steps)


@pytest.mark.parametrize(("pads", "first"), [(0, "AveragePool"), (1, "Conv")])
def test_an_average_moves_before_a_pointwise_convolution_unless_it_counts_padding(pads, first, write, rng):
    text = f"""(float[N, 8, 10, 10] x) => (float[N, 12, H, W] y) {{
        a = Conv(x, w, b)
        y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], pads = {[pads] * 4}, count_include_pad = 1> (a)
    }}"""
    _, kinds, _ = checked(write(text, w=(12, 8, 1, 1), b=(12,)), draws(rng, 2, 8, 10, 10))
    assert next(kind for kind in kinds if kind in ("Conv", "AveragePool")) == first


def test_static_weights_cannot_saturate_in_pairs(write, rng):
    source = write("(float[N, 33, 6, 6] x) => (float[N, 12, H, W] y) { y = Conv(x, w) }", w=(12, 33, 3, 3))
    checked(source, draws(rng, 2, 33, 6, 6))
    arrays = map(onnx.numpy_helper.to_array, onnx.load(source.with_name("narrow.onnx")).graph.initializer)
    (w,) = (array.astype(int) for array in arrays if array.ndim == 4)
    assert 120 < abs(w[:, 0:32:2] + w[:, 1::2]).max() <= 128


RESIDUAL = """(float[N, 3, H, W] x) => (float[N, 10] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1)
    b = BatchNormalization(a, gain, shift, mean, variance)
    c = Mul(b, factor)
    d = Relu(c)
    e = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d)
    f = Conv <pads = [1, 1, 1, 1]> (e, w2, b2)
    g = Add(f, e)
    h = Relu(g)
    i = Conv(h, w3)
    j = Concat <axis = 1> (h, i)
    k = GlobalAveragePool(j)
    l = Flatten(k)
    y = Gemm <alpha = 0.5, beta = 2.0> (l, w4, b4)
}"""


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_static(write, rng, opset):
    vectors = dict.fromkeys(("gain", "shift", "mean", "b2"), (16,))
    weights = {"w1": (16, 3, 3, 3), "w2": (16, 16, 3, 3), "w3": (8, 16, 1, 1), "w4": (24, 10), "b4": (1, 10)}
    source = write(
        RESIDUAL, opset, variance=rng.uniform(0.1, 1, 16).astype(f32), factor=(16, 1, 1), **vectors, **weights
    )
    report, kinds, steps = checked(source, [*draws(rng, 2, 3, 12, 12), *draws(rng, 1, 3, 8, 16)])
    assert (report.mode, report.samples, [layer.quantized for layer in report.layers]) == ("static", 8, [True] * 4)
    assert 0.99 < report.agreement < 1
    assert report.weight_bytes[1] < report.weight_bytes[0] / 2
    assert not {"BatchNormalization", "Mul"} & set(kinds)
    assert (count(steps, "Int8Conv"), count(steps, "Int8FC")) == (3, 1)


def test_a_value_that_is_also_an_output_is_neither_folded_nor_rounded(write, rng):
    text = """(float[1, 4, 6, 6] x) => (float[1, 8, 6, 6] a, float[1, 8, 6, 6] y) {
        a = Conv(x, w1)  b = Mul(a, factor)  y = Conv(b, w2)
    }"""
    _, kinds, _ = checked(write(text, w1=(8, 4, 1, 1), w2=(8, 8, 1, 1), factor=(8, 1, 1)), draws(rng, 1, 4, 6, 6))
    assert (kinds.count("Mul"), kinds.count("QuantizeLinear")) == (1, 2)


def test_a_transposed_convolution(write, rng):
    text = """(float[1, 4, 6, 6] x) => (float[1, 3, 12, 12] y) {
        a = ConvTranspose <strides = [2, 2]> (x, w1)  b = Add(a, shift)  c = Relu(b)  y = Conv(c, w2)
    }"""
    source = write(text, w1=(4, 8, 2, 2), w2=(3, 8, 1, 1), shift=(8, 1, 1))
    _, kinds, steps = checked(source, draws(rng, 1, 4, 6, 6))
    assert ("Add" in kinds, count(steps, "Int8Conv")) == (False, 2)


def test_a_shuffle_of_one_group_between_layers(write, rng):
    """It is dropped after its float readers were fused."""
    text = """(float[1, 4, 6, 6] x) => (float[1, 8, 6, 6] y) {
        a = Conv(x, w1)
        b = Reshape(a, split)
        c = Transpose <perm = [0, 2, 1, 3, 4]> (b)
        d = Reshape(c, merged)
        e = Conv(d, w2)
        f = Conv(e, w3)
        y = Add(f, d)
    }"""
    shapes = {"split": np.array([1, 1, 8, 6, 6]), "merged": np.array([1, 8, 6, 6])}
    checked(write(text, w1=(8, 4, 1, 1), w2=(8, 8, 1, 1), w3=(8, 8, 1, 1), **shapes), draws(rng, 1, 4, 6, 6))


def test_a_bias_survives_weights_of_zero(write, rng):
    w = rng.normal(size=(4, 4, 1, 1)).astype(f32) * np.array([1, 0, 1e-12, 1], f32).reshape(4, 1, 1, 1)
    source = write("(float[1, 4, 6, 6] x) => (float[1, 4, 6, 6] y) { y = Conv(x, w, b) }", w=w, b=np.full(4, 9, f32))
    checked(source, draws(rng, 1, 4, 6, 6), within=0.01)


ATTENTION = """(int64[N, T] x) => (float[N, T, 2048] y) {
    e = Gather(table, x)
    q = MatMul(e, wq)
    k = MatMul(e, wk)
    t = Transpose <perm = [0, 2, 1]> (k)
    s = MatMul(q, t)
    p = Softmax <axis = 2> (s)
    m = MatMul(p, e)
    tied = Transpose(table)
    y = MatMul(m, tied)
}"""


@pytest.mark.parametrize(
    ("options", "mode", "kind", "within"),
    [
        ({}, "dynamic", "MatMulInteger", 0.04),
        ({"mode": "weights"}, "weights", "DequantizeLinear", 0.02),
        ({"bits": 4}, "weights", "MatMulNBits", 0.15),
    ],
)
def test_a_transformer(write, rng, options, mode, kind, within):
    source = write(ATTENTION, table=(2048, 40), wq=(40, 24), wk=(40, 24))
    report, kinds, steps = checked(source, [{"x": rng.integers(0, 2048, (2, n))} for n in (3, 9)], within, **options)
    assert (report.mode, kinds.count(kind), len(report.layers)) == (mode, 3, 4)
    assert (kinds.count("DynamicQuantizeLinear"), count(steps, "Int8FC")) == ((2, 3) if mode == "dynamic" else (0, 0))
    assert quantize(source, source.with_name("unseen.onnx"), **options).samples == 0


@pytest.mark.parametrize("mode", ["dynamic", "weights"])
def test_products_in_branches(write, rng, mode):
    text = """(float[N, 32] x, bool c) => (float[N, 16] y) {
        y = If (c) <
            then_branch = one () => (float[N, 16] a) { a = MatMul(x, w) },
            else_branch = other () => (float[N, 16] b) { b = Gemm <transB = 1> (x, v, bias) }
        >
    }"""
    samples = [each | {"c": np.array(at % 2 == 0)} for at, each in enumerate(draws(rng, 3, 32))]
    report, _, _ = checked(write(text, w=(32, 16), v=(16, 32), bias=(16,)), samples, mode=mode)
    assert report.weight_bytes[1] < report.weight_bytes[0] / 2


def test_a_decoder_keeps_its_activations(write):
    text = """(float[N, T, 32] x, float[N, P, 16] past_key) => (float[N, Q, 16] present) {
        k = MatMul(x, w)  present = Concat <axis = 1> (past_key, k)
    }"""
    source = write(text, w=(32, 16))
    assert quantize(source, source.with_name("narrow.onnx")).mode == "weights"


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_the_layer_that_breaks_the_model_stays_in_float(write, rng, mode):
    """One huge channel, which the second layer ignores, leaves its input no steps for the others."""
    w1, w2 = rng.normal(size=(2, 16, 16)).astype(f32)
    w1[:, 0], w2[0] = 1000 * w1[:, 0], 0
    text = "(float[N, 16] x) => (float[N, 16] y) { a = MatMul(x, w1)  b = MatMul(a, w2)  y = MatMul(b, w3) }"
    source, samples = write(text, w1=w1, w2=w2, w3=(16, 16)), draws(rng, 8, 16)
    report, _, _ = checked(source, samples, mode=mode)
    assert [layer.name for layer in report.layers if not layer.quantized] == ["b"] == [report.layers[0].name]
    assert quantize(source, source.with_name("all.onnx"), samples, mode=mode, min_agreement=0).agreement < 0.5


def test_a_quantized_model_is_exported_with_its_bytes(write, rng):
    source = write("(float[1, 4, 6, 6] x) => (float[1, 8, 4, 4] y) { y = Conv(x, w, b) }", w=(8, 4, 3, 3), b=(8,))
    samples, target = draws(rng, 1, 4, 6, 6), source.with_name("narrow.onnx")
    quantize(source, target, samples)
    again = export(caffe_lite.load(target), source.with_name("again.onnx"))
    assert [w.data_type for w in again.graph.initializer if len(w.dims) == 4] == [onnx.TensorProto.INT8]
    first, second = (caffe_lite.load(path).run(samples[0])[0] for path in (target, source.with_name("again.onnx")))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("samples", "options", "words"),
    [
        (None, {}, "needs calibration samples"),
        ([], {}, "no samples"),
        ([np.ones((1, 4, 6, 6), f32), np.ones((1, 5, 6, 6), f32)], {}, "sample 2 doesn't suit"),
        ([np.full((1, 4, 6, 6), np.nan, f32)], {}, "sample 1 .* not finite"),
        (None, {"mode": "dynamic"}, "nothing to quantize"),
        (None, {"mode": "fast"}, "static, dynamic or weights"),
        (None, {"mode": "static", "bits": 4}, "only the mode 'weights'"),
        (None, {"bits": 2}, "8 or 4"),
        (None, {"min_agreement": 99}, "from 0 to 1"),
        ([np.arange(144, dtype=f32).reshape(1, 4, 6, 6)], {"min_agreement": 1}, "doesn't raise it"),
    ],
)
def test_a_failure_leaves_the_earlier_file(write, samples, options, words):
    source = write("(float[1, 4, 6, 6] x) => (float[1, 8, 6, 6] y) { y = Conv(x, w) }", w=(8, 4, 1, 1))
    target = source.with_name("narrow.onnx")
    target.write_bytes(b"earlier")
    with pytest.raises(ValueError, match=words):
        quantize(source, target, samples, **options)
    assert target.read_bytes() == b"earlier"


def test_agreement_sees_what_a_cosine_misses(rng):
    x = rng.normal(size=100).astype(f32)
    masked = np.where(x > 1, -np.inf, x)
    assert measuring.agreement([[x, masked]], [[x, masked]]) == 1
    for exact, found in [
        (x, 2 * x),
        (x + 100, 100 - x),
        (x, x[:50]),
        (x, masked),
        (np.arange(4), np.array([0, 1, 2, 2])),
    ]:
        assert measuring.agreement([[x, exact]], [[x, found]]) < 0.9
