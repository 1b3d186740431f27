from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, run, run_all
from windows import in_both_orders, last, pool


def pools(suffix, shape, kernels, unchecked=None, **arguments):
    for kind, average in (("MaxPool", False), ("AveragePool", True)):
        reference = partial(pool, average=average, kernels=kernels, **arguments)
        yield from in_both_orders(
            Case, kind + suffix, [floats(*shape)], reference, kernels=kernels, unchecked=unchecked, **arguments
        )


def normalised(x, size, alpha, beta, bias):
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    scale = bias + alpha / size * sum(squares[:, at : at + x.shape[1]] for at in range(size))
    return x * scale**-beta, scale


X = floats(2, 3, 6, 6)
NORM = {"size": 5, "alpha": 0.5, "beta": 0.75, "bias": 1.5}
WIDE_NORM = {"size": 9, "alpha": 2.0, "beta": 0.4, "bias": 1.0}

CASES = [
    *pools("", (2, 3, 7, 6), [3, 2], strides=[2, 1], pads=[1, 0, 2, 1]),
    *pools("2D", (1, 37, 9, 12), [3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=True),
    *pools("1D", (2, 3, 9), [4], strides=[3], pads=[2, 1]),
    *pools("3D", (2, 3, 5, 4, 6), [3, 2, 2], strides=[2, 1, 2], pads=[1] * 6),
    *pools("", (1, 2, 3, 4, 3, 3), [2, 3, 1, 2], unchecked="the gradient has at most 3 dimensions"),
    *(case for width in (2, 8, 22, 2100) for case in pools("", (2, 3, 4, width), [2, 2], strides=[2, 2])),
    *pools("", (2, 2, 19, 21), [3, 3], strides=[2, 2], pads=[1] * 4),
    *pools("", (1, 2, 6, 33), [5, 5], pads=[2] * 4, count_include_pad=True),
    *pools("1D", (1, 2, 2101), [3], strides=[2], pads=[0, 2]),
    *pools("3D", (2, 2, 5, 4, 17), [3, 2, 2], strides=[2, 3, 2], pads=[1] * 6),
    Case(
        "MaxPool",
        [X],
        partial(pool, average=False, kernels=[3, 3], strides=2, pads=[0, 0, 1, 1]),
        kernel=3,
        stride=2,
        legacy_pad=3,
    ),
    Case("AveragePool", [X], partial(pool, average=True, kernels=[2, 2], pads=[0, 0, 1, 1]), kernel=2, legacy_pad=2),
    Case("AveragePool", [floats(2, 5, 40, 30, low=0)], lambda x: x.mean((2, 3), keepdims=True), global_pooling=1),
    Case("MaxPool", [floats(2, 5, 3, 4, 2)], lambda x: x.max((2, 3, 4), keepdims=True), global_pooling=1),
    Case("MaxPool", [np.full((1, 1, 2, 2), -np.inf, np.float32)], np.full((1, 1, 1, 1), -np.inf), kernel=2),
    *in_both_orders(Case, "LRN", [floats(2, 21, 3, 4)], lambda x: normalised(x, **NORM)[0], **NORM),
    Case("LRN", [floats(1, 7, 10, 15)], lambda x: normalised(x, **NORM)[0], **NORM),
    Case("LRN", [X], partial(normalised, **WIDE_NORM), **WIDE_NORM),
    Refusal("MaxPool", [X], "kernel must be given"),
    Refusal("MaxPool", [X], "stride must be given and positive", kernel=2, stride=0),
    Refusal("MaxPool", [X], "doesn't fit", kernel=7),
    Refusal("MaxPool", [X], "no dilation", kernel=2, dilation=2),
    Refusal("AveragePool", [X], "smaller than the kernel", kernel=2, pad=2),
    Refusal("LRN", [X], "positive and odd", size=4),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(60))
def test_random_windows_keep_every_nan(seed):
    rng = np.random.default_rng(seed)
    kernel, stride = int(rng.choice([2, 3, 3, 5])), int(rng.integers(1, 4))
    x = floats(2, int(rng.choice([1, 8, 19, 70])), rng.integers(kernel, 16), rng.integers(kernel, 50))
    halves = seed % 4 == 0
    if halves:
        x, kernel, stride = np.tile(x, (2, 2)), 2, 2
    x[rng.random(x.shape) < 0.02] = np.nan
    settings = {
        "kernels": [kernel] * 2,
        "strides": [stride] * 2,
        "pads": rng.integers(0, 1 if halves else kernel, 4).tolist(),
    }
    for kind in ("MaxPool", "AveragePool"):
        want = pool(x.astype(float), kind == "AveragePool", **settings)
        terms = pool(np.abs(x, dtype=float), True, **settings)
        assert_same(run(kind, [x], **settings)[0], want, scale=terms)
        assert_same(run(kind, [last(x)], order="NHWC", **settings)[0], last(want), scale=last(terms))


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("window", [{"kernel": 3}, {"kernel": 2, "stride": 2}, {"global_pooling": True}], ids=str)
def test_an_average_holds_where_its_sum_overflows(order, window):
    x, scale = floats(2, 6, 6, 70) + 2, np.float32(2**126)
    (plain,), (huge,) = (run("AveragePool", [each], order=order, **window) for each in (x, x * scale))
    np.testing.assert_allclose(huge, plain * scale, 1e-6)
