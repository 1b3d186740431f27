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


def scalar(m, value):
    return m.ConstantFill(shape=[], value=float(value))


HARD_SWISHES = {
    "Paddle": lambda m, x, gate: m.Div(m.Mul(x, gate), scalar(m, 6)),
    "a sixth of the gate": lambda m, x, gate: m.Mul(x, m.Div(gate, scalar(m, 6))),
    "TensorFlow": lambda m, x, gate: m.Mul(m.Mul(gate, x), scalar(m, 0.16666667)),
    "scaled": lambda m, x, gate: m.Scale(m.Mul(x, gate), scale=1 / 6),
}


@pytest.mark.parametrize("form", HARD_SWISHES)
@pytest.mark.parametrize(("offset", "high"), [(3, 6), (2, 6), (3, 5)])
def test_only_the_true_hard_swish_is_one_step(form, offset, high):
    m = Model()
    x = m.input(3, 20)
    m.feeds[x] *= 5
    y = HARD_SWISHES[form](m, x, m.Clip(m.Add(x, scalar(m, offset)), min=0.0, max=float(high)))
    assert (m.steps(y) == ["HardSwish"]) == ((offset, high) == (3, 6))


GELUS = {
    "PyTorch": lambda m, x, gate: m.Mul(m.Mul(x, gate), scalar(m, 0.5)),
    "half first": lambda m, x, gate: m.Mul(m.Mul(scalar(m, 0.5), x), gate),
    "half of the gate": lambda m, x, gate: m.Mul(m.Scale(gate, scale=0.5), x),
    "divided": lambda m, x, gate: m.Div(m.Mul(gate, x), scalar(m, 2)),
}


@pytest.mark.parametrize("form", GELUS)
@pytest.mark.parametrize(("root", "offset"), [(2**0.5, 1), (1.4, 1), (2**0.5, 2)])
def test_only_the_true_gelu_is_one_step(form, root, offset):
    m = Model()
    x = m.input(3, 20)
    gate = m.Add(m.Erf(m.Div(x, scalar(m, root))), scalar(m, offset))
    assert (m.steps(GELUS[form](m, x, gate)) == ["Gelu"]) == ((root, offset) == (2**0.5, 1))


def test_a_gate_from_another_value_is_no_gelu():
    m = Model()
    x = m.input(3, 20)
    gate = m.Add(m.Erf(m.Div(m.Sin(x), scalar(m, 2**0.5))), scalar(m, 1))
    assert "Gelu" not in m.steps(GELUS["PyTorch"](m, x, gate))


def test_a_net_that_turns_its_images_channels_last_transposes_only_its_ends():
    m = Model()
    x = convolved(m)
    mixed = m.Softmax(m.Transpose(x, axes=[0, 2, 3, 1]), axis=3)
    y = m.conv(m.Add(m.Transpose(mixed, axes=[0, 3, 1, 2]), x), 12, 8)
    assert m.steps(y).count("Transpose") == 2


def test_transpositions_that_do_not_cancel_are_one_copy():
    m = Model()
    y = m.Transpose(m.Transpose(m.input(3, 3, 3), axes=[1, 2, 0]), axes=[1, 2, 0])
    assert m.steps(y) == ["Transpose"]


def test_squeeze_and_excite_and_swish_stay_channels_last():
    m = Model()
    x = convolved(m)
    x = m.Mul(x, m.Sigmoid(x))
    gate = m.Sigmoid(m.conv(m.ReduceMean(x, axes=[2, 3]), 12, 12))
    steps = m.steps(m.conv(m.Mul(gate, x), 12, 8))
    assert steps[1:-1] == ["Convolution", "Pooling", "Convolution", "Sigmoid", "Mul", "Convolution"]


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


@pytest.mark.parametrize(
    ("pads", "arguments", "value", "folds"),
    [
        ([0, 0, 4, 0, 0, 0], {}, 0, True),
        ([2, 1], {"axes": [-1]}, 0, True),
        ([2, 1], {"axes": [-1]}, 0.5, False),
        ([2, -1], {"axes": [2]}, 0, False),
        ([2, 1], {"axes": [2], "mode": "reflect"}, 0, False),
        ([0, 1, 2, 0, 2, 0], {}, 0, False),
    ],
)
def test_padding_between_convolutions_folds_or_keeps_the_channels_last(pads, arguments, value, folds):
    m = Model()
    x = m.Conv(m.input(2, 8, 20), m.weight(12, 8, 1), kernels=[1])
    x = m.PadTensor(x, sizes(m, *pads), scalar(m, value), **arguments)
    channels = 15 if pads[1:2] == [1] and len(pads) == 6 else 12
    steps = m.steps(m.Conv(x, m.weight(20, channels, 3), kernels=[3], dilations=[2], pads=[1, 0]))
    assert ("PadTensor" not in steps) == folds
    assert steps.count("Transpose") == 2


@pytest.mark.parametrize("maps", [0, 1, 2])
@pytest.mark.parametrize(("groups", "found"), [(1, True), (4, True), (8, False)])
def test_an_instance_norm_of_reshaped_images_is_a_group_norm(groups, found, maps):
    m = Model()
    x = convolved(m)
    y = m.InstanceNorm(m.Reshape(x, shape=[0, groups, -1]), m.weight(groups), m.weight(groups), epsilon=0.01)
    y = m.Reshape(y, m.Shape(x))
    for kind in ("Mul", "Add")[:maps]:
        y = getattr(m, kind)(y, m.weight(12, 1, 1))
    steps = m.steps(y)
    assert (steps == ["Transpose", "Convolution", "GroupNorm", "Transpose"]) == found


def test_a_border_stays_where_the_average_ignores_its_own_padding():
    m = Model()
    assert "PadImage" in m.steps(m.AveragePool(m.PadImage(convolved(m), pad=1), kernel=3, pad=1))
