"""float16 and bfloat16 models, which compute in float32."""

import numpy as np
import pytest
from harness import assert_same, f32, floats, i64
from nets import label
from onnx_tools import in_onnx_runtime, onnx, parse, saved

import caffe_lite

DTYPES = {"float16": np.dtype(np.float16), "bfloat16": onnx.helper.tensor_dtype_to_np_dtype(16)}
each_type = pytest.mark.parametrize("kind", [kind for kind, dtype in DTYPES.items() if dtype.name == kind])
CODES = {"float16": 10, "bfloat16": 16}

BLOCK = """(int64[B, N] ids, T[B, N, 64] x) => (T[B, N, 64] y) {
    e = Gather(table, ids)  s = Add(e, x)  n = LayerNormalization(s, scale, bias)
    q = MatMul(n, w)  k = Transpose<perm = [0, 2, 1]>(n)  scores = MatMul(q, k)
    wide = Cast<to = 1>(scores)  soft = Softmax(wide)  weights = Cast<to = CODE>(soft)
    a = MatMul(weights, n)  f = Flatten<axis = 2>(a)  g = Gemm(f, w, bias)
    sizes = Shape(x)  h = Reshape(g, sizes)  y = Relu(h) }"""


def load(graph, folder, kind, **weights):
    text = graph.replace("T[", f"{kind}[").replace("CODE", str(CODES.get(kind, 1)))
    return caffe_lite.load(saved(parse(text, 21, **weights), folder))


def steps(model):
    return [label(node) for stage in model.stages() for node in stage.graph.nodes]


@each_type
def test_a_model_is_its_float32_twin_with_the_outputs_rounded(kind, tmp_path):
    shapes = {"table": (100, 64), "w": (64, 64), "scale": (64,), "bias": (64,)}
    weights = {name: floats(*shape).astype(DTYPES[kind]) for name, shape in shapes.items()}
    narrow = load(BLOCK, tmp_path, kind, **weights)
    twin = load(BLOCK, tmp_path, "float", **{name: f32(array) for name, array in weights.items()})
    ids, x = i64([[3, 99, 0], [7, 7, 1]]), floats(2, 3, 64).astype(DTYPES[kind])
    (got,), (want,) = narrow.run([ids, x]), twin.run([ids, f32(x)])
    assert got.dtype == narrow.outputs[0].dtype == narrow.inputs[1].dtype == DTYPES[kind]
    assert_same(f32(got), f32(want.astype(DTYPES[kind])), 0)
    assert [step for step in steps(narrow) if step != "Cast"] == steps(twin)
    assert steps(narrow).count("Cast") <= 3  # of x, the table's rows and y


GELUS = {
    "a = Div(x, root)  b = Erf(a)": {"root": 2**0.5},
    "c = Pow(x, three)  d = Mul(c, small)  e = Add(x, d)  a = Mul(e, root)  b = Tanh(a)": {
        "three": 3,
        "small": 0.044715,
        "root": (2 / np.pi) ** 0.5,
    },
}


@each_type
@pytest.mark.parametrize("curve", GELUS)
def test_gelu_is_recognised_in_spite_of_its_rounded_constants(curve, kind, tmp_path):
    graph = f"(T[N] x) => (T[N] y) {{ {curve}  f = Add(b, one)  g = Mul(x, f)  y = Mul(g, half) }}"
    numbers = {"one": 1, "half": 0.5, **GELUS[curve]}
    model = load(graph, tmp_path, kind, **{name: np.array(value, DTYPES[kind]) for name, value in numbers.items()})
    model.run([floats(9).astype(DTYPES[kind])])
    assert [step for step in steps(model) if step != "Cast"] == ["Gelu"]


def test_float16_weights_stay_narrow(tmp_path):
    graph = "(T[N, 64] x) => (T[N, 64] y) { t = Transpose(w)  y = Gemm(x, t) }"
    model = load(graph, tmp_path, "float16", w=floats(64, 64, dtype=np.float16))
    assert [array.dtype for array in model.weights().values() if array.ndim == 2] == [np.float16]


@each_type
def test_a_cast_that_can_be_seen_rounds(kind, tmp_path):
    graph = """(float[N] x, T[1] other) => (float[N] y, float[N] moved, bool[N] equal, float[N] floor, float[N] like) {
        a = Cast<to = CODE>(x)  y = Cast<to = 1>(a)
        b = Transpose(a)  c = Cast<to = CODE>(b)  moved = Cast<to = 1>(c)
        equal = Equal(a, other)  d = Floor(a)  floor = Cast<to = 1>(d)
        e = CastLike(x, other)  like = CastLike(e, x) }"""
    ties = (np.arange(4096) / 2048 + 1).tolist()
    x = f32([*ties, *floats(500) * 300, 0.99999, 0, -7e4, 3.4e38, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        want = f32(x.astype(DTYPES[kind]))
    y, moved, equal, floor, like = load(graph, tmp_path, kind).run([x, np.ones(1, DTYPES[kind])])
    for got in (y, moved, like):
        np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(equal, want == 1)
    np.testing.assert_array_equal(floor, np.floor(want))


def test_a_cache_grows_in_float16(tmp_path):
    graph = "(T[N, 4] past, T[1, 4] x) => (T[M, 4] present) { new = Mul(x, x)  present = Concat<axis = 0>(past, new) }"
    past, x = floats(5, 4, dtype=np.float16), floats(1, 4, dtype=np.float16)
    model = load(graph, tmp_path, "float16")
    assert_same(model.run([past, x])[0], np.concatenate([past, x * x]), 0)
    assert steps(model)[-1] == "Concat"


def test_branches_and_loops_share_a_float16_weight(tmp_path):
    graph = """(float16[2, 64] x, bool c, int64 n) => (float16[2, 64] y) {
        a = If(c) <then_branch = one () => (float16[2, 64] p) { p = MatMul(x, w) },
                   else_branch = two () => (float16[2, 64] q) { r = MatMul(x, w)  q = Neg(r) }>
        b = MatMul(a, w)
        y = Loop(n, "", b) <body = turn (int64 i, bool go, float16[2, 64] s) => (bool on, float16[2, 64] t) {
            on = Identity(go)  t = Add(s, a) }> }"""
    model = parse(graph, w=np.eye(64, dtype=np.float16)[::-1] * 2)
    loaded = caffe_lite.load(saved(model, tmp_path))
    for condition in (True, False):
        feeds = {"x": np.arange(128, dtype=np.float16).reshape(2, 64), "c": np.array(condition), "n": i64(2)}
        assert_same(loaded.run(feeds)[0], in_onnx_runtime(model, feeds)[0], 0)
