from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, prepared, run, run_all
from windows import convolve, convolve_transposed, in_both_orders, last

from caffe_lite import Tensor
from caffe_lite._ext.ops.layers import LANES
from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.convolution import Form
from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator


def terms_of(*inputs, **settings):
    """Each output's sum of magnitudes. Winograd gives a window at the border the rounding of a usual one."""
    terms = convolve(*(np.abs(np.nan_to_num(each, posinf=0, neginf=0), dtype=float) for each in inputs), **settings)
    return np.maximum(terms, terms.mean())


def check(x, w, bias, **settings):
    want = convolve(x.astype(float), w, bias, **settings)
    assert_same(run("Conv", [x, w, bias], **settings)[0], want, scale=terms_of(x, w, bias, **settings))


def conv(kind, x_shape, w_shape, **arguments):
    inputs = [floats(*x_shape), floats(*w_shape), floats(w_shape[0])]
    return in_both_orders(Case, kind, inputs, partial(convolve, **arguments), kernels=w_shape[2:], **arguments)


def transposed(x_shape, w_shape, **arguments):
    inputs = [floats(*x_shape), floats(*w_shape), floats(w_shape[1] * arguments.get("group", 1))]
    return in_both_orders(Case, "ConvTranspose", inputs, partial(convolve_transposed, **arguments), **arguments)


X, W = floats(2, 3, 7, 6), floats(4, 3, 3, 3)

CASES = [
    *conv("Conv", (2, 3, 7, 6), (5, 3, 3, 2), strides=[2, 1], pads=[1, 0, 2, 1]),
    *conv("Conv", (1, 6, 8, 8), (9, 2, 3, 3), group=3, dilations=[2, 1]),
    *conv("Conv", (2, 11, 6, 9), (11, 1, 3, 3), group=11, pads=[1] * 4),
    *conv("Conv2D", (2, 10, 5, 5), (20, 10, 1, 1), strides=[2, 2]),
    *conv("Conv1D", (2, 5, 11), (4, 5, 3), strides=[2], pads=[2, 1]),
    *conv("Conv3D", (2, 4, 5, 4, 6), (6, 2, 2, 3, 2), group=2, strides=[2, 1, 2], dilations=[2, 1, 1], pads=[1] * 6),
    *conv("Conv3D", (2, 5, 4, 5, 6), (5, 1, 3, 3, 3), group=5, strides=[1, 2, 1], pads=[1] * 6),
    *conv("Conv", (1, 2, 3, 4, 3, 3), (3, 2, 2, 2, 2, 2)),
    Case("Conv", [X, W], partial(convolve, strides=2, pads=1), kernel=3, stride=2, pad=1),
    Case("Conv", [X, W], partial(convolve, strides=2, pads=[1, 0, 1, 1]), kernel=3, stride=2, legacy_pad=2),
    Case("Conv", [X, W], partial(convolve, dilations=2, pads=2), kernel=3, dilation=2, legacy_pad=2),
    Case("Conv", [X, W], convolve, kernel_h=3, kernel_w=3, legacy_pad=1),
    Case("Conv", [X, W], partial(convolve, pads=[1, 2, 0, 1]), pad_t=1, pad_l=2, pad_b=0, pad_r=1),
    Case("Conv", [X[:0], W], np.zeros((0, 4, 5, 4), np.float32), kernel=3),
    Case("ConvRelu", [X, W], lambda x, w: np.maximum(convolve(x, w), 0), kernel=3),
    *transposed((2, 3, 4, 5), (3, 4, 3, 3), strides=[2, 2], pads=[1, 0, 0, 1], adjs=[1, 0]),
    *transposed((1, 4, 3, 3), (4, 3, 2, 3), strides=[3, 1], dilations=[2, 2], group=2),
    *transposed((2, 3, 4, 5), (3, 2, 3, 2), dilations=[2, 3], pads=[1, 4, 6, 0], adjs=[0, 1]),
    *transposed((1, 3, 3, 4, 4), (3, 1, 3, 2, 3), group=3, dilations=[2, 1, 2], pads=[1] * 6),
    *transposed((1, 2, 3, 3), (2, 2, 2, 2), strides=[2, 2]),
    *transposed((2, 2, 5), (2, 3, 4), strides=[2], pads=[5, 1]),
    *transposed((1, 2, 3, 2, 3), (2, 2, 3, 2, 1), strides=[2, 1, 2], pads=[3, 0, 0, 0, 1, 0]),
    Case("ConvTranspose", [X, floats(3, 2, 3, 3)], partial(convolve_transposed, strides=2), stride=2, legacy_pad=2),
    Refusal("Conv", [X, floats(4, 2, 3, 3)], "must have 2 channels"),
    Refusal("Conv", [X[0], W], "'in0' .* as many dimensions"),
    Refusal("Conv", [X, W], "doesn't have the kernel size", kernel=2),
    Refusal("Conv", [X, floats(4, 3, 9, 9)], "doesn't fit"),
    Refusal("Conv", [X, W], "group must be positive", group=0),
    Refusal("Conv", [X, W], "dilation must be given and positive", dilation=0),
    Refusal("Conv", [X, W, floats(3)], r"must have shape \[4\]"),
    Refusal("Conv", [X, W], "together with legacy_pad", pad=1, legacy_pad=2),
    Refusal("ConvTranspose", [X, floats(3, 1, 1, 1)], "leaves no output", pad=4),
    Refusal("ConvTranspose", [X, floats(3, 1, 1, 1)], "larger than the stride", adj=2),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(150))
def test_random_convolutions(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return int(rng.choice(options))

    group, depthwise = pick(1, 1, 1, 2, 3), seed % 4 == 0
    inputs, outputs = pick(1, 3, 8, 20, 37), pick(1, 7, 16, 24, 40, 70)
    if depthwise:
        group, inputs, outputs = pick(3, 8, 20, 70), 1, 1
    kernels = [pick(1, 3, 3, 4, 5, 7)] * 2 if seed % 5 else [pick(1, 2, 3), pick(1, 3, 5)]
    settings = {
        "strides": [pick(1, 1, 1, 2, 3)] * 2,
        "dilations": [pick(1, 1, 1, 1, 2)] * 2,
        "pads": [pick(0, kernels[side % 2] // 2, kernels[side % 2] // 2, 3) for side in range(4)],
        "group": group,
    }
    sizes = [(kernel - 1) * settings["dilations"][0] + pick(1, 2, 7, 14, 23) for kernel in kernels]
    x, w = floats(pick(1, 2, 5), group * inputs, *sizes), floats(group * outputs, inputs, *kernels)
    bias = floats(len(w))
    want, terms = convolve(x.astype(float), w, bias, **settings), terms_of(x, w, bias, **settings)
    assert_same(run("Conv", [x, w, bias], **settings)[0], want, scale=terms)
    assert_same(run("Conv", [last(x), last(w), bias], order="NHWC", **settings)[0], last(want), scale=last(terms))


@pytest.mark.parametrize("seed", range(100))
def test_groups_within_a_vector(seed):
    """Depthwise windows and narrow groups. A NaN must stay within its own group."""
    rng = np.random.default_rng(seed)
    members, kernel = [(1, 3), (1, 5), (1, 7), (2, 3), (4, 3), (8, 3)][seed % 6]
    stride, dilation = [(1, 1), (2, 1), (1, 2), (1, 3), (2, 2)][seed % 5]
    group, half = int(rng.choice([2, 3, 9, 35])), kernel // 2 * dilation
    pads = [int(rng.choice([0, 1, half, half, half, half + 1])) for _ in range(4)]
    sizes = [max(1, 2 * half + 1 - pads[axis] - pads[axis + 2]) + rng.choice([0, 1, 6, 13, 30]) for axis in range(2)]
    x, w = floats(2, group * members, *sizes), floats(group * members, members, kernel, kernel)
    x[1, members, 0, -1] = np.nan
    settings = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": pads, "group": group}
    bias = floats(len(w))
    check(x, w, bias, **settings)


@pytest.mark.parametrize(("kernel", "points"), [(3, 4), (3, 5), (3, 6), (3, 7), (3, 8), (4, 6), (4, 8), (5, 6), (5, 8)])
@pytest.mark.parametrize("dilations", [[1, 1], [2, 2], [1, 5], [4, 3]])
def test_every_winograd_form(kernel, points, dilations, monkeypatch):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.convolution.Convolution._form", Form(points))
    x, w, bias = floats(3, 42, 19, 26), floats(54, 21, kernel, kernel), floats(54)
    settings = {"pads": [2, 0, 1, 3], "group": 2, "dilations": dilations}
    check(x, w, bias, **settings)
    x[0, 3, 0, 0], x[1, 30, 9, 11], x[2, 5, 18, 25], x[2, 40, 7, 3] = np.inf, np.nan, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        check(x, w, bias, **settings)


@pytest.mark.parametrize("seed", range(30))
def test_a_depthwise_convolution_with_a_multiplier(seed):
    rng = np.random.default_rng(seed)
    channels, times, kernel, stride = (rng.choice(each) for each in ([2, 3, 16, 37], [2, 3, 7, 15], [1, 3, 4], [1, 2]))
    x, w = floats(2, channels, *rng.integers(4, 30, 2)), floats(channels * times, 1, kernel, kernel)
    check(x, w, floats(len(w)), group=channels, strides=[stride] * 2, pads=list(rng.integers(0, kernel, 4)))


def kinds(x_shape, w_shape, **arguments):
    operator = registry.create(make_operator("Conv", ["x", "w"], ["y"], arguments))
    layer = operator.layer(Spec(x_shape), Spec.of(Tensor.from_numpy(floats(*w_shape))))
    return [(part.kind, part.tile) for part in layer.lower()]


@pytest.mark.parametrize("seed", range(60))
def test_any_depthwise_window(seed):
    rng, count = np.random.default_rng(seed), 1 + seed % 3
    channels, kernels = int(rng.choice([2, 16, 21, 83])), rng.integers(1, 6 if count == 3 else 14, count)
    dilations, pads = rng.choice([1, 1, 2, 3], count), rng.integers(0, 7, (2, count))
    sizes = np.maximum((kernels - 1) * dilations + 1 - pads.sum(0), 1) + rng.integers(0, 6 if count == 3 else 30, count)
    settings = {"strides": rng.integers(1, 4, count), "dilations": dilations, "pads": pads.ravel()}
    inputs = floats(2, channels, *sizes), floats(channels, 1, *kernels), floats(channels)
    check(*inputs, group=channels, **{name: values.tolist() for name, values in settings.items()})


@pytest.mark.parametrize("outputs", range(1, 17))
@pytest.mark.parametrize("channels", [6, 20, 24, 48])
def test_few_outputs_share_a_vector(outputs, channels):
    rng = np.random.default_rng([outputs, channels])
    group, kernel = rng.choice([1, 1, 3]), rng.choice([1, 2, 7], 2).tolist()
    x, w = floats(2, group * channels, *rng.integers(1, 12, 2)), floats(group * outputs, channels, *kernel)
    x.flat[rng.integers(x.size)] = np.inf
    pads = [size // 2 for size in kernel] * 2
    with np.errstate(invalid="ignore"):
        check(x, w, floats(len(w)), pads=pads, strides=rng.choice([1, 2], 2).tolist(), group=group)


def test_the_algorithm_follows_from_the_shapes():
    assert kinds((1, 64, 56, 56), (64, 64, 3, 3), pad=1) in ([("winograd", 4)], [("winograd", 6)])
    assert kinds((1, 256, 7, 7), (256, 256, 3, 3), pad=1) == [("winograd", 2)]
    assert kinds((1, 256, 14, 14), (256, 256, 3, 3), pad=2, dilation=2) in ([("winograd", 4)], [("winograd", 8)])
    assert kinds((1, 64, 9, 9), (64, 64, 3, 3), pad=12, dilation=12) == [("direct", 1)]
    assert kinds((1, 64, 56, 56), (64, 64, 3, 3), stride=2) == [("direct", 1)]
    assert kinds((1, 64, 3, 3), (64, 64, 3, 3)) == [("direct", 1)]
    assert kinds((1, 64, 9, 9), (64, 1, 3, 3), group=64) == [("depthwise", 1)]
    assert (kinds((1, 64, 9, 9), (64, 4, 3, 3), group=16) == [("depthwise", 1)]) == (LANES > 4)


def test_changed_weights_are_packed_again():
    x, w = floats(1, 8, 5, 5), floats(8, 8, 3, 3)
    workspace, net = prepared(make_operator("Conv", ["x", "w"], ["y"]), [x, w])
    net.run()
    workspace.feed("w", 2 * w)
    net.run()
    assert_same(workspace.fetch("y"), convolve(x, 2 * w), scale=terms_of(x, 2 * w))
    view = workspace.find_blob("w").get().numpy()
    for factor in (3, 4):
        view[...] = factor * w
        net.run()
        assert_same(workspace.fetch("y"), convolve(x, factor * w), scale=terms_of(x, factor * w))


def with_zeros(x, rng):
    """Scattered ones, or in patches of each channel, as after a Relu."""
    side = rng.choice([1, 5, 16])
    kept = rng.random((*x.shape[:2], 16, 16)) > rng.choice([0.4, 0.7, 0.95, 1])
    return x * kept.repeat(side, 2).repeat(side, 3)[..., : x.shape[2], : x.shape[3]]


@pytest.mark.parametrize("seed", range(60))
def test_skipping_zeros_changes_no_bit(seed):
    """An infinite weight forbids the skipping, so the other channels of that run are the dense result."""
    rng = np.random.default_rng(seed)
    inputs, outputs = rng.choice([16, 32, 50, 64, 200, 530]), rng.choice([5, 16, 24, 40, 48, 100, 128, 200, 330])
    kernel = rng.choice([1, 1, 3])
    x, w, bias = floats(2, inputs, *rng.integers(1, 14, 2)), floats(outputs, inputs, kernel, kernel), floats(outputs)
    x = with_zeros(x, rng)
    settings = {"strides": [1 + kernel // 2] * 2, "pads": [kernel // 2] * 4}
    (sparse,) = run("ConvRelu", [x, w, bias], **settings)
    assert_same(
        sparse, np.maximum(convolve(x.astype(float), w, bias, **settings), 0), scale=terms_of(x, w, bias, **settings)
    )
    w[0] = np.inf
    (dense,) = run("ConvRelu", [x, w, bias], **settings)
    assert np.isnan(dense[:, 0]).all()
    np.testing.assert_array_equal(dense[:, 1:], sparse[:, 1:])


@pytest.mark.parametrize("seed", range(24))
def test_winograd_skips_only_the_channels_that_a_tile_lacks(seed):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = rng.choice([1, 1, 2]), rng.choice([20, 64, 150]), rng.choice([16, 32, 40, 130])
    kernel = rng.choice([3, 3, 5])
    x = with_zeros(floats(2, groups * inputs, *rng.integers(7, 17, 2)), rng)
    x[tuple(rng.integers(0, size, 30) for size in x.shape)] = 2  # at any place of a tile
    w = floats(groups * outputs, inputs, kernel, kernel)
    check(x, w, floats(len(w)), group=groups, pads=[kernel // 2] * 4)


@pytest.mark.parametrize("value", [np.inf, np.nan, -0.5])
def test_a_lone_item_among_zeros_is_not_skipped(value):
    x, w = np.zeros((1, 70, 9, 9), np.float32), floats(100, 70, 1, 1)
    x[0, 69, 8, 8] = x[0, 3, 4, 2] = value
    np.testing.assert_array_equal(run("Conv", [x, w], kernel=1)[0], convolve(x, w))
