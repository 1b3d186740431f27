"""Transpositions that follow each other become one copy or none, and reductions read an image as it lies."""

import numpy as np
import pytest
from harness import assert_alike
from nets import Model


def reshaped(m, x, *shape):
    return m.Reshape(x, shape=shape, to=[f"reshaped{len(m.net.op)}", f"old{len(m.net.op)}"])


def copies(steps):
    return steps.count("Transpose")


def test_tokens_become_an_image_and_tokens_again_without_a_copy():
    m = Model()
    image = m.conv(m.input(2, 3, 5, 6), 3, 24, 3)
    tokens = m.Softmax(m.Transpose(reshaped(m, image, 0, 24, -1), axes=[0, 2, 1]), axis=2)
    again = m.Reshape(m.Transpose(tokens, axes=[0, 2, 1]), m.Shape(image), to=["again", "old"])
    y = m.Transpose(reshaped(m, m.conv(again, 24, 24, 3, group=24), 0, 24, -1), axes=[0, 2, 1])
    assert copies(m.steps(m.Tanh(y))) == 0


def test_patches_are_unfolded_in_one_copy():
    m = Model()
    patches = m.Transpose(reshaped(m, m.Tanh(m.input(1, 6, 8, 8)), 24, 2, 4, 2), axes=[0, 2, 1, 3])
    assert copies(m.steps(m.Transpose(reshaped(m, patches, 1, 6, 16, 4), axes=[0, 3, 2, 1]))) == 1


def random_shape(rng, factors):
    groups = rng.integers(0, rng.integers(2, 5), len(factors))
    return [int(np.prod(np.compress(groups == at, factors))) for at in range(groups.max() + 1)]


@pytest.mark.parametrize("seed", range(150))
def test_random_chains_move_items_as_numpy_does(seed):
    m = Model(seed)
    factors = m.rng.choice([1, 2, 2, 3, 4], 4)
    name, moves, outputs = m.Negative(m.input(2, *random_shape(m.rng, factors))), [], {}
    rank = m.feeds["data"].ndim
    for _ in range(m.rng.integers(2, 8)):
        axes = [0, *(1 + m.rng.permutation(rank - 1)).tolist()]
        shape = random_shape(m.rng, m.rng.permutation(factors))
        if m.rng.random() < 0.6:
            name = m.Transpose(name, axes=axes)
            moves.append(lambda x, axes=axes: x.transpose(axes))
        else:
            name, rank = reshaped(m, name, 0, *shape), 1 + len(shape)
            moves.append(lambda x, shape=shape: x.reshape(len(x), *shape))
        if m.rng.random() < 0.2:
            outputs[m.Relu(name)] = len(moves), True
    outputs[name] = len(moves), False
    predictor = m.predictor(*outputs)
    for batch in (2, 3, 1, 0):
        x = m.rng.standard_normal((batch, *m.feeds["data"].shape[1:]), np.float32)
        for got, (count, is_rectified) in zip(predictor.run([x]), outputs.values(), strict=True):
            want = -x
            for move in moves[:count]:
                want = move(want)
            np.testing.assert_array_equal(got, np.maximum(want, 0) if is_rectified else want, strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize(("axes", "transposes"), [([2, 3], False), ([-1, -2], False), ([1], False), ([0, 2], True)])
@pytest.mark.parametrize("kind", ["ReduceSum", "ReduceMin", "ReduceL2"])
def test_a_reduction_reads_a_convolutions_result_as_it_lies(kind, axes, transposes, keepdims):
    m = Model()
    image = m.conv(m.input(2, 3, 7, 5), 3, 20, 3)
    y = getattr(m, kind)(image, axes=axes, keepdims=keepdims)
    steps = m.steps(y)
    assert (steps[steps.index(kind) - 1] == "Transpose") == transposes
    reference = {"ReduceSum": np.sum, "ReduceMin": np.min, "ReduceL2": np.linalg.norm}[kind]
    got, pixels = m.predictor(y, image).run(m.feeds)
    assert_alike(got, reference(pixels.astype(float), axis=tuple(axes), keepdims=keepdims))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
def test_the_best_channel_is_found_as_the_image_lies(kind, keepdims):
    m = Model()
    image = m.conv(m.input(2, 3, 7, 5), 3, 21, 3)
    y = getattr(m, kind)(image, axis=1, keepdims=keepdims)
    steps = m.steps(y)
    assert steps[steps.index(kind) - 1] == "Convolution"
    got, pixels = m.predictor(y, image).run(m.feeds)
    np.testing.assert_array_equal(got, getattr(np, kind.lower())(pixels, 1, keepdims=keepdims), strict=True)


def test_tokens_are_enlarged_channels_last_on_their_way_to_a_convolution():
    m = Model()
    tokens = m.Tanh(m.Reshape(m.input(1, 12 * 16), shape=[1, 12, 16]))
    image = reshaped(m, m.Transpose(tokens, axes=[0, 2, 1]), 1, 16, 3, 4)
    large = m.ResizeNearest(image, width_scale=2.0, height_scale=2.0)
    assert copies(m.steps(m.conv(m.Concat(large, m.Relu(large), axis=1), 32, 20))) == 1
