from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_computes, assert_same, floats, run, run_all
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, kernels, strides=None, dilations=None, pads=None):
    """[N, C, sizes...] -> [N, C, steps..., taps...]"""
    count = len(kernels)
    strides, dilations, pads = strides or [1] * count, dilations or [1] * count, pads or [0] * 2 * count
    padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:count], pads[count:])])
    spans = [(kernel - 1) * dilation + 1 for kernel, dilation in zip(kernels, dilations)]
    seen = sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    return seen[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def im2col(x, order="NCHW", **window):
    seen = windows(x if order == "NCHW" else np.moveaxis(x, -1, 1), **window)
    if order == "NCHW":
        return seen.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), -1, *seen.shape[2:4])
    return seen.transpose(0, 2, 3, 4, 5, 1).reshape(len(x), *seen.shape[2:4], -1)


def col2im(patches, like, **window):
    """Im2Col of the pixels' numbers says where each item belongs."""
    places = im2col(np.arange(1, like.size + 1).reshape(like.shape), **window)
    return np.bincount(places.ravel(), patches.ravel(), like.size + 1)[1:].reshape(like.shape)


def lp_pool(x, p=2, order="NCHW", **window):
    seen = windows(x if order == "NCHW" else np.moveaxis(x, -1, 1), **window)
    y = (abs(seen) ** p).sum(tuple(range(x.ndim, seen.ndim))) ** (1 / p)
    return y if order == "NCHW" else np.moveaxis(y, 1, -1)


def both_ways(x, window, **arguments):
    yield Case("Im2Col", [x], partial(im2col, **window), **arguments)
    yield Case("Col2Im", [floats(*im2col(x, **window).shape), x], partial(col2im, **window), **arguments)


X = floats(2, 5, 9, 20)
# With a large enough image, threads share each image's rows.
BANDED = {"order": "NHWC", "kernels": [4, 3], "strides": [2, 1], "dilations": [3, 1], "pads": [2, 1, 0, 1]}
POOLS = [
    (floats(2, 7, 9), {"kernels": [3], "strides": [2], "p": 1.0}),
    (X, {"kernels": [3, 2], "pads": [1, 0, 4, 1], "strides": [1, 2]}),
    (floats(2, 5, 4, 6, 5), {"kernels": [2, 1, 3], "dilations": [2, 1, 1], "pads": [1] * 6, "p": 2.5}),
]

CASES = [
    *(
        case
        for order in ("NCHW", "NHWC")
        for window, arguments in [
            ({"kernels": [3, 3], "pads": [1] * 4}, {"kernel": 3, "pad": 1}),
            ({"kernels": [2, 3], "strides": [1, 2]}, {"kernel": 3, "kernel_h": 2, "stride_w": 2}),
            ({"kernels": [2, 2], "dilations": [2, 2]}, {"kernel": 2, "dilation": 2}),
        ]
        for case in both_ways(X, {"order": order, **window}, order=order, **arguments)
    ),
    *both_ways(floats(2, 41, 30, 24), BANDED, **BANDED),
    *(
        Case("LpPool", [x], partial(lp_pool, order=order, **arguments), order=order, **arguments)
        for order in ("NCHW", "NHWC")
        for x, arguments in POOLS
    ),
    Case("LpPool", [X * 1e30], partial(lp_pool, kernels=[9, 20]), global_pooling=1),
    Refusal("Im2Col", [X], "kernel must be given"),
    Refusal("Im2Col", [X], "doesn't fit", kernel=10),
    Refusal("Im2Col", [X], "negative or too large", kernel=2, stride_h=-1),
    Refusal("Im2Col", [X[0]], "must have 4 dimensions", kernel=2),
    Refusal("Col2Im", [X, X], r"must hold the \[2, 20, 8, 19\] patches", kernel=2),
    Refusal("LpPool", [X], "p must be positive", kernel=2, p=0.0),
    Refusal("LpPool", [floats(2, 3)], "3 to 5 dimensions", kernel=2),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_random_windows(order):
    rng = np.random.default_rng(0)
    for _ in range(200):
        kernels, strides, dilations = rng.choice([1, 1, 2, 3, 4], (3, 2)).tolist()
        sizes, pads = rng.integers(1, 40, 2).tolist(), rng.integers(0, 6, 4).tolist()
        for axis in range(2):
            span = (kernels[axis] - 1) * dilations[axis] + 1
            if rng.integers(2):  # as many steps as pixels, at a stride of 1
                pads[axis], pads[axis + 2] = span // 2, (span - 1) // 2
            sizes[axis] = max(sizes[axis], span - pads[axis] - pads[axis + 2])
        channels = rng.choice([1, 3, 17])
        x = floats(2, channels, *sizes) if order == "NCHW" else floats(2, *sizes, channels)
        window = {"order": order, "kernels": kernels, "strides": strides, "dilations": dilations, "pads": pads}
        (patches,) = run("Im2Col", [x], **window)
        assert_same(patches, im2col(x, **window), 0)
        patches = floats(*patches.shape)
        assert_computes(run("Col2Im", [patches, x], **window)[0], partial(col2im, **window), patches, x)
