"""Huge and tiny values: a no-data mark stays within its windows, and a norm doesn't depend on its input's scale."""

import numpy as np
import pytest
from harness import BackwardRun, assert_same, floats, names, needs, run
from windows import convolve

import caffe_lite
from caffe_lite.ops.engines.layers.convolution import Form
from caffe_lite.proto.arguments import make_operator

MARKS = [-9999.0, 1e9, -1e20, float(np.finfo(np.float32).min), np.inf, np.nan]
FORMS = [(3, 4), (3, 5), (3, 6), (3, 7), (3, 8), (4, 6), (4, 8), (5, 6), (5, 8)]


def force(monkeypatch, points):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.convolution.Convolution._form", Form(points))


def marked(x, mark, rng):
    """A copy with a mark in each image, from one item to a square of pixels; and which pixels hold one."""
    x, holds = x.copy(), np.zeros_like(x[:, :1])
    for image in range(len(x)):
        top, left, side = *rng.integers(0, x.shape[2:]), rng.choice([1, 1, 2, 7])
        channels = slice(None) if image % 2 else rng.integers(x.shape[1])
        x[image, channels, top : top + side, left : left + side] = mark
        holds[image, 0, top : top + side, left : left + side] = 1
    return x, holds


def assert_contained(clean, w, mark, tolerance=3e-4, **settings):
    x, holds = marked(clean, mark, np.random.default_rng(0))
    (y,) = run("Conv", [x, w], **settings)
    want = convolve(clean.astype(float), w, **settings)
    away = np.broadcast_to(convolve(holds, np.ones_like(w[:1, :1]), **settings) == 0, y.shape)
    terms = np.sqrt(convolve(np.square(clean, dtype=float), np.square(w, dtype=float), **settings))
    assert_same(y[away], want[away], tolerance, terms[away])
    if abs(mark) <= 1e20:
        largest = np.broadcast_to(np.abs(w).max((2, 3), keepdims=True), w.shape)  # Winograd mixes a kernel's taps
        terms = convolve(np.abs(x, dtype=float), largest, **settings)
        assert_same(y, convolve(x.astype(float), w, **settings), tolerance, terms)


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize(("kernel", "points"), FORMS)
def test_a_mark_changes_only_the_outputs_whose_window_holds_it(kernel, points, mark, monkeypatch):
    force(monkeypatch, points)
    assert_contained(floats(12, 37, 17, 14), floats(21, 37, kernel, kernel), mark, pads=[1] * 4)


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("kernel", [5, 7, 11])
def test_a_strided_first_layer_keeps_a_mark_from_the_taps_that_pad_its_kernel(kernel, mark):
    assert_contained(floats(8, 3, 120, 120), floats(64, 3, kernel, kernel), mark, strides=[2 + kernel // 11 * 2] * 2)


@pytest.mark.parametrize("points", [4, 5, 6, 7, 8])
def test_a_mark_is_found_among_zeros_tiny_values_and_channels_of_another_scale(points, monkeypatch):
    force(monkeypatch, points)
    x, w = floats(8, 8, 17, 14), floats(16, 8, 3, 3)
    assert_contained(0 * x, w, -9999.0)
    assert_contained(x * np.float32(1e-9), w, 1.0)
    x[:, 0] *= 1e6
    w[:, 0] /= 1e6
    assert_contained(x, w, -9999.0)


@pytest.mark.usefixtures("flags")
def test_marks_leave_the_result_independent_of_the_threads():
    x, w = marked(floats(4, 64, 40, 40), -1e6, np.random.default_rng(1))[0], floats(160, 64, 3, 3)
    dy, results = marked(floats(4, 160, 40, 40), 1e7, np.random.default_rng(2))[0], []
    for threads in (1, 2, 7):
        caffe_lite.set_num_threads(threads)
        results.append(
            [*run("Conv", [x, w], pads=[1] * 4), *run("ConvGradient", [x, w, dy], 2, pads=[1] * 4, no_bias=1)]
        )
    for others in results[1:]:
        for got, want in zip(others, results[0]):
            assert_same(got, want, 0)


@pytest.mark.parametrize("mark", MARKS[:4])
@pytest.mark.parametrize("side", ["input", "error"])
@pytest.mark.parametrize(("kernel", "points"), [(3, 4), (3, 6), (5, 6), (5, 8)])
def test_a_mark_that_meets_only_zeros_leaves_the_filter_gradient_as_it_is(kernel, points, side, mark, monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.correlation.Correlation.points", points)
    x, dy = floats(9, 5, 20, 20), floats(9, 70, 21 - kernel, 21 - kernel)
    for image, at in [(0, 6), (8, 9)]:
        x[image, :, at : at + kernel, at : at + kernel] = dy[image, :, at - kernel + 1 : at + 1, : at + 1] = 0
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), (kernel, kernel), (2, 3))
    want = np.einsum("nchwij,nohw->ocij", windows, dy, optimize=True)
    holder = x if side == "input" else dy
    holder[0, 3, 6, 6] = holder[8, :, 9, 9] = mark
    (dw,) = run("ConvGradient", [x, floats(70, 5, kernel, kernel), dy], no_bias=1)
    assert_same(dw, want, 3e-4, np.sqrt(dy[:, 0].size) / 3)


@pytest.mark.parametrize("mark", MARKS)
def test_a_marked_error_reaches_only_the_inputs_under_its_window(mark):
    x, w, clean = floats(4, 32, 30, 30), floats(32, 32, 3, 3), floats(4, 32, 30, 30, seed=1)
    dy, holds = marked(clean, mark, np.random.default_rng(3))
    got, want = (run("ConvGradient", [x, w, each], 2, pads=[1] * 4, no_bias=1)[1] for each in (dy, clean))
    away = np.broadcast_to(convolve(holds, np.ones((1, 1, 3, 3)), pads=[1] * 4) == 0, x.shape)
    assert_same(got[away], want[away], 3e-4, np.sqrt(w[0].size) / 3)


def affine(count):
    return [floats(count, low=0.01), floats(count, seed=1)]


X = floats(3, 4, 5, 8)
NORMS = [
    ("LayerNorm", [], 3, {"axis": 2, "epsilon": 0.0}),
    ("LayerNorm", affine(40), 3, {"axis": 2, "epsilon": 0.0, "elementwise_affine": 1}),
    ("RMSNorm", affine(40), 2, {"axis": 2}),
    ("NormalizeL1", [], 1, {}),
]
for order, count in [("NCHW", 4), ("NHWC", 8)]:
    NORMS += [
        ("InstanceNorm", affine(count), 3, {"epsilon": 0.0, "order": order}),
        ("GroupNorm", affine(count), 3, {"epsilon": 0.0, "group": 2, "order": order}),
        ("SpatialBN", affine(count) * 2, 5, {"epsilon": 0.0, "is_test": 0, "order": order}),
        ("LRN", [], 1, {"size": 3, "alpha": 1.0, "beta": 0.5, "bias": 0.0, "order": order}),
    ]
WITH_A_LEAST_NORM = [("Normalize", [], 1, {}), ("CosineSimilarity", [X[::-1] * np.float32(1e30)], 1, {})]


def assert_scale_free(kind, others, outputs, arguments, exponent, dtype=np.float32):
    """A power of two scales x exactly, and so must leave y as it is and divide dx."""

    def results(x):
        inputs = [x, *(each.astype(dtype) for each in others)]
        backward = BackwardRun(make_operator(kind, names("in", len(inputs)), names("out", outputs), arguments), inputs)
        return backward.workspace.fetch("out0"), backward.input_gradients[0].astype(float)

    (y, dx), (scaled_y, scaled_dx) = (results(np.ldexp(X.astype(dtype), power)) for power in (0, exponent))
    assert_same(scaled_y, y, scale=1)
    if exponent < 120 or dtype == np.float64:  # beyond that, dx is denormal
        assert_same(np.ldexp(scaled_dx, exponent), dx, 1e-4, scale=0.1)


@pytest.mark.parametrize("exponent", [-100, -70, -40, 40, 64, 100, 128])
@pytest.mark.parametrize("norm", NORMS, ids=lambda norm: norm[0])
def test_a_norm_is_the_same_at_any_scale(norm, exponent):
    assert_scale_free(*norm, exponent)


@pytest.mark.parametrize("exponent", [64, 100, 128])
@pytest.mark.parametrize("norm", WITH_A_LEAST_NORM, ids=lambda norm: norm[0])
@needs("CosineSimilarity")
def test_a_norm_with_a_floor_is_the_same_at_any_large_scale(norm, exponent):
    assert_scale_free(*norm, exponent)


@pytest.mark.parametrize("exponent", [-900, 900])
@pytest.mark.parametrize("norm", NORMS[:3], ids=lambda norm: norm[0])
def test_a_float64_norm_is_the_same_at_any_scale(norm, exponent):
    assert_scale_free(*norm, exponent, np.float64)


@needs("SparseNormalize")
def test_sparse_normalize_brings_a_huge_row_to_its_norm():
    (rows,) = run("SparseNormalize", [np.float32([[3e30, -4e30], [1, 2]]), np.int32([0])])
    assert_same(rows, np.float32([[0.6, -0.8], [1, 2]]))
