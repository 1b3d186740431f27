"""Operators that are spelt out in several, and arithmetic on shapes."""

import numpy as np
import pytest
from nets import Model


def convolved(m):
    return m.conv(m.input(2, 8, 6, 6), 8, 12, 3)


def sizes(m, *values):
    return m.GivenTensorInt64Fill(shape=[len(values)], values=values)


@pytest.mark.parametrize("kind", ["ReduceMean", "ReduceMax"])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_reduction_over_the_pixels_is_pooling(kind, keepdims):
    m = Model()
    steps = m.steps(getattr(m, kind)(convolved(m), axes=[-1, 2], keepdims=keepdims))
    assert "Pooling" in "".join(steps)
    assert kind not in steps


def test_a_shuffle_by_computed_shapes_folds_away():
    m = Model()
    x = convolved(m)
    split = m.Reshape(x, m.Concat(m.Shape(x, axes=[0]), sizes(m, 3, 4, -1), axis=0))
    y = m.conv(m.Reshape(m.Transpose(split, axes=[0, 2, 1, 3]), m.Shape(x)), 12, 8)
    assert m.steps(y) == ["Transpose", "Convolution", "Convolution", "Transpose"]
    predictor, plain = m.predictor(y), m.predictor(y, optimize=False)
    for shape in [(1, 8, 5, 4), (3, 8, 2, 2), (1, 8, 5, 4)]:
        data = [m.rng.random(shape, np.float32)]
        np.testing.assert_allclose(predictor.run(data)[0], plain.run(data)[0], atol=1e-5)


@pytest.mark.parametrize(("shape", "axes"), [([2, 3, 4, 36], [0, 1, 3, 2]), ([2, 2, 3, 72], [0, 2, 1, 3])])
def test_other_transpositions_stay(shape, axes):
    m = Model()
    y = m.Reshape(m.Transpose(m.Reshape(convolved(m), shape=shape), axes=axes), shape=[2, 12, 6, 6])
    assert "ChannelShuffle" not in m.steps(y)


def test_squeeze_and_excite_and_swish_stay_channels_last():
    m = Model()
    x = convolved(m)
    x = m.Mul(x, m.Sigmoid(x))
    gate = m.Sigmoid(m.conv(m.ReduceMean(x, axes=[2, 3]), 12, 12))
    steps = m.steps(m.conv(m.Mul(gate, x), 12, 8))
    assert steps[1:-1] == ["Convolution", "Swish", "Pooling", "Convolution", "Sigmoid", "Mul", "Convolution"]


@pytest.mark.parametrize(
    ("padding", "folds"),
    [({"pads": [0, 1, 2, 1]}, True), ({"pad": 1, "value": 1.0}, False), ({"pad": 1, "mode": "edge"}, False)],
)
@pytest.mark.parametrize("pool", [False, True])
def test_only_zeros_fold_into_a_window(padding, folds, pool):
    m = Model()
    x = m.PadImage(convolved(m), **padding)
    y = m.AveragePool(x, kernel=3, stride=2) if pool else m.conv(x, 12, 12, 3, group=12, stride=2)
    assert ("PadImage" not in m.steps(y)) == folds


def test_a_border_stays_where_the_average_ignores_its_own_padding():
    m = Model()
    assert "PadImage" in m.steps(m.AveragePool(m.PadImage(convolved(m), pad=1), kernel=3, pad=1))
