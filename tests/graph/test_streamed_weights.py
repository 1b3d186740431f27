"""A decoder's weights take 28 bits each, or 16 where that is exact, and give the results of float32 ones."""

import numpy as np
import pytest
from harness import assert_alike
from identical import assert_identical
from nets import Model

import caffe_lite
from caffe_lite._ext.ops import layers as native
from caffe_lite.graph.lowering.cpu import precision, products
from caffe_lite.ops.engines.layers.base import Axis
from caffe_lite.ops.engines.layers.unpacking import items_of

pytestmark = pytest.mark.skipif(not native.HAS_FLOAT28, reason="this instruction set has no 28-bit weights")
DEPTH, COLUMNS = 301, 667


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def with_rare(items, share=0.001):
    weights, rng = W.copy(), np.random.default_rng(0)
    places = rng.random(W.shape) < share
    weights[places] = rng.choice(np.float32(items), places.sum())
    return weights


W = normal(COLUMNS, DEPTH) / 20
WEIGHTS = {
    "normal": (W, "float28"),
    "large": (W * 1e4, "float28"),
    "tiny": (W * 1e-25, "float28"),
    "pruned": (W * (normal(COLUMNS, DEPTH, seed=1) > 0), "float28"),
    "rare outliers": (with_rare([1e3, -4e7, 3e-9, -1e-30, 1e-41, -0.0]), "float28"),
    "not finite": (with_rare([np.inf, -np.inf, np.nan], 1e-4), "float28"),
    "many outliers": (with_rare([1e7, 1e-12], 0.02), "float32"),
    "huge": (W * 1e20, "float32"),
    "bfloat16": ((W.view(np.uint32) & 0xFFFF0000).view(np.float32), "bfloat16"),
    "float16": (W.astype(np.float16).astype(np.float32), "float16"),
}


def pack(weights, **settings):
    columns, depth = weights.shape
    layer = native.Layer("direct", 1, Axis.plain(1), Axis.plain(1), depth, columns, block=96)
    return layer.pack(weights, None, **settings)


@pytest.mark.parametrize("name", WEIGHTS)
def test_the_type_follows_the_values(name):
    weights, dtype = WEIGHTS[name]
    assert pack(weights, may_narrow=True, streamed=True).dtype == dtype


def test_outliers_that_the_sample_misses_leave_float32():
    weights = normal(64, 1 << 15)
    weights[:, np.arange(1 << 15) % 8 == 4] *= 1e-12  # the sample reads a part of every eighth term
    packed, plain = (pack(weights, may_narrow=True, streamed=streamed) for streamed in (True, False))
    assert packed.dtype == "float32"
    assert_identical(items_of(packed.storage, weights.dtype), items_of(plain.storage, weights.dtype))


class Decoder:
    def __init__(self, weights):
        self.model = m = Model()
        m.Concat(m.input(1, 2, 3, 4, name="past"), "past", to=["present", "sizes"], axis=2)
        self.name = m.given(weights)
        product = m.FC(m.input(1, DEPTH), self.name, m.weight(COLUMNS))
        self.predictor = m.predictor(m.Relu(m.Add(product, m.input(1, COLUMNS, name="residual"))), "present")

    def run(self, x, sequences=1):
        feeds = {"past": normal(sequences, 2, 3, 4), "data": x, "residual": normal(len(x), COLUMNS)}
        return self.predictor.run(feeds)[0]

    def is_streamed(self):
        nodes = self.predictor.stages()[0].graph.nodes
        return any(layer.streamed for node in nodes for layer in getattr(node, "layers", ()))


@pytest.fixture
def uncached(monkeypatch):
    monkeypatch.setattr(products, "FEWEST_UNCACHED", 0)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("name", WEIGHTS)
def test_the_results_and_the_weights_are_those_of_float32(name, pairs, uncached, monkeypatch, flags):
    monkeypatch.setattr(precision, "MAY_PAIR", pairs)
    weights = WEIGHTS[name][0]
    narrow, wide = Decoder(weights), Decoder(weights)
    for rows in (1, 2, 3, 4, 5, 13, 200):
        x = normal(rows, DEPTH)
        for given in (x, np.maximum(x, 0) * (np.arange(DEPTH) % 3 > 0), np.where(x > 3, np.float32(np.inf), x)):
            caffe_lite.set_num_threads(1 + rows % 3)
            np.testing.assert_array_equal(narrow.run(given), wide.run(given, sequences=2))
    assert narrow.is_streamed()
    assert not wide.is_streamed()
    assert_identical(narrow.predictor.weights()[narrow.name], weights)


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("name", ["normal", "bfloat16", "float16"])
def test_a_few_rows_agree_with_float64(name, pairs, uncached, monkeypatch):
    monkeypatch.setattr(precision, "MAY_PAIR", pairs)
    weights = WEIGHTS[name][0]
    decoder = Decoder(weights)
    for rows in range(1, 8):
        x = np.maximum(normal(rows, DEPTH), 0)
        got = decoder.run(x)
        (bias,) = (array for array in decoder.predictor.weights().values() if array.ndim == 1)
        assert_alike(got, np.maximum(x.astype(float) @ weights.T + bias + normal(rows, COLUMNS), 0), 1e-5)


def test_a_model_that_fits_a_cache_stays_in_float32():
    (decoder := Decoder(W)).run(normal(1, DEPTH))
    assert not decoder.is_streamed()
