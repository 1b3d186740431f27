"""Choosing providers, the errors that keep them from falling back, and models of each format."""

import numpy as np
import pytest
from harness import assert_alike, floats
from models import EXAMPLE, X, linear, write
from onnx_tools import onnxruntime, parse, saved

import caffe_lite

CPU, FAST = "CPUExecutionProvider", "FastExecutionProvider"
TAKES_NOTHING = "AzureExecutionProvider"  # it has kernels only for operators of its own
needs_two_providers = pytest.mark.skipif(
    TAKES_NOTHING not in onnxruntime.get_available_providers(), reason="this build has one provider"
)


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "linear", linear())


@pytest.fixture
def file(tmp_path):
    graph = "(float[N, 20] x) => (float[N, 6] y, float[N, 6] h) { h = MatMul(x, w)  s = Softmax(h)  y = Tanh(s) }"
    return saved(parse(graph, w=floats(20, 6)), tmp_path)


@pytest.fixture
def asked(monkeypatch):
    """Adds a provider that is listed but doesn't start, as without its driver. Gives each session's providers."""
    calls, original = [], onnxruntime.InferenceSession

    def on_the_cpu(model, options, providers, **keywords):
        calls.append(providers)
        return original(model, None, [CPU], **keywords)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [FAST, CPU])
    monkeypatch.setattr(onnxruntime, "InferenceSession", on_the_cpu)
    return calls


def assert_as_without(model, feeds, *paths):
    for got, want in zip(model.run(feeds), caffe_lite.load(*paths).run(feeds), strict=True):
        assert got.dtype == want.dtype
        assert_alike(got.astype(np.float32), want.astype(np.float32))


@pytest.mark.parametrize("read", [lambda path: path, lambda path: path.read_bytes()])
def test_an_onnx_model_goes_over_whole_and_we_keep_no_weights(file, read):
    model = caffe_lite.load(read(file), delegate=(CPU, {}))
    for rows in (1, 5):
        assert_as_without(model, [floats(rows, 20).astype(float)], file)
    assert [(part.runs_on, part.inputs, part.outputs) for part in model.parts()] == [(CPU, ["x"], ["y", "h"])]
    with pytest.raises(RuntimeError, match="the delegate holds this model's weights"):
        model.weights()
    with pytest.raises(RuntimeError, match=r"declares float32\[\?, 20\]"):
        model.run([floats(2, 19)])


@pytest.mark.parametrize("excepted", ["Softmax", "s"])
def test_an_onnx_model_is_split_around_an_excepted_type_or_name(file, excepted):
    model = caffe_lite.load(file, delegate=CPU, delegate_except=[excepted])
    assert_as_without(model, [X], file)
    assert [part.runs_on for part in model.parts()] == [CPU, "caffe_lite", CPU]


def test_an_onnx_type_can_be_excepted_whatever_operators_it_becomes(file):
    model = caffe_lite.load(file, delegate=CPU, delegate_except=["MatMul"])
    assert_as_without(model, [X], file)
    assert [(part.runs_on, part.outputs) for part in model.parts()] == [("caffe_lite", ["h"]), (CPU, ["y"])]
    path = saved(parse("(float[N] x) => (bool[N] y) { s = Sqrt(x)  n = IsNaN(s)  y = Not(n) }"), file.parent)
    model = caffe_lite.load(path, delegate=CPU, delegate_except=["IsNaN"])
    assert model.run([np.array([-1, 1])])[0].tolist() == [False, True]
    assert [(part.runs_on, part.outputs) for part in model.parts()] == [
        (CPU, ["s"]),
        ("caffe_lite", ["n"]),
        (CPU, ["y"]),
    ]


def test_an_8_bit_weight_goes_into_each_part_that_reads_it(tmp_path):
    graph = """(float[N, 40] x) => (float[N, 40] y) {
        w = DequantizeLinear(codes, scale)  a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, w)
    }"""
    codes = (floats(40, 40) * 20).astype(np.int8)
    path = saved(parse(graph, codes=codes, scale=np.array(0.01, np.float32)), tmp_path)
    model = caffe_lite.load(path, delegate=CPU, delegate_except=["Tanh"])
    assert_as_without(model, [floats(3, 40)], path)
    assert [(part.runs_on, part.inputs) for part in model.parts()] == [
        (CPU, ["x"]),
        ("caffe_lite", ["a"]),
        (CPU, ["b"]),
    ]


def test_an_onnx_models_outputs_belong_to_the_caller(tmp_path):
    graph = "(float[N] x) => (float[N] x, float[400] w, float[400] v, float[N] y) { v = Neg(w)  y = Identity(x) }"
    path, x = saved(parse(graph, w=floats(400)), tmp_path), floats(3)
    model = caffe_lite.load(path, delegate=CPU)
    for array in model.run([x]):
        array[...] = 0
    np.testing.assert_array_equal(x, floats(3))
    assert_as_without(model, [x], path)


def test_sequences_and_bfloat16_at_a_models_ends(tmp_path):
    graph = """(seq(float[N]) s) => (bfloat16[M] y) {
        x = ConcatFromSequence<axis = 0>(s)  t = Relu(x)  y = Cast<to = 16>(t)
    }"""
    path = saved(parse(graph), tmp_path)
    model = caffe_lite.load(path, delegate=CPU)
    assert_as_without(model, {"s": [floats(2), floats(3)]}, path)
    assert model.parts()[1].operators[0].type == "Relu"


def test_a_trained_caffe2_model():
    assert_as_without(caffe_lite.load(EXAMPLE, delegate=CPU), [floats(3, 1, 28, 28)], EXAMPLE)


def test_a_caffe_model(tmp_path):
    layers = """input: "data" input_shape { dim: 1 dim: 4 }
        layer { name: "a" type: "TanH" bottom: "data" top: "a" }
        layer { name: "b" type: "Softmax" bottom: "a" top: "b" }"""
    (prototxt := tmp_path / "deploy.prototxt").write_text(layers)
    (weights := tmp_path / "net.caffemodel").write_bytes(b"\xa2\x06\x03\x0a\x01a")  # layer { name: "a" }
    model = caffe_lite.load(prototxt, weights, delegate=CPU)
    assert_as_without(model, [floats(3, 4)], prototxt, weights)
    assert [part.runs_on for part in model.parts()] == [CPU]


def test_a_missing_provider_is_an_error_that_lists_those_present(folder, file):
    for path in (folder, file):
        with pytest.raises(RuntimeError, match=f"'{FAST}' is missing: .* has .*{CPU}"):
            caffe_lite.load(path, delegate=[FAST, CPU])


def test_a_provider_gets_its_options_and_must_start_even_beside_the_cpu(folder, file, asked):
    for path in (folder, file):
        with pytest.raises(RuntimeError, match=f"{FAST} did not start"):
            caffe_lite.load(path, delegate=[(FAST, {"device_id": 1}), CPU]).run([X])
    assert asked == [[(FAST, {"device_id": 1}), (CPU, {})]] * 2


@needs_two_providers
def test_falling_back_is_an_error_unless_the_cpu_is_named_too(folder, file, capfd):
    tells = hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info")
    for path, kind in ((folder, r"Gemm \(as in 'FC/y"), (file, "MatMul, Softmax, Tanh")):
        with pytest.raises(RuntimeError, match=f"{TAKES_NOTHING} would fall back .* for {kind if tells else 'some'}"):
            caffe_lite.load(path, delegate=TAKES_NOTHING).run([X])
        assert_as_without(caffe_lite.load(path, delegate=[TAKES_NOTHING, CPU]), [X], path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"delegate": ""}, RuntimeError, "is missing"),
        ({"delegate": []}, ValueError, "one or more providers"),
        ({"delegate": [CPU, CPU]}, ValueError, "each once"),
        ({"delegate": [CPU, FAST]}, ValueError, "must come last"),
        ({"delegate": (CPU, "fast")}, TypeError, r"a \(name, options\) pair"),
        ({"delegate_except": "FC"}, TypeError, "go in a list"),
        ({"delegate_except": ["fc"]}, ValueError, "no operator 'fc' to except; did you mean FC"),
        ({"delegate_except": ["FC"]}, ValueError, "would run nothing"),
        ({"delegate_except": ["FC"], "delegate": None}, ValueError, "none is given"),
        ({"device": "cuda"}, ValueError, "runs on the CPU"),
        ({"optimize": False}, ValueError, "optimizes by itself"),
        ({"precision": "bfloat16"}, ValueError, "choose its precision"),
    ],
)
def test_what_cannot_be_honoured_is_refused(folder, options, error, words):
    with pytest.raises(error, match=words):
        caffe_lite.load(folder, **{"delegate": CPU, **options})


def test_onnx_runtime_is_needed_only_for_a_delegate(python, folder):
    code = f"""
        import sys
        sys.modules["onnxruntime"] = None
        from caffe_lite.cli import main
        sys.stderr = sys.stdout
        print(main(["inspect", {str(folder)!r}]), main(["inspect", {str(folder)!r}, "--delegate", "{CPU}"]))
    """
    assert python(code).endswith("pip install 'caffe_lite[delegate]', or the build that has your provider\n0 1")
