"""Single nodes against ONNX Runtime: with fixed sizes, with free ones, and with their small inputs as weights."""

import itertools

import numpy as np
import pytest
from harness import assert_alike, assert_same, f32, floats, i32, i64, integers
from onnx_tools import in_onnx_runtime, onnx, parse, saved

import caffe_lite

X, IMAGE = floats(2, 3, 4), floats(2, 4, 7, 8)
HALVING = "kernel_shape = [2, 2], strides = [2, 2]"
WHOLE = integers(2, 3, 4, below=19, dtype=np.int64) - 9


def model_of(node, opset, inputs, *, free=False, weights=()):
    """`node` reads a, b, c and so on. A free vector keeps its length, which may decide a rank."""
    model = parse(f"() => () {{ {node} }}", opset, **{name: inputs[name] for name in weights})
    for name, array in inputs.items():
        shape = [None] * array.ndim if free and (array.ndim > 1 or name == "a") else array.shape
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.extend([] if name in weights else [onnx.helper.make_tensor_value_info(name, code, shape)])
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, model.graph.node[-1].output))
    return model


def check(folder, node, *arrays, opset=22, expected=None, tolerance=2e-5):
    inputs = dict(zip("abcdefgh", map(np.asarray, arrays)))
    node = node if "=" in node.partition("(")[0].partition("<")[0] else f"y = {node}"
    expected = in_onnx_runtime(model_of(node, opset, inputs), inputs) if expected is None else [expected]
    for free, weights in [(False, list(inputs)[1:]), (True, list(inputs)[1:]), (True, [])]:
        model = caffe_lite.load(saved(model_of(node, opset, inputs, free=free, weights=weights), folder))
        fed = {name: array for name, array in inputs.items() if name not in weights}
        for got, want in zip(model.run(fed), expected, strict=True):
            assert got.dtype == want.dtype
            assert_alike(got, want, tolerance)


NODES = [
    ("Reshape(a, b)", X, i64([0, -1, 2])),
    ("Reshape(a, b)", X[:0], i64([0, 0, 2, 2])),
    ("Reshape<allowzero = 1>(a, b)", X[:0], i64([5, 0, 2])),
    ("s = Shape(b) y = Reshape(a, s)", X, floats(0, 0, 2, 2)),
    ("s = Shape(b) y = Reshape(a, s)", X[:, :0], floats(0, 0, 7)),
    ("s = Shape(b) y = Reshape<allowzero = 1>(a, s)", X[:, :0], floats(0, 5, 7)),
    ("NonZero(a)", X.round()),
    ("GatherND<batch_dims = 1>(a, b)", X, i64([[[2, -1]], [[0, 1]]])),
    ('ScatterND<reduction = "max">(a, b, c)', X, i64([[1, 0], [1, 0]]), X[0, :2]),
    ('ScatterElements<axis = 2, reduction = "add">(a, b, c)', WHOLE, WHOLE % 4 - 2, WHOLE),
    ("CumSum<exclusive = 1, reverse = 1>(a, b)", X, i32(-2)),
    ("CumSum(a, b)", WHOLE, i64(2)),
    *(
        (f"Reduce{kind}<keepdims = {keep}>(a, b)", x, i64([-1, 0]))
        for kind in ("Sum", "Mean", "Prod", "Max", "L1", "L2", "SumSquare", "LogSumExp")
        for keep, x in [(0, X), (1, X.astype(float))]
    ),
    *((f"Reduce{kind}(a, b)", i32(WHOLE), i64([1])) for kind in ("Mean", "L1", "L2")),
    ("Squeeze(a, b)", floats(1, 3, 1, 1), i64([-1, 0])),
    ("Unsqueeze(a, b)", X, i64([-1, 1])),
    ('Pad(a, b, "", c)', X, i64([1, 0, 2, -1]), i64([-1, 0])),
    ('Slice(a, b, c, "", d)', X, i64([1, -1]), i64([2, 0]), i64([1, -1])),
    *(
        (f"y, z = TopK<axis = 1, largest = {largest}>(a, b)", x, i64([k]))
        for x, k, largest in itertools.product([X, X.astype(float), WHOLE], (0, 2), (0, 1))
    ),
    ("w, x, y, z = Unique(a)", WHOLE),
    ("w, x, y, z = Unique<axis = 1, sorted = 0>(a)", f32(integers(2, 9, 1, below=2))),
    *(
        (
            f"NonMaxSuppression<center_point_box = {centered}>(a, b, c, d, e)",
            floats(2, 90, 4, low=0),
            floats(2, 3, 90),
            i64([20]),
            f32([0.3]),
            f32([-0.2]),
        )
        for centered in (0, 1)
    ),
    ("ReverseSequence(a, b)", X, i64([2, 1, 0])),
    ("ReverseSequence<batch_axis = 0, time_axis = 1>(a, b)", X, i64([3, 2])),
    ("Mod<fmod = 1>(a, b)", X * 9, f32([1.5])),
    ("Pow(a, b)", WHOLE, i64(3)),
    ("Pow(a, b)", WHOLE, f32(2)),
    ('BitShift<direction = "LEFT">(a, b)', WHOLE.astype(np.uint8), np.uint8([3])),
    ("MatMul(a, b)", WHOLE, WHOLE[0].T.copy()),
    ("MatMul(a, b)", i32(WHOLE[0, 0]), i32(WHOLE.reshape(2, 4, 3))),
    ("MatMul(a, b)", WHOLE[:, None], WHOLE.reshape(3, 4, 2)),
    ("MatMulInteger(a, b, c, d)", WHOLE.astype(np.uint8), np.uint8(WHOLE[0].T), np.uint8(9), np.uint8([1, 2, 3])),
    ('Einsum<equation = "ij,ij->i">(a, b)', X[0], floats(3, 1)),
    ('Einsum<equation = "ij,ij->">(a, b)', floats(1, 3), floats(3, 1)),
    ('Einsum<equation = "bij,bkj->bik">(a, b)', WHOLE, WHOLE),
    ("Det(a)", floats(3, 4, 4)),
    ("DFT<onesided = 1>(a, b, c)", floats(2, 9, 3, 1), i64(12), i64(1)),
    ("DFT<inverse = 1>(a)", floats(2, 3, 10, 2)),
    ("STFT(a, b, c)", floats(2, 50, 1), i64(7), floats(12)),
    ("STFT(a, b, c)", floats(2, 50), i64(7), floats(12)),
    ('STFT<onesided = 0>(a, b, "", c)', floats(2, 48, 2), i64(8), i64(16)),
    ("MelWeightMatrix(a, b, c, d, e)", i64(20), i64(128), i64(16000), f32(50), f32(7600)),
    *((f"{kind}Window(a)", i64(9)) for kind in ("Hann", "Hamming", "Blackman")),
    *(
        (
            f'GridSample<mode = "cubic", padding_mode = "{padding}", align_corners = {align}>(a, b)',
            IMAGE,
            floats(2, 5, 6, 2) * reach,
        )
        for padding, reach in [("zeros", 2), ("border", 1), ("reflection", 4)]
        for align in (0, 1)
    ),
    ("AffineGrid(a, b)", floats(2, 2, 3), i64([2, 1, 4, 5])),
    ("AffineGrid<align_corners = 1>(a, b)", floats(2, 3, 4), i64([2, 1, 3, 4, 5])),
    (
        "Col2Im<pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]>(a, b, c)",
        floats(2, 12, 12),
        i64([4, 5]),
        i64([3, 2]),
    ),
    (
        f"p, i = MaxPool<{HALVING}>(a) s = Shape(a) y = MaxUnpool<{HALVING}>(p, i, s)",
        IMAGE,
    ),
    ('Conv<auto_pad = "SAME_LOWER", strides = [2, 1]>(a, b)', IMAGE, floats(3, 4, 2, 4)),
    ('ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 1]>(a, b, c)', IMAGE, floats(4, 3, 3, 4), floats(3)),
    *(
        (f"ConvTranspose<output_shape = {shape}, strides = [2, 3]>(a, b, c)", IMAGE, floats(4, 3, 3, 3), floats(3))
        for shape in ([14, 21], [16, 24])
    ),
    (
        "DeformConv<group = 2, offset_group = 2, kernel_shape = [2, 3], strides = [2, 1],"
        " pads = [1, 0, 0, 1]>(a, b, c, d, e)",
        IMAGE,
        floats(6, 2, 2, 3),
        floats(2, 24, 4, 7) * 3,
        floats(6),
        floats(2, 12, 4, 7),
    ),
]


@pytest.mark.parametrize("case", NODES, ids=lambda case: case[0])
def test_node(case, tmp_path):
    check(tmp_path, *case)


@pytest.mark.parametrize("seed", range(40))
def test_dilated_pools_and_indices(seed, tmp_path):
    rng, count = np.random.default_rng(seed), 1 + seed % 3
    kernels, strides, dilations = rng.integers(2, 4, count), rng.integers(1, 4, count), rng.integers(1, 3, count)
    settings = f"kernel_shape = {kernels.tolist()}, strides = {strides.tolist()}, dilations = {dilations.tolist()}"
    settings += f", pads = {rng.integers(0, [*kernels] * 2).tolist()}"
    x = floats(2, 2, *rng.integers(6, 10, count)).round(1)
    ceil_mode, flag = rng.integers(0, 2, 2)
    check(tmp_path, f"y, z = MaxPool<{settings}, ceil_mode = {ceil_mode}, storage_order = {flag}>(a)", x)
    flag *= not ceil_mode or max(dilations) == 1  # otherwise ONNX Runtime differs from ONNX's own test
    check(tmp_path, f"AveragePool<{settings}, ceil_mode = {ceil_mode}, count_include_pad = {flag}>(a)", x)


@pytest.mark.parametrize(
    ("node", "reference"),
    [
        ("Sigmoid(a)", lambda x: 1 / (1 + np.exp(-x))),
        ("Softplus(a)", lambda x: np.logaddexp(x, 0)),
        ("Softsign(a)", lambda x: x / (1 + abs(x))),
        ("Elu(a)", lambda x: np.where(x < 0, np.expm1(x), x)),
        ("Floor(a)", np.floor),
        ("Asinh(a)", np.arcsinh),
        ("Softmax<axis = 1>(a)", lambda x: np.exp(x - np.logaddexp.reduce(x, 1, keepdims=True))),
    ],
)
def test_float64_keeps_its_digits(node, reference, tmp_path):
    x = floats(2, 3, 4, dtype=float) * 9
    check(tmp_path, node, x, expected=reference(x), tolerance=1e-13)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("factors", [(0.6, 0.6), (0.5, 2.5), (3, 0.34), (1.7, 2), (1, 0.75)])
@pytest.mark.parametrize("opset", [9, 10, 11, 13, 18, 19])
def test_resizing_in_each_opset(opset, factors, mode, tmp_path):
    scales = f32([1, 1, *factors])
    if opset == 9:
        scales = np.maximum(scales, 1)
        check(tmp_path, f'Upsample<mode = "{mode}">(a, b)', IMAGE, scales, opset=9)
        listed = ", ".join(f"{scale:f}" for scale in scales)
        check(tmp_path, f'Upsample<mode = "{mode}", scales = [{listed}]>(a)', IMAGE, opset=7)
    elif opset == 10:
        check(tmp_path, f'Resize<mode = "{mode}">(a, b)', IMAGE, scales, opset=10)
    else:
        check(tmp_path, f'Resize<mode = "{mode}">(a, b, c)', IMAGE, f32([]), scales, opset=opset)


def test_a_shrinking_axis_takes_the_next_item_in_opset_10(tmp_path):
    x = np.arange(1, 9, dtype=np.float32).reshape(1, 1, 2, 4)
    check(tmp_path, "Resize(a, b)", x, f32([1, 1, 0.6, 0.6]), opset=10, expected=f32([[[[1, 3]]]]))


@pytest.mark.parametrize(("dtype", "mode"), [(np.uint8, "nearest"), (np.int32, "nearest"), (np.uint8, "linear")])
def test_resizing_integers(dtype, mode, tmp_path):
    x = integers(1, 2, 3, 4, below=np.iinfo(dtype).max, dtype=dtype)
    check(tmp_path, f'Resize<mode = "{mode}">(a, "", b)', x, f32([1, 1, 2, 2]))


@pytest.mark.parametrize("samples", [1, 2, 6])
def test_inverted_boxes(samples, tmp_path):
    boxes = f32([[0, 0, 4, 4], [6, 5, 1, 2], [1, 9, 5, -3], [3, 3, 3, 2]])
    node = f"RoiAlign<output_height = 2, output_width = 3, sampling_ratio = {samples}>(a, b, c)"
    check(tmp_path, node, IMAGE, boxes, i64([0, 1, 1, 0]), opset=16)


def test_group_normalization_with_a_scale_for_each_group(tmp_path):
    check(tmp_path, "GroupNormalization<num_groups = 2>(a, b, c)", IMAGE, f32([2, 3]), f32([1, -1]), opset=18)


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_updating_a_cache(mode, tmp_path):
    starts = i64([1, 5 if mode == "linear" else 6])
    check(tmp_path, f'TensorScatter<mode = "{mode}">(a, b, c)', IMAGE, floats(2, 4, 2, 8), starts, opset=24)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (("TensorScatter(a, b, c)", IMAGE, floats(2, 4, 2, 8), i64([0, 6])), "index 7 is out of range"),
        (("ReverseSequence(a, b)", X, i64([3, 1, 0])), "index 3 is out of range"),
        (("ReduceSum(a, b)", X, i64([3])), "index 3 is out of range"),
        (("Squeeze(a, b)", X, i64([1])), "cannot take the shape"),
        (('Einsum<equation = "ij,ij->">(a, b)', floats(2, 3), floats(3, 2)), "Expand"),
        (("Col2Im(a, b, c)", floats(1, 4, 5), i64([3, 3]), i64([2, 2])), "cannot take the shape"),
        (("MaxUnpool<kernel_shape = [2]>(a, b)", X, WHOLE + 99), "out of range"),
    ],
)
def test_bad_values_fail_when_the_model_runs(case, words, tmp_path):
    inputs = dict(zip("abc", case[1:]))
    model = caffe_lite.load(saved(model_of(f"y = {case[0]}", 24, inputs, free=True), tmp_path))
    with pytest.raises(RuntimeError, match=words):
        model.run(inputs)


@pytest.mark.parametrize(
    ("node", "inputs", "mean", "deviation"),
    [
        ("RandomNormal<shape = [99, 99], mean = 3.0, scale = 2.0, dtype = 11>()", {}, 3, 2),
        ("RandomUniformLike<low = 1.0, high = 7.0, dtype = 1>(a)", {"a": np.zeros((99, 99), np.int64)}, 4, 3**0.5),
        ("Bernoulli(a)", {"a": np.full((99, 99), 0.8)}, 0.8, 0.4),
        ("Multinomial<sample_size = 9999>(a)", {"a": np.log(f32([[1, 4]]))}, 0.8, 0.4),
        ("Dropout(a, b, c)", {"a": np.ones((99, 99), np.float32), "b": f32(0.2), "c": np.array(True)}, 1, 0.5),
    ],
)
def test_draws_differ_between_runs_and_repeat_by_their_seed(node, inputs, mean, deviation, tmp_path):
    model = model_of(f"y = {node}", 22, inputs, weights=list(inputs))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("seed", 1 if "Dropout" in node else 1.0))
    loaded = caffe_lite.load(path := saved(model, tmp_path))
    (first,), (second,) = loaded.run([]), loaded.run([])
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], 0.04)
    assert (first != second).any()
    assert_same(caffe_lite.load(path).run([])[0], first, 0)
