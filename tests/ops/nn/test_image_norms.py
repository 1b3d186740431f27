from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, run, run_all

# As NCHW: no to three spatial dimensions; short, long and odd runs; narrow and wide pixels.
SHAPES = [(5, 6), (3, 6, 1), (2, 6, 7), (3, 3, 19, 23), (2, 6, 3, 4, 5), (1, 3, 70, 71), (150, 3, 2), (2, 531, 3, 3)]
EPSILON = 1e-3
FAR = "a step at this mean is larger than the deviation"


def in_both_orders(kind, inputs, reference, **arguments):
    """The reference is for NCHW, and its first output is an image."""

    def channels_last(x, *others):
        y, *rest = reference(np.moveaxis(x, -1, 1), *others)
        return (np.moveaxis(y, 1, -1), *rest)

    yield Case(kind, inputs, reference, **arguments)
    yield Case(kind, [np.moveaxis(inputs[0], 1, -1), *inputs[1:]], channels_last, order="NHWC", **arguments)


def spread(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def by_channel(x):
    return np.moveaxis(x, 1, 0).reshape(x.shape[1], -1)


def affine(x, scale, bias):
    return (x * spread(scale, x) + spread(bias, x),)


def prelu(x, slope):
    return (np.where(x < 0, x * spread(slope, x), x),)


def given_norm(x, scale, bias, mean, var):
    return affine((x - spread(mean, x)) / np.sqrt(spread(var, x) + EPSILON), scale, bias)


def batch_norm(x, scale, bias, mean, var, batch=None):
    values = by_channel(x if batch is None else batch.astype(float))
    own_mean, own_var, count = values.mean(1), values.var(1), values.shape[1]
    running = 0.75 * mean + 0.25 * own_mean, 0.75 * var + 0.25 * own_var * count / max(count - 1, 1)
    return *given_norm(x, scale, bias, own_mean, own_var), *running, own_mean, 1 / np.sqrt(own_var + EPSILON)


def group_norm(x, scale, bias, groups):
    values = x.reshape(len(x), groups, -1)
    mean, factor = values.mean(2), 1 / np.sqrt(values.var(2) + EPSILON)
    return *affine(((values - mean[..., None]) * factor[..., None]).reshape(x.shape), scale, bias), mean, factor


def parameters(channels):
    return [*(floats(channels, seed=seed) for seed in (1, 2, 3)), floats(channels, low=0.1)]


def norm_cases(x, **more):
    channels, more = x.shape[1], {"epsilon": EPSILON, **more}
    given = [x, *parameters(channels)]
    yield from in_both_orders("SpatialBN", given, batch_norm, is_test=0, momentum=0.75, **more)
    yield from in_both_orders("InstanceNorm", given[:3], partial(group_norm, groups=channels), **more)
    yield from in_both_orders("GroupNorm", given[:3], partial(group_norm, groups=3), group=3, **more)


def map_cases(x):
    given = [x, *parameters(x.shape[1])]
    yield from in_both_orders("SpatialBN", given, given_norm, is_test=1, epsilon=EPSILON)
    yield from in_both_orders("AffineChannel", given[:3], affine)
    yield from in_both_orders("AffineChannel", given[:3], affine, is_learnable=1)
    yield from in_both_orders("PRelu", given[:2], prelu)


def summed_cases():
    batch = floats(6, 3, 5)
    sums = [by_channel(batch).sum(1), by_channel(batch**2).sum(1)]
    yield from in_both_orders(
        "SpatialBN",
        [batch[:2], *parameters(3), *sums],
        lambda *inputs: batch_norm(*inputs[:5], batch),
        is_test=0,
        epsilon=EPSILON,
        momentum=0.75,
        num_batches=3,
        unchecked="it needs the sums of all the batches",
    )


X, P, NONE, ZEROS = floats(2, 3, 4), parameters(3), f32([]), np.zeros(3)

CASES = [
    Case(
        "NormalizePlanarYUV",
        [floats(2, 3, 4, 5), floats(1, 3), floats(1, 3, low=1, high=2)],
        lambda x, mean, deviation: (x - mean[..., None, None]) / deviation[..., None, None],
    ),
    *(case for shape in SHAPES for make in (map_cases, norm_cases) for case in make(floats(*shape))),
    *(case for shape in [(4, 3, 50, 30), (2, 3, 5)] for case in norm_cases(30_000 + floats(*shape), unchecked=FAR)),
    *norm_cases(floats(1, 3, 1, 1)),
    *summed_cases(),
    Case("SpatialBN", [X + 1e6, *P[:2], P[2] + 1e6, P[3]], given_norm, is_test=1, epsilon=EPSILON),
    Case("SpatialBN", [X[:0], *P], (X[:0], P[2], P[3], ZEROS, ZEROS), is_test=0),
    Case(
        "SpatialBN",
        [X, *P[:2], NONE, NONE],
        lambda *inputs: batch_norm(*inputs[:3], 0, 0),
        is_test=0,
        epsilon=EPSILON,
        momentum=0.75,
    ),
    Case("InstanceNorm", [X, *P[:2]], lambda *inputs: group_norm(*inputs, 3)[0], epsilon=EPSILON),
    Case("PRelu", [floats(5001), f32([0.5])], lambda x, _: np.maximum(x, x / 2)),
    Case("PRelu", [f32([[np.nan, -np.inf, np.inf]]), f32([1, 2, 0])], f32([[np.nan, -np.inf, np.inf]])),
    Case("ElementwiseLinear", [floats(70, 3), *P[:2]], lambda x, w, b: x * w + b),
    Case("ElementwiseLinear", [floats(2, 5, 3, 1), *P[:2]], lambda x, w, b: x * w[:, None] + b[:, None], axis=-2),
    Refusal("SpatialBN", [X, *P[:3], P[3][:1]], "'in4'.* each of the 3 channels", is_test=1),
    Refusal("SpatialBN", [X, *P[:3], NONE], "'in4'.* each of the 3 channels", is_test=1),
    Refusal("SpatialBN", [X, *P], "5 outputs without is_test", is_test=0),
    Refusal("SpatialBN", [X, *P], "'is_test' is required"),
    Refusal("SpatialBN", [X, *P], "needs the inputs sums", outputs=5, is_test=0, num_batches=2),
    Refusal("SpatialBN", [X, *P], "epsilon must not be negative", is_test=1, epsilon=-1.0),
    Refusal("SpatialBN", [X, *P], "momentum must be from 0 to 1", is_test=1, momentum=2.0),
    Refusal("AffineChannel", [X, *P[:2]], "each of the 4 channels", order="NHWC"),
    Refusal("PRelu", [X, floats(2)], "each of the 3 channels"),
    Refusal("InstanceNorm", [floats(3), *P[:2]], "at least 2 dimensions"),
    Refusal("GroupNorm", [X, *P[:2]], "3 channels don't make 32 groups"),
    Refusal("ElementwiseLinear", [X, *P[:2]], "each of the 12 columns"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_batch_variance_survives_an_outlier_and_a_drifting_mean(order):
    x = np.linspace(1e4, 1e4 + 50, 2 * 200_000, dtype=np.float32).reshape(1, 2, -1)
    x[0, 0, 0] = 0
    fed = x if order == "NCHW" else np.moveaxis(x, 1, -1)
    *_, mean, inv_std = run("SpatialBN", [fed, *parameters(2)], 5, is_test=0, order=order)
    assert_same(mean, x[0].astype(float).mean(1), 1e-7)
    assert_same(inv_std, 1 / x[0].astype(float).std(1), 1e-6)
