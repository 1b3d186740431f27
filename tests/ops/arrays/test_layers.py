import itertools

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, run, run_all
from windows import convolve, each, first, last, taps, with_bias


def local(x, w, bias=None, *, strides=1, dilations=1, pads=0, group=1):
    count = x.ndim - 2
    steps, y = w.shape[:count], 0
    for tap, seen in taps(x, w.shape[-count:], strides, dilations, pads):
        weights = w[(..., *tap)].reshape(np.prod(steps), group, -1, w.shape[count + 1])
        y = y + np.einsum("pgmc,ngcp->ngmp", weights, seen.reshape(len(x), group, -1, len(weights)))
    y = y.reshape(len(x), -1, *steps)
    return y if bias is None else y + np.moveaxis(bias, -1, 0)


def local_cases(kind, shape, outputs, kernels, *, biased=True, strides=1, dilations=1, pads=0, group=1):
    count, x = len(kernels), floats(*shape)
    settings = {"strides": each(strides, count), "dilations": each(dilations, count), "pads": each(pads, 2 * count)}
    steps = next(taps(x, kernels, **settings))[1].shape[2:]
    w, bias = floats(*steps, outputs, shape[1] // group, *kernels), [floats(*steps, outputs)] * biased
    settings["group"] = group
    yield Case(kind, [x, w, *bias], lambda *a: local(*a, **settings), kernels=kernels, **settings)

    def channels_last(x, w, *bias):
        return last(local(first(x), np.moveaxis(w, -1, count + 1), *bias, **settings))

    yield Case(kind, [last(x), np.moveaxis(w, count + 1, -1).copy(), *bias], channels_last, order="NHWC", **settings)


def sample(plane, down, across):
    height, width = plane.shape[-2:]
    if not (0 <= down < height and 0 <= across < width):
        return 0 * plane[..., 0, 0]
    rows = np.maximum(0, 1 - np.abs(np.arange(height) - min(down, height - 1)))
    columns = np.maximum(0, 1 - np.abs(np.arange(width) - min(across, width - 1)))
    return rows @ plane @ columns


def deformed(x, offsets, w, bias=None, *, stride=1, pad=0, dilation=1, group=1, deformable_group=1):
    kernel, steps = w.shape[2:], offsets.shape[2:]
    moves = offsets.reshape(len(x), deformable_group, *kernel, 2, *steps)
    parts = x.reshape(len(x), deformable_group, -1, *x.shape[2:])
    patches = np.zeros((*parts.shape[:3], *kernel, *steps))
    for n, part, i, j, row, column in itertools.product(*map(range, (*moves.shape[:4], *steps))):
        place = np.array([row, column]) * stride + np.array([i, j]) * dilation - pad
        patches[n, part, :, i, j, row, column] = sample(parts[n, part], *place + moves[n, part, i, j, :, row, column])
    y = w.reshape(group, len(w) // group, -1) @ patches.reshape(len(x), group, w[0].size, -1)
    return with_bias(y.reshape(len(x), len(w), *steps), bias)


def deformed_case(steps, biased, **settings):
    offsets = floats(2, 12 * settings.get("deformable_group", 1), *steps, low=-2, high=2)
    inputs = [floats(2, 4, 4, 5), offsets, floats(6, 4 // settings.get("group", 1), 2, 3), *[floats(6)] * biased]
    return Case("DeformConv", inputs, lambda *a: deformed(*a, **settings), **settings)


def pool_with_index(x, kernel, stride=1, pad=0):
    numbers = np.broadcast_to(np.arange(x[0, 0].size, dtype=np.int32).reshape(x.shape[2:]), x.shape)
    values, places = ([seen for _, seen in taps(*each)] for each in [
        (x, [kernel] * 2, stride, 1, pad, -np.inf), (numbers, [kernel] * 2, stride, 1, pad, -1)
    ])  # fmt: skip
    return np.max(values, 0), np.take_along_axis(np.array(places), np.argmax(values, 0)[None], 0)[0]


X, ONES = floats(2, 3, 5, 6), np.ones((1, 1, 2, 2), np.float32)

CASES = [
    *local_cases("LC", (3, 2, 4, 5), 3, [2, 3]),
    *local_cases("LC1D", (5, 4, 7), 6, [3], biased=False, strides=2, pads=[2, 1], group=2),
    *local_cases("LC2D", (2, 2, 6, 5), 1, [2, 2], strides=[3, 1], dilations=[1, 2], pads=[0, 1, 0, 0]),
    *local_cases("LC3D", (1, 2, 3, 4, 3), 2, [2, 1, 2], strides=2, pads=1),
    Refusal("LC", [X, floats(4, 4, 1, 3, 2, 2)], r"must start with the output's sizes \[4, 5\]"),
    Refusal("LC", [X, floats(1, 3, 2, 2)], "must have 6 dimensions"),
    Refusal("LC", [X, floats(4, 5, 1, 3, 2, 2), floats(1)], r"must have shape \[4, 5, 1\]"),
    deformed_case((3, 3), True),
    deformed_case((2, 2), False, stride=2, pad=1, dilation=2, group=2, deformable_group=2),
    Refusal("DeformConv", [X, floats(2, 8, 4, 4), floats(1, 3, 2, 2)], r"must have shape \[2, 8, 4, 5\]"),
    Refusal("DeformConv", [X, floats(2, 8, 4, 5), floats(1, 3, 2, 2)], "2 deformable groups", deformable_group=2),
    Refusal("DeformConv", [X, X, X], "must be NCHW", order="NHWC"),
    Case("MaxPoolWithIndex", [X], lambda x: pool_with_index(x, 2, 2), kernel=2, stride=2),
    Case("MaxPoolWithIndex", [X], lambda x: pool_with_index(x, 3, 1, 1), kernel=3, pad=1),
    Case("MaxPoolWithIndex", [ONES], (ONES[..., :1, :1], i32([[[[0]]]])), global_pooling=1, unchecked="ties"),
    Refusal("MaxPoolWithIndexGradient", [ONES, f32([[[[1]]]]), i32([[[[4]]]])], "index 4 is out of range for 4 pixels"),
]

test_case = run_all(CASES)


def test_deform_conv_without_offsets_is_conv():
    w = floats(4, 3, 3, 3)
    (y,) = run("DeformConv", [X, np.zeros((2, 18, 5, 6), np.float32), w], pad=1)
    assert_same(y, convolve(X.astype(float), w, pads=1), scale=1)


@pytest.mark.parametrize(("move", "wanted"), [(-0.25, 0), (0.5, 3), (1.75, 4), (2, 0), (np.inf, 0), (-1e30, 0)])
def test_deform_conv_keeps_the_last_pixel_up_to_the_edge(move, wanted):
    offsets = f32([0, 0, move, 0]).reshape(1, 2, 1, 2)
    (y,) = run("DeformConv", [f32([[[[2, 4]]]]), offsets, f32([[[[1]]]])])
    assert y[0, 0, 0, 0] == wanted
