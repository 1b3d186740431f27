"""Products by Winograd's inner product are as accurate as plain ones. They run here whether or not this CPU gains."""

import numpy as np
import pytest
from harness import assert_alike
from nets import Model

import caffe_lite
from caffe_lite._ext.ops.layers import CAN_BALANCE
from caffe_lite.graph.lowering.cpu import precision
from caffe_lite.ops.engines.layers import convolution

pytestmark = pytest.mark.skipif(not CAN_BALANCE, reason="this instruction set has no paired product")
ROWS, DEPTH, COLUMNS = 61, 401, 288


@pytest.fixture(autouse=True)
def always_pairs(monkeypatch):
    monkeypatch.setattr(precision, "MAY_PAIR", True)
    monkeypatch.setattr(convolution, "MOST_PAIRED_COST", 100)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def product(x, w, *, pairs=True):
    m = Model()
    m.input(*x.shape)
    y = m.FC("data", m.given(w.T), m.given(np.zeros(w.shape[1])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision, "MAY_PAIR", pairs)
        return m.predictor(y).run([x.astype(np.float32)])[0]


def with_items(values, where, items):
    values = values.copy()
    values[where] = items
    return values


X, W = normal(ROWS, DEPTH), normal(DEPTH, COLUMNS) / 20
EVERY_FEW = np.s_[:, ::37]
INPUTS = {
    "normal": X,
    "rows of all sizes": X * np.exp(4 * normal(ROWS, 1)),
    "after Relu": np.maximum(X + 0.3, 0),
    "mostly zeros": np.maximum(X - 0.8, 0),
    "zeros in common": X * (normal(DEPTH) > 0),
    "zeros in common, nearly overflowing": with_items(X * (normal(DEPTH) > 0), np.s_[::3, 2], 3e38),
    "some rows with zeros in common": with_items(X, np.s_[20:50], X[20:50] * (normal(DEPTH) > 1)),
    "after Gelu": (X - 1.5) / (1 + np.exp(2.5 - 1.7 * X)),
    "pixels": np.random.default_rng(0).integers(0, 256, X.shape),
    "constant rows": X[:, :1].repeat(DEPTH, 1),
    "period of six": np.resize([1, 1, 0.5, 1, -1, 0.5], DEPTH) * (1 + X / 100),
    "outlier channels": with_items(X, EVERY_FEW, 30 * X[EVERY_FEW]),
    "huge channels": with_items(X, EVERY_FEW, 1e6 * X[EVERY_FEW]),
    "half of the channels large": X * np.where(np.arange(DEPTH) < 200, 100, 1),
    "zero rows": with_items(X, np.s_[::3], 0),
    "one-hot rows": with_items(X, np.s_[::3], 3.3 * np.eye(DEPTH)[:21]),
    "tiny rows": with_items(X, np.s_[::3], 1e-30 * X[::3]),
    "denormals": with_items(X, EVERY_FEW, 1e-41),
    "nearly overflowing": with_items(X, np.s_[::3], 1e37 * X[::3]),
    "one nearly overflowing item": with_items(X, np.s_[:, 2], 3e38),
}
WEIGHTS = {
    "normal": W,
    "columns of all sizes": W * np.exp(-3 * np.abs(normal(COLUMNS))),
    "positive": np.abs(W),
    "pruned": W * (normal(DEPTH, COLUMNS, seed=1) > 0.5),
    "empty columns": with_items(W, np.s_[:, ::5], 0),
    "blind to some channels": with_items(W, np.s_[::37, ::2], 0),
    "small for half of the channels": W * np.where(np.arange(DEPTH) < 200, 0.01, 1)[:, None],
    "block diagonal": W * ((np.arange(DEPTH) < 200)[:, None] == (np.arange(COLUMNS) < 144)),
    "in float16": W.astype(np.float16),
}


@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_error_is_at_most_twice_the_plain_one(weights):
    w = WEIGHTS[weights].astype(np.float32).astype(float)
    for name, rows in INPUTS.items():
        x = rows.astype(np.float32).astype(float)
        want, size = x @ w, np.sqrt(x**2 @ w**2)
        paired, plain = (product(x, w, pairs=pairs) for pairs in (True, False))
        np.testing.assert_array_equal(paired[size == 0], 0)
        counted = size > 1e-30  # smaller ones have terms that are flushed to zero
        errors, usual = (np.abs(got - want)[counted] / size[counted] for got in (paired, plain))
        assert np.mean(errors**2) <= 4 * np.mean(usual**2), name
        assert errors.max() <= 2 * max(usual.max(), 8 * np.sqrt(np.mean(usual**2))), name


@pytest.mark.parametrize("name", ["normal", "rows of all sizes", "after Relu", "after Gelu", "pixels"])
def test_ordinary_rows_are_paired(name):
    assert (product(INPUTS[name], W) != product(INPUTS[name], W, pairs=False)).any(1).mean() > 0.9


@pytest.mark.parametrize(("scale", "pairs"), [(2.0**-40, True), (2.0**9, True), (2.0**20, False)])
def test_the_size_of_the_weights_changes_no_digit_until_they_would_have_to_shrink(scale, pairs):
    np.testing.assert_array_equal(product(X, W * scale), product(X, W, pairs=pairs) * scale)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_what_is_not_finite_stays_in_its_row_or_column(value):
    x = with_items(X, (np.arange(0, 60, 6), [0, 1, 2, 3, 4, 5, 395, 396, 399, 400]), value)
    for rows, w in [(x, W), (x[:1], W), (X, with_items(W, (7, 100), value))]:
        got, want = product(rows, w), product(rows, w, pairs=False)
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite])
        assert_alike(got[finite], want[finite])


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_sum_near_the_largest_float_does_not_overflow(rows):
    for size in 10.0 ** np.arange(26, 38):
        x = np.maximum(X[:rows], 0) * 3 * size
        assert_alike(product(x, W) / size, x @ W / size)


def test_the_unoptimized_net_does_not_pair():
    m = Model()
    y = m.FC(m.input(ROWS, DEPTH), m.given(W.T), m.given(np.zeros(COLUMNS)))
    np.testing.assert_array_equal(
        m.predictor(y, optimize=False).run(m.feeds)[0], product(m.feeds["data"], W, pairs=False)
    )


@pytest.mark.parametrize("weights", ["columns of all sizes", "empty columns", "in float16"])
def test_balanced_weights_are_given_back_exactly(weights):
    m, w = Model(), np.tile(WEIGHTS[weights], 3).T.astype(np.float32)
    name = m.given(w)
    predictor = m.predictor(m.FC(m.input(ROWS, DEPTH), name, m.weight(len(w))))
    predictor.run(m.feeds)
    np.testing.assert_array_equal(predictor.weights()[name], w)


@pytest.mark.parametrize("seed", range(24))
def test_random_layers_agree_with_plain_ones_on_any_number_of_threads(seed, flags):
    m = Model(seed)
    inputs, outputs = (int(size) for size in m.rng.integers(32, 330, 2))
    kernel, stride = [(1, 1), (1, 1), (1, 2), (3, 2), (2, 1)][seed % 5]
    y = x = m.input(2, inputs, *m.rng.integers(2, 15, 2))
    m.feeds[x][1] *= m.rng.random(m.feeds[x][1].shape) < m.rng.uniform(0, 1, m.feeds[x].shape[2:])
    if seed % 3 == 0:
        y = m.Relu(m.norm(y, inputs))
    y = m.conv(y, inputs, outputs, kernel, stride=stride)
    if seed % 2:
        y = m.Add(y, m.conv(x, inputs, outputs, kernel, stride=stride))
    y = m.Gelu(y) if seed % 4 == 2 else m.Relu(y)
    m.check(y)
    results = []
    for threads in (1, 3):
        caffe_lite.set_num_threads(threads)
        results.append(m.predictor(y).run(m.feeds)[0])
    np.testing.assert_array_equal(*results)
