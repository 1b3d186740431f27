import math

import numpy as np
import pytest
from harness import Case, Refusal, Scenario, f32, floats, i32, i64, prepared, run_all

import caffe_lite
from caffe_lite.proto.arguments import make_operator


def follows(distribution, shape, dtype=np.float32):
    """Kolmogorov and Smirnov's test at the 0.1% level, and no correlation between neighbours."""

    def check(workspace):
        y = workspace.fetch("out0")
        assert (y.shape, y.dtype) == (shape, dtype)
        values, counts = np.unique(y, return_counts=True)
        expected = np.array([distribution(value) for value in values.tolist()])
        assert expected.min() >= 0
        assert expected.max() <= 1
        assert np.abs(np.cumsum(counts) / y.size - expected).max() < 1.95 / math.sqrt(y.size)
        assert abs(np.corrcoef(y.ravel()[1:], y.ravel()[:-1])[0, 1]) < 3.3 / math.sqrt(y.size)

    return check


def uniform(low, high):
    return lambda value: (value - low) / (high - low)


def normal(mean, deviation):
    return lambda value: (1 + math.erf((value - mean) / deviation / math.sqrt(2))) / 2


def is_shuffled(values):
    def check(workspace):
        y = workspace.fetch("out0")
        assert y.dtype == values.dtype
        assert y.tolist() != sorted(y.tolist()) == values.tolist()

    return check


WEIGHTS = (50, 12, 4, 4)
BIG = 2**62

CASES = [
    Scenario("UniformFill", [], follows(uniform(0, 1), (9001,)), shape=[9001]),
    Scenario("UniformFill", [i64([90, 99]), f32(-3), f32(5)], follows(uniform(-3, 5), (90, 99)), input_as_shape=1),
    Scenario("UniformFill", [], follows(uniform(-3e38, 3e38), (999,)), shape=[999], min=-3e38, max=3e38),
    Scenario("Float16UniformFill", [], follows(uniform(2, 4), (9001,), np.float16), shape=[9001], min=2.0, max=4.0),
    Scenario("UniformIntFill", [], follows(uniform(-3, 2), (9001,), np.int32), shape=[9001], min=-2, max=2),
    Scenario(
        "UniformIntFill",
        [floats(999), i32(-(2**31)), i32(2**31 - 1)],
        follows(uniform(-(2**31), 2**31), (999,), np.int32),
    ),
    Scenario("GaussianFill", [], follows(normal(0, 1), (9001,)), shape=[9001]),
    Scenario("GaussianFill", [], follows(normal(7, 0.1), (9001,)), shape=[9001], mean=7.0, std=0.1),
    Scenario("XavierFill", [], follows(uniform(-1 / 8, 1 / 8), WEIGHTS), shape=WEIGHTS),
    Scenario("MSRAFill", [], follows(normal(0, 1 / 20), WEIGHTS), shape=WEIGHTS),
    Scenario("UniqueUniformFill", [], is_shuffled(i32(range(-5, 95))), shape=[100], min=-5, max=94),
    Scenario("UniqueUniformFill", [floats(8), i32([9, 0, 0, 77])], is_shuffled(i32(range(1, 9))), min=0, max=9),
    Scenario(
        "UniqueUniformFill", [], follows(uniform(-BIG, BIG), (999,), np.int64), shape=[999], min=-BIG, max=BIG, dtype=10
    ),
    Scenario(
        "UniqueUniformFill",
        [],
        follows(uniform(-(2**63), 2**63), (999,), np.int64),
        shape=[999],
        min=-(2**63),
        max=2**63 - 1,
        dtype=10,
    ),
    Case("UniformFill", [floats(2, 3), f32(2), f32(1)], floats(0, 3)),
    Case("UniformIntFill", [floats(2, 3), i32(2), i32(1)], np.empty((0, 3), np.int32)),
    Case("UniformIntFill", [], i32([4, 4]), shape=[2], min=4, max=4),
    Case("GaussianFill", [floats(3)], f32([2, 2, 2]), mean=2.0, std=0.0),
    Case("XavierFill", [], floats(0, 3), shape=[0, 3]),
    Case("MSRAFill", [], floats(3, 0), shape=[3, 0]),
    Refusal("UniformFill", [], "must not be above", min=2.0),
    Refusal("UniformFill", [floats(2), f32(0), f32(np.inf)], "cannot hold"),
    Refusal("UniformFill", [floats(2), f32(0)], "go together"),
    Refusal("UniformFill", [floats(2), f32(0), f32(1)], "not both", max=2.0),
    Refusal("UniformIntFill", [], "cannot hold", max=2**31),
    Refusal("GaussianFill", [], "std must be 0 or more", std=-1.0),
    Refusal("MSRAFill", [], "at least 2 dimensions", shape=[3]),
    Refusal("UniqueUniformFill", [], "there are not 4 values", shape=[4], min=0, max=2),
    Refusal("UniqueUniformFill", [floats(3), i32([1])], "only 2 to draw from", min=0, max=2),
]

test_case = run_all(CASES)

KINDS = ["UniformFill", "UniformIntFill", "GaussianFill", "XavierFill", "MSRAFill", "UniqueUniformFill"]


def draws(kind, seed, rows=(3, 3, 2, 3)):
    """The output of one net's run for each number of rows."""
    definition = make_operator(kind, ["shape"], ["y"], {"input_as_shape": 1, "min": 0, "max": 10**6})
    if seed is not None:
        definition.device_option.random_seed = seed
    workspace, net = prepared(definition, [i64([0, 0])])
    found = []
    for count in rows:
        workspace.feed("shape", i64([count, 7]))
        net.run()
        found.append(workspace.fetch("y").tobytes())
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_repeats_a_stream_that_goes_on_across_bindings(kind):
    first = draws(kind, 0)
    assert draws(kind, 0) == first
    others = [*draws(kind, 1), *draws(kind, None), *draws(kind, None)]
    assert len({run[:28] for run in first + others}) == 16


@pytest.mark.parametrize("kind", KINDS)
def test_draws_do_not_depend_on_the_threads(kind):
    before, found = caffe_lite.get_num_threads(), []
    try:
        for threads in (1, 3):
            caffe_lite.set_num_threads(threads)
            found.append(draws(kind, 5, [9001]))
    finally:
        caffe_lite.set_num_threads(before)
    assert found[0] == found[1]
