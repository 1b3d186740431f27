"""Float operators between DequantizeLinear and QuantizeLinear become integer layers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from quantized_nets import Quantized, i8, u8, word_items  # noqa: F401 (a fixture)
from windows import convolve

from caffe_lite.graph.describing import kind_of
from caffe_lite.ops.engines.layers import integer


@pytest.mark.parametrize("weights", [i8, u8])
@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("channels", [5, 64, 88])
def test_a_residual_block_stays_in_integers(channels, dtype, weights, flags):
    m = Quantized(channels)
    x = m.source(dtype, 2, channels, 9, 11)
    inner = m.rounded(m.clipped(m.convolved(x, 24, 3, weights), -0.3, 2.0), 2**-6, dtype(20))
    last = m.rounded(m.convolved(inner, channels, 1, weights), 2**-6, dtype(111))
    y = m.rounded(m.rectified(m.added(x, last)), 2**-5, dtype(33))
    assert m.steps_for(y) == ["QuantizeLinear", "Int8Conv3x3+Clip", "Int8Conv1x1+Add+Relu", "Dequantize"]


def test_a_sum_may_take_the_unrounded_result(flags):
    m = Quantized()
    x = m.source(i8, 1, 32, 7, 7)
    y = m.rounded(m.rectified(m.added(m.convolved(x, 32, 3, group=2), x)), 2**-5, i8(-100))
    assert m.steps_for(y) == ["QuantizeLinear", "Int8Conv3x3+Add+Relu", "Dequantize"]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("channels", [4, 8, 16, 24, 32, 40])
def test_a_narrow_layer_adds_its_residual_in_place(channels, dtype, flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(dtype, 2, 8, 7, 9), channels, 1), 2**-5, dtype(9))
    inner = m.rounded(m.convolved(x, 20, 1), 2**-5, u8(120))
    y = m.rounded(m.added(m.rounded(m.convolved(inner, channels, 1), 2**-4, dtype(60)), x), 2**-3, dtype(3))
    assert "Int8Conv1x1+Add" in m.steps_for(y)


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("seed", range(22))
def test_depthwise_layers_are_exact(seed, dtype, flags):
    m = Quantized(seed)
    channels, kernel = (3, 20, 128, 150)[seed % 4], (3, 5, 3, 2, 3, 1, 5, 5, 7, 7, 5)[seed // 2]
    height, width, stride, dilation = map(int, m.rng.integers([5, 5, 1, 1], [9, 70, 3, 3]))
    settings = {"group": channels, "strides": [stride] * 2, "dilations": [dilation if seed < 12 else 1] * 2}
    x = m.source(dtype, 2, channels, height, width)
    y = m.rounded(m.rectified(m.convolved(x, channels, kernel, (i8, i8, u8)[seed % 3], **settings)), 2**-8, dtype(7))
    assert m.steps_for(y) == ["QuantizeLinear", f"Int8Depthwise{kernel}x{kernel}+Relu", "Dequantize"]


@pytest.mark.parametrize("seed", range(24))
def test_depthwise_layers_of_one_row_are_exact(seed, flags):
    m = Quantized(seed)
    channels, dtype = (3, 20, 128, 150)[seed % 4], (u8, i8)[seed % 3 % 2]
    taps, stride, dilation, left, right, top = map(int, m.rng.integers([1, 1, 1, 0, 0, 0], [20, 4, 4, 30, 30, 2]))
    x, w = m.source(dtype, 2, channels, 2, 90), m.weights((i8, u8)[seed % 5 == 0], channels, 1, 1, taps)
    settings = {"group": channels, "strides": [1, stride], "dilations": [1, dilation], "pads": [top, left, 0, right]}
    y = m.rounded((m.Conv(x[0], w[0], **settings), convolve(x[1], w[1], **settings)), 2**-7, dtype(100))
    assert f"Int8Depthwise1x{taps}" in m.steps_for(y)


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(("channels", "height", "width"), [(33, 8, 31), (64, 23, 20), (90, 7, 8)])
def test_winograd_is_exact(channels, height, width, dtype, flags, monkeypatch):
    monkeypatch.setattr(integer.IntegerConvolution, "_direct", None)
    monkeypatch.setattr(integer, "QUADS_FLIP", 0)  # or SDOT would be preferred
    m = Quantized()
    x = m.source(dtype, 2, channels, height, width)
    inner = m.rounded(m.convolved(x, 40, 3, dtype), 2**-5, u8(120))
    y = m.rounded(m.rectified(m.added(m.convolved(inner, channels, 3), x)), 2**-3, dtype(3))
    assert m.steps_for(y)[1:3] == ["Int8Conv3x3", "Int8Conv3x3+Add+Relu"]


@pytest.mark.parametrize(("channels", "kernel", "group"), [(35, 5, 1), (66, 3, 2), (68, 5, 2), (32, 6, 1)])
def test_winograd_takes_groups_and_larger_kernels(channels, kernel, group, flags, monkeypatch):
    monkeypatch.setattr(integer.IntegerConvolution, "_direct", None)
    monkeypatch.setattr(integer, "QUADS_FLIP", 0)
    monkeypatch.setattr(integer, "WINOGRAD_LIMITS", dict.fromkeys((2, 4), integer.WinogradLimits(16, 0, 1 << 20, 4)))
    m = Quantized()
    y = m.rounded(m.convolved(m.source(u8, 2, channels, 9, 14), 84, kernel, group=group), 2**-4, u8(120))
    assert m.steps_for(y)[1] == f"Int8Conv{kernel}x{kernel}"


@pytest.mark.parametrize("weights", [i8, u8])
@pytest.mark.parametrize(("kernel", "stride"), [(7, 2), (3, 2), (5, 4), (11, 4), (4, 4), (2, 2), (8, 8)])
def test_a_strided_first_layer_is_exact(kernel, stride, weights, flags):
    m = Quantized()
    x = m.source(i8 if kernel == 7 else u8, 2, 3, 21, 150)
    y = m.rounded(m.convolved(x, 40, kernel, weights, strides=[stride] * 2), 2**-4, u8(120))
    assert f"Int8Conv{kernel}x{kernel}" in m.steps_for(y)


@pytest.mark.parametrize("pair", [(64, 64), (-128, 0), (-64, -64), (127, -128), (65, 64), (-100, -29)])
@pytest.mark.parametrize(("channels", "group"), [(8, 1), (35, 1), (12, 4)])
def test_pairs_of_weights_near_the_limit_of_an_int16_are_exact(pair, channels, group, flags):
    m = Quantized()
    name = m.input(1, channels, 5, 5)
    m.feeds[name][:] = m.rng.choice([255, 255, 3], m.feeds[name].shape)
    x = m.rounded((name, m.feeds[name].astype(float)), 1, u8(0))
    levels = np.tile(np.resize(i8(pair), channels // group), (20, 1))[..., None, None]
    w = m.DequantizeLinear(*map(m.constant, (levels, np.float32(1), i8(0))))
    y = m.Conv(x[0], w, kernel=1, group=group), convolve(x[1], levels.astype(float), group=group)
    assert "Int8Conv1x1" in m.steps_for(y)


@pytest.mark.parametrize("rows", [1, 7, 40])
def test_a_large_matrix_is_exact(rows, flags):
    m = Quantized()
    x, w, b = m.source(u8, rows, 301), m.weights(i8, 250, 301), m.bias(250)
    assert "Int8FC" in m.steps_for(m.rounded((m.FC(x[0], w[0], b[0]), x[1] @ w[1].T + b[1]), 2**-4, u8(120)))


@pytest.mark.parametrize("channels", [114, 116])
@pytest.mark.parametrize("level", [-128, 127])
@pytest.mark.parametrize("pattern", [[1, 1, 1, 1], [1, 1, 0, 0]])
def test_the_largest_sums_of_winograd_are_exact(pattern, level, channels, flags):
    """Beyond 114 such channels, it would wrap."""
    m = Quantized()
    name = m.input(1, channels, 12, 12)
    m.feeds[name][:] = 255 * np.equal.outer(*[np.resize(pattern, 12)] * 2)
    x, levels = m.rounded((name, m.feeds[name].astype(float)), 1, u8(0)), np.full((32, channels, 3, 3), level, i8)
    w = m.DequantizeLinear(*map(m.constant, (levels, np.float32(1), i8(0))))
    sums = convolve(x[1], levels.astype(float), pads=[1] * 4)
    m.steps_for((m.Conv(x[0], w, pad=1), sums.astype(np.float32)))


@pytest.mark.parametrize("weights", [i8, u8])
@pytest.mark.parametrize(("inputs", "outputs", "groups"), [(32, 32, 8), (6, 12, 6), (18, 12, 6), (136, 40, 4)])
def test_narrow_and_odd_groups(inputs, outputs, groups, weights, flags):
    m = Quantized()
    y = m.rounded(m.convolved(m.source(i8, 1, inputs, 5, 6), outputs, 3, weights, group=groups), 2**-6, u8(99))
    assert m.steps_for(y) == ["QuantizeLinear", "Int8Conv3x3", "Dequantize"]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(("channels", "kernel"), [(3, 3), (4, 1), (3, 7)])
def test_a_first_layer_reads_planes(channels, kernel, dtype, flags):
    m = Quantized()
    y = m.rounded(m.convolved(m.source(dtype, 2, channels, 8, 83), 16, kernel, strides=[2, 2]), 2**-6, u8(99))
    m.steps_for(y)
    assert "NCHW2NHWC" not in map(kind_of, m.last_graph.nodes)


@pytest.mark.parametrize(("scale", "value"), [(2**-6, 0.0), (2**-5, 0.0), (2**-6, 0.5)])
def test_a_border_of_zeros_that_keeps_its_coding_folds_into_the_convolution(scale, value, flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(i8, 2, 8, 6, 7), 12, 1), 2**-6, i8(-9))
    wider = np.pad(x[1], [(0, 0), (0, 0), (0, 1), (2, 1)], constant_values=value)
    padded = m.rounded((m.PadImage(x[0], pads=[0, 2, 1, 1], value=value), wider), scale, i8(-9))
    steps = m.steps_for(m.rounded(m.convolved(padded, 5, 3, strides=[2, 2]), 2**-5, i8(0)))
    assert ("PadImage" not in steps) == ((scale, value) == (2**-6, 0))
    assert "Int8Conv3x3" in steps


@pytest.mark.parametrize(("kernel", "pad"), [(2, 0), (4, 1), (3, 2)])
def test_transposed_convolution(kernel, pad, flags):
    m = Quantized()
    x, w, bias = m.source(u8, 2, 12, 5, 6), m.weights(i8, 12, 7, kernel, kernel, axis=1), m.bias(7)
    whole = np.zeros((2, 7, 8 + kernel, 10 + kernel)) + bias[1][:, None, None]
    for i, j in np.ndindex(kernel, kernel):
        whole[:, :, i : i + 9 : 2, j : j + 11 : 2] += np.einsum("nchw,co->nohw", x[1], w[1][:, :, i, j])
    y = m.ConvTranspose(x[0], w[0], bias[0], stride=2, pad=pad), whole[:, :, pad : -pad or None, pad : -pad or None]
    scales = 2.0 ** m.rng.integers(-1, 2, (7, 1, 1))
    y = m.Mul(y[0], m.given(scales)), y[1] * scales
    steps = m.steps_for(m.rounded(m.rectified(y), 2**-7, i8(-90)))
    assert [step[:8] for step in steps] == ["Quantize", "Int8Conv", "Interlea", "Dequanti"]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("channels", [3, 40, 100])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 2, 1), (2, 1, 0)])
@pytest.mark.parametrize("kind", ["Max", "Average"])
def test_pools(kind, kernel, stride, pad, channels, dtype, flags):
    m = Quantized()
    x = m.source(dtype, 2, channels, 7, 10)
    padded = np.pad(x[1], [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=np.nan)
    windows = sliding_window_view(padded, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]
    pooled = (np.nanmax if kind == "Max" else np.nanmean)(windows, (4, 5))
    y = getattr(m, f"{kind}Pool")(x[0], kernel=kernel, stride=stride, pad=pad), pooled
    steps = m.steps_for(m.rounded(m.rectified(y), 2**-8, u8(3)))
    rest = ["Int8MaxPool", "Int8Table"] if kind == "Max" else ["Int8AveragePool"]
    assert [step.split(str(kernel))[0] for step in steps[1:-1]] == rest


@pytest.mark.parametrize("kind", ["ResizeNearest", "half_pixel", "asymmetric"])
def test_upsampling(kind, flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(u8, 2, 8, 4, 5), 9, 1), 2**-7, i8(1))
    if kind == "ResizeNearest":
        name = m.ResizeNearest(x[0], height_scale=2.0, width_scale=4.0)
    else:
        modes = {"coordinate_transformation_mode": kind} | ({"nearest_mode": "floor"} if kind == "asymmetric" else {})
        name = m.Interpolate(x[0], m.constant(np.float32([1, 1, 2, 4])), **modes)
    y = m.rounded((name, x[1].repeat(2, 2).repeat(4, 3)), 2**-7, i8(1))
    assert m.steps_for(y)[2:] == ["Repeat", "Dequantize"]


@pytest.mark.parametrize("shape", [(77,), (3, 200), (2, 5, 6, 7)])
def test_a_sum_by_itself(shape, flags):
    m = Quantized()
    y = m.rounded(m.rectified(m.added(m.source(u8, *shape), m.source(i8, *shape))), 2**-6, i8(-100))
    assert m.steps_for(y)[2:] == ["Int8Map+Add+Relu", "DequantizeLinear"]


@pytest.mark.parametrize("channels", [5, 100])
def test_a_map_for_each_channel(channels, flags):
    m = Quantized()
    x, scale, shift = m.source(i8, 2, channels, 4, 5), m.bias(channels), m.bias(channels)
    y = m.AffineChannel(x[0], scale[0], shift[0]), x[1] * scale[1][:, None, None] + shift[1][:, None, None]
    assert m.steps_for(m.rounded(m.rectified(y), 2**-7, u8(9))) == ["QuantizeLinear", "Int8Map+Relu", "Dequantize"]


def test_a_float_map_is_part_of_quantizing(flags):
    m = Quantized()
    x, scale, shift = m.convolved(m.source(u8, 2, 8, 4, 5), 70, 1), m.bias(70), m.bias(70)
    x = m.rectified(x)
    y = m.AffineChannel(x[0], scale[0], shift[0]), x[1] * scale[1][:, None, None] + shift[1][:, None, None]
    assert m.steps_for(m.rounded(m.rectified(y), 2**-7, u8(9)))[2:] == ["Scale+Quantize+Relu", "Dequantize"]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize("shape", [(9,), (30, 150)])
def test_elementwise_operators_become_one_table(shape, dtype, flags):
    m = Quantized()
    name = m.input(*shape)
    x = m.rounded((name, m.feeds[name].astype(float)), 2**-8, dtype(128 if dtype is u8 else 0))
    gate = m.rounded((m.Add(m.Abs(x[0]), m.constant(np.float32(0.25))), abs(x[1]) + 0.25), 2**-6, u8(0))
    y = m.rounded((m.Mul(x[0], gate[0]), x[1] * gate[1]), 2**-8, i8(5))
    assert m.steps_for(y) == ["QuantizeLinear", "Int8Table", "DequantizeLinear"]


@pytest.mark.parametrize("dtype", [u8, i8])
@pytest.mark.parametrize(("channels", "kernel", "depthwise"), [(70, 1, False), (32, 3, False), (20, 3, True)])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_convolution_looks_up_results_that_nothing_else_reads(channels, kernel, depthwise, dtype, is_shared, flags):
    m = Quantized()
    x = m.convolved(m.source(u8, 2, channels, 8, 12), channels, kernel, group=channels if depthwise else 1)
    x = m.rounded(x, 2**-6, u8(120))
    y = m.rounded((m.Abs(x[0]), abs(x[1])), 2**-5, dtype(3))
    if is_shared:
        y = m.Add(x[0], y[0]), x[1] + y[1]
    steps = m.steps_for(y)
    assert ("Int8Table" in steps, any(step.endswith("+Table") for step in steps)) == (is_shared, not is_shared)


@pytest.mark.parametrize("widths", [(8, 64), (5, 18)])
def test_bytes_are_joined_in_place(widths, flags):
    m = Quantized()
    x, coding = m.source(u8, 2, 8, 6, 6), (2**-7, u8(128))
    first = m.rounded(m.convolved(x, widths[0], 1), *coding)
    second = m.rounded(m.convolved(first, widths[1], 1), *coding)
    third = m.rounded(m.convolved(second, widths[1], 3, group=widths[1]), *coding)
    parts = first, second, third, m.rounded(m.convolved(first, 7, 3), 2**-6, i8(0))
    joined = m.Concat(*(name for name, _ in parts), axis=1, to=["joined", "widths"])
    y = m.rounded((joined, np.concatenate([value for _, value in parts], 1)), *coding)
    layers = ["Int8Conv1x1", "Int8Conv1x1", "Int8Depthwise3x3", "Int8Conv3x3+Table"]
    assert m.steps_for(y) == ["QuantizeLinear", *layers, "Dequantize"]


@pytest.mark.parametrize("groups", [2, 3, 4, 6])
def test_bytes_are_shuffled_and_split(groups, flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(u8, 2, 8, 4, 5), 300, 1), 2**-7, u8(128))
    shuffled = x[1].reshape(2, groups, -1, 4, 5).swapaxes(1, 2).reshape(x[1].shape)
    m.Split(m.ChannelShuffle(x[0], group=groups), axis=1, to=["left", "right"])
    y = m.rounded(m.added(("left", shuffled[:, :150]), ("right", shuffled[:, 150:])), 2**-6, u8(128))
    assert m.steps_for(y)[2:] == ["Int8Shuffle", "Slice", "Slice", "Int8Map+Add", "Dequantize"]


def test_other_operators_run_in_float_between_integer_layers(flags):
    m = Quantized()
    x, other = (m.rounded(m.convolved(m.source(u8, 1, 8, 6, 6), 20, 1), 2**-7, u8(128)) for _ in range(2))
    y = m.convolved(m.rounded((m.Mul(x[0], other[0]), x[1] * other[1]), 2**-6, u8(90)), 9, 1)
    assert m.steps_for(y).count("Int8Conv1x1") == 3


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("transposed", [False, True])
def test_products(transposed, rows, flags):
    m = Quantized()
    x, bias = m.source(u8, rows, 36), m.bias(70)
    w = m.weights(i8, 36, 70, axis=1) if transposed else m.weights(i8, 70, 36)
    y = (m.FCTransposed if transposed else m.FC)(x[0], w[0], bias[0]), x[1] @ (w[1] if transposed else w[1].T) + bias[1]
    assert m.steps_for(m.rounded(y, 2**-7, u8(100))) == ["QuantizeLinear", "Int8FC", "DequantizeLinear"]


def test_scales_along_the_depth_leave_a_product_in_float(flags):
    m = Quantized()
    x, w = m.source(u8, 5, 36), m.weights(i8, 36, 70, axis=0)
    assert "Int8FC" not in m.steps_for((m.MatMul(x[0], w[0]), x[1] @ w[1]), 1e-5)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_long_row_of_bytes_is_cut_among_threads(stride, flags):
    m = Quantized()
    x = m.source(u8, 1, 20, 1, 9000)
    y = m.rounded(m.convolved(x, 20, 3, group=20, strides=[stride] * 2), 2**-6, u8(120))
    widest = sliding_window_view(np.pad(y[1], [(0, 0)] * 3 + [(1, 1)], "edge"), 3, -1).max(-1)
    z = m.rounded((m.MaxPool(y[0], kernels=[1, 3], pads=[0, 1, 0, 1]), widest), 2**-6, u8(120))
    steps = m.steps_for(m.rounded(m.added(y, z), 2**-5, u8(100)))
    assert steps == ["QuantizeLinear", "Int8Depthwise3x3", "Int8MaxPool1x3", "Int8Map+Add", "Dequantize"]
