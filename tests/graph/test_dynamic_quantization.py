"""Integer layers whose input is rounded by its own range, as it comes."""

import numpy as np
import pytest
from quantized_nets import Quantized, i8, u8, word_items  # noqa: F401 (a fixture)

from caffe_lite.graph.describing import kind_of


@pytest.mark.parametrize("dtype", [i8, u8])
def test_dynamic_quantization_is_fused_with_what_follows(dtype):
    m = Quantized()
    x = m.input(2, 9, 40)
    m.DynamicQuantizeLinear(x, to=["levels", "scale", "zero"])
    w, zeros = (m.constant(m.rng.integers(-128, 128, shape).astype(dtype)) for shape in [(40, 40), 40])
    sums = m.cast(m.MatMulInteger("levels", w, "zero", zeros), np.dtype(np.float32))
    y = m.Add(m.weight(40), m.Mul(sums, m.Mul("scale", m.weight(40, low=0.001, high=0.002))))
    stage = m.check(m.Gelu(m.Add(y, x)))
    assert list(map(kind_of, stage.graph.nodes)) == ["DynamicQuantizeLinear", "Int8FC+Add+Gelu"]


@pytest.mark.parametrize("rows", [1, 13])
@pytest.mark.parametrize(("dtype", "least"), [(u8, 0), (i8, -8)])
def test_rows_that_lie_on_their_blocks_steps_lose_nothing_by_rounding(dtype, least, rows, flags):
    m = Quantized()
    x = m.rng.integers(-127, 128, (rows, 72))
    x[:, ::32] = 127
    m.feeds[m.input(rows, 72)] = x = np.float32(x * 2.0 ** -(np.arange(72) // 32))
    codes, zeros = (m.rng.integers(least, least + 16, (count, 70)) for count in (72, 3))
    scales = 2.0 ** m.rng.integers(-3, 0, zeros.shape)
    operands = map(m.constant, (dtype(codes), np.float32(scales), dtype(zeros)))
    y = m.MatMul("data", m.DequantizeLinear(*operands, axis=0, block_size=32, may_round_rows=True))
    w = (codes - zeros.repeat(32, 0)[:72]) * scales.repeat(32, 0)[:72]
    assert m.steps_for((y, x @ w)) == ["NarrowFCTransposed"]


def dynamic_convolution(m, x, dtype, shape, **settings):
    outputs = shape[0]
    levels, scale, zero = names = [f"{x}_{part}" for part in ("levels", "scale", "zero")]
    m.DynamicQuantizeLinear(x, to=names)
    w, zeros = (m.constant(m.rng.integers(-128, 128, each).astype(dtype)) for each in (shape, outputs))
    sums = m.cast(m.ConvInteger(levels, w, zero, zeros, **settings), np.dtype(np.float32))
    by_channel = outputs, *[1] * (len(shape) - 2)
    return m.Add(m.Mul(sums, m.Mul(scale, m.weight(*by_channel, low=0.001, high=0.002))), m.weight(*by_channel))


@pytest.mark.parametrize("dtype", [i8, u8])
@pytest.mark.parametrize(
    ("sizes", "window", "group"), [((12, 13), (3, 3), 1), ((50,), (5,), 2), ((4, 9), (3, 3), 40), ((3, 40), (1, 1), 1)]
)
def test_a_dynamically_quantized_convolution_is_fused_and_stays_channels_last(sizes, window, group, dtype):
    m = Quantized()
    x = m.Conv(m.input(2, 40, *sizes), m.given(np.full((40, 1, *[1] * len(sizes)), 2)), group=40)
    y = dynamic_convolution(m, x, dtype, (40, 40 // group, *window), group=group, pads=[n // 2 for n in window] * 2)
    steps = [kind_of(node) for node in m.check(m.Relu(m.Add(y, x))).graph.nodes]
    assert not {"ConvInteger", "Cast", "Mul"} & set(steps)
    assert steps.count("NCHW2NHWC") == steps.count("NHWC2NCHW") == 1
    assert steps[-2].endswith("Add+Relu")


def test_scales_for_each_column_of_an_image_are_not_taken_for_its_channels():
    m = Quantized()
    m.DynamicQuantizeLinear(m.input(1, 8, 8, 8), to=["levels", "scale", "zero"])
    w, zero = m.constant(m.rng.integers(-128, 128, (8, 8, 1, 1)).astype(i8)), m.constant(i8(0))
    sums = m.cast(m.ConvInteger("levels", w, "zero", zero), np.dtype(np.float32))
    assert "ConvInteger" in m.steps(m.Mul(sums, m.Mul("scale", m.weight(8))))
