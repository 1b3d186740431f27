"""The layout, epilogue, prologue, pool order and shuffle passes."""

import numpy as np
import pytest
from nets import Model


@pytest.fixture(autouse=True)
def _without_bands(monkeypatch):
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.bands.SMALLEST_IMAGE", 2**62)


ACTIVATIONS = {
    "Relu": lambda m, x: m.Relu(x, to=x),
    "ReluN": lambda m, x: m.ReluN(x, n=0.5),
    "Clip": lambda m, x: m.Clip(x, min=-0.2, max=0.3),
    "LeakyRelu": lambda m, x: m.LeakyRelu(x, alpha=0.1),
    "PRelu": lambda m, x: m.PRelu(x, m.weight(20)),
}


def inner(steps):
    assert steps[0] == steps[-1] == "Transpose"
    return steps[1:-1]


def test_one_layout_runs_through_the_net():
    m = Model()
    x = m.Tanh(m.conv(m.input(2, 8, 9, 9), 8, 12, 3))
    x = m.ResizeNearest(m.LRN(x, size=3, alpha=0.1, beta=0.75), width_scale=2.0, height_scale=2.0)
    y = m.MaxPool(m.Mul(x, x), kernel=2)
    assert inner(m.steps(y)) == ["Convolution", "Tanh", "LocalNorm", "ResizeNearest", "Mul", "Pooling"]


def test_a_channels_last_net_is_never_transposed():
    m = Model()
    x = m.norm(m.conv(m.input(2, 9, 9, 8), 8, 12, 3, order="NHWC"), 12, order="NHWC")
    x = m.Relu(m.Mul(x, m.weight(12), broadcast=1))
    assert m.steps(m.AveragePool(x, kernel=2, order="NHWC")) == ["Convolution", "Pooling"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("kernel", "size"), [(1, 7), (3, 3), (3, 17)])
def test_everything_after_a_convolution_folds_into_it(activation, kernel, size):
    m = Model()
    x = m.input(2, 20, size, size)
    y = m.Add(m.Mul(m.norm(m.conv(x, 20, 20, kernel), 20), m.weight(20, 1, 1)), m.weight(20), broadcast=1, axis=1)
    y = m.Sum(m.AffineChannel(y, m.weight(20), m.weight(20)), x)
    assert inner(m.steps(ACTIVATIONS[activation](m, y))) == ["Convolution"]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("group", "strides"), [(1, [2, 2]), (4, [3, 1]), (2, [1, 1])])
def test_a_norm_and_an_activation_fold_into_a_transposed_convolution(activation, group, strides):
    m = Model()
    y = m.ConvTranspose(m.input(2, 8, 5, 6), m.weight(8, 20 // group, 3, 3), m.weight(20), strides=strides, group=group)
    assert inner(m.steps(ACTIVATIONS[activation](m, m.norm(y, 20)))) == ["Convolution", "Interleave"]


@pytest.mark.parametrize("channels", [1, 2, 3, 7, 15])
@pytest.mark.parametrize("width", [2, 16, 53])
def test_a_map_of_few_channels(channels, width):
    m = Model()
    x = m.MaxPool(m.input(2, 3, width, channels), kernel=1, order="NHWC")
    y = m.PRelu(m.Add(m.norm(x, channels, order="NHWC"), "data"), m.weight(channels), order="NHWC")
    assert m.steps(y) == ["Pooling", "ChannelMap"]


def test_a_value_from_the_middle_stops_the_folding():
    m = Model()
    x = m.conv(m.input(1, 8, 5, 5), 8, 8)
    assert m.steps(x, m.Relu(m.norm(x, 8))) == ["Transpose", "Convolution", "Transpose", "ChannelMap", "Transpose"]


def test_nothing_folds_past_an_activation():
    m = Model()
    x = m.Relu(m.conv(m.input(1, 8, 5, 5), 8, 8))
    assert inner(m.steps(m.norm(x, 8))) == ["Convolution", "ChannelMap"]


@pytest.mark.parametrize("scale", [0.3, -2])
@pytest.mark.parametrize(("kernel", "group"), [(1, 1), (3, 1), (5, 20)])
def test_one_scale_and_shift_fold_past_a_hard_swish(kernel, group, scale):
    m = Model()
    y = m.HardSwish(m.Scale(m.conv(m.input(2, 20, 17, 17), 20, 20, kernel, group), scale=4.0))
    y = m.Scale(m.Add(m.Mul(m.given(np.array([scale])), y), m.weight(1)), scale=1.5)
    assert inner(m.steps(y)) == ["Convolution"]
    assert inner(m.steps(m.Add(y, m.weight(20, 1, 1)))) == ["Convolution", "ChannelMap"]


def test_a_constant_for_each_column_is_no_channel_map():
    m = Model()
    assert m.steps(m.Mul(m.conv(m.input(1, 8, 8, 8), 8, 8), m.weight(8)))[-1] == "Mul"


def test_fused_activations_keep_nan():
    m = Model()
    y = m.Relu(m.conv(m.input(1, 8, 3, 3), 8, 8))
    m.feeds["data"][0, 0, 1, 1] = np.nan
    assert np.isnan(m.predictor(y).run(m.feeds)[0]).sum() == 8


@pytest.mark.parametrize("kernel", [1, 3])
def test_norm_then_convolve_is_one_step_and_leaves_the_padding_zero(kernel):
    m = Model()
    x = m.MaxPool(m.input(2, 13, 8, 8), kernel=2)
    y = m.conv(m.Relu(m.norm(x, 13)), 13, 8, kernel, stride=2)
    assert inner(m.steps(y)) == ["Pooling", "Convolution"]


@pytest.mark.parametrize(("kernel", "stride", "size"), [(3, 2, 9), (7, 2, 60), (11, 4, 90), (5, 1, 30)])
def test_the_first_layer_reads_its_input_as_it_is(kernel, stride, size):
    m = Model()
    y = m.conv(m.input(2, 3, size, size + 3), 3, 48, kernel, stride=stride)
    assert m.steps(y) == ["Convolution", "Transpose"]


@pytest.mark.parametrize(
    ("settings", "order"),
    [
        ({"pad": 1}, ["Pooling", "Convolution"]),
        ({"count_include_pad": 1}, ["Pooling", "Convolution"]),
        ({"pad": 1, "count_include_pad": 1}, ["Convolution", "Pooling"]),
    ],
)
def test_an_average_moves_before_a_pointwise_convolution(settings, order):
    m = Model()
    y = m.AveragePool(m.conv(m.input(2, 8, 9, 9), 8, 12), kernel=3, stride=2, **settings)
    assert inner(m.steps(m.Relu(y))) == order


def test_a_shuffle_is_carried_into_the_next_grouped_convolution():
    m = Model()
    x = m.ChannelShuffle(m.Relu(m.conv(m.input(2, 12, 6, 6), 12, 15, group=3)), group=3)
    x = m.PRelu(m.norm(m.conv(x, 15, 15, 3, group=15), 15), m.weight(15))
    assert inner(m.steps(m.conv(x, 15, 9, group=3))) == ["Convolution"] * 3


def test_a_shuffle_whose_result_is_needed_stays():
    m = Model()
    x = m.ChannelShuffle(m.conv(m.input(1, 12, 6, 6), 12, 12), group=3)
    assert "ChannelShuffle" in m.steps(x, m.conv(x, 12, 9, group=3))


CURVES = [("Swish", {}), ("Gelu", {}), ("Gelu", {"fast_gelu": 1})]


@pytest.mark.parametrize(("kind", "arguments"), CURVES)
@pytest.mark.parametrize("rows", [1, 7, 200])
def test_a_product_applies_a_curve(kind, arguments, rows):
    m = Model()
    x = m.Relu(m.Sub(m.input(rows, 64), m.weight(64, low=0.6, high=0.9)))  # mostly zeros
    y = m.FC(x, m.weight(150, 64), m.weight(150))
    assert m.check(getattr(m, kind)(y, **arguments)).graph.nodes[-1].kind == f"FC+{kind}"


@pytest.mark.parametrize(("kind", "arguments"), CURVES)
@pytest.mark.parametrize("side", [9, 70])
def test_a_curve_follows_every_kind_of_layer(kind, arguments, side):
    m = Model()
    x = m.input(2, 24, side, side)
    layers = [
        lambda x: m.conv(x, 24, 24),
        lambda x: m.Add(m.conv(x, 24, 24, 3), x),
        lambda x: m.Add(m.conv(x, 24, 24, 3, group=24), x),
        lambda x: m.conv(x, 24, 24, group=3),
        lambda x: m.conv(x, 24, 24, 3, dilation=2, pad=2),
        lambda x: m.Conv(x, m.weight(24, 24, 1, 5, low=-0.15, high=0.15), kernels=[1, 5], pads=[0, 2, 0, 2]),
        lambda x: m.conv(m.AveragePool(x, kernel=2), 24, 24),
        lambda x: m.MaxPool(x, kernel=2),
        lambda x: m.ConvTranspose(x, m.weight(24, 24, 2, 2), kernel=2, stride=2),
    ]
    for layer in layers:
        x = getattr(m, kind)(layer(x), **arguments)
    assert kind not in m.steps(x)[:-2]


@pytest.mark.parametrize("kernels", [(3, 3), (1, 5)])
def test_a_curve_follows_a_tile_that_is_convolved_directly(kernels):
    m = Model()
    y = m.Swish(m.Conv(m.input(1, 32, 20, 40), m.weight(32, 32, *kernels), kernels=kernels))
    m.feeds["data"][0, 3, 9, 9] = 1e9
    got, want = (m.predictor(y, optimize=each).run(m.feeds)[0] for each in (True, False))
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_a_batch_norm_folds_into_a_small_product():
    m = Model()
    y = m.Relu(m.norm(m.FC(m.input(5, 30), m.weight(40, 30), m.weight(40)), 40))
    assert [node.kind for node in m.check(y).graph.nodes] == ["FC+Relu"]


def test_slices_of_an_image_keep_it_channels_last():
    m = Model()
    m.Split(m.conv(m.input(2, 8, 9, 7), 8, 24), axis=1, split=[8, 16], to=["left", "right"])
    bounds = [m.GivenTensorInt64Fill(shape=[2], values=each) for each in ([2, -1], [10, -99], [1, 3], [1, -1])]
    steps = m.steps(m.conv(m.Add("left", m.StridedSlice("right", *bounds)), 8, 8))
    assert "Transpose" not in steps[1:-1]
