"""8-bit tensors with scales and zero points, and their exact products."""

import numpy as np
import pytest
from harness import Case, Refusal, floats, run
from windows import convolve

import caffe_lite
from caffe_lite.ops.engines.layers import integer

u8, i8, f32 = np.uint8, np.int8, np.float32


def levels(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


def quantize(x, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(f32(x) / f32(scale)) + zero, limits.min, limits.max).astype(zero.dtype)


def quantize_to_range(x):
    low, high = f32(x.min(initial=0)), f32(x.max(initial=0))
    scale = (high - low) / f32(255) or f32(1)
    zero = np.rint(-low / scale).astype(u8)
    return quantize(x, scale, zero), scale, zero


def product(a, b, a_zero, b_zero):
    return ((a.astype(int) - a_zero) @ (b.astype(int) - b_zero)).astype(np.int32)


def convolution(x, w, x_zero, w_zero, **settings):
    centred = w.astype(float) - np.reshape(w_zero, (-1, *[1] * (w.ndim - 1)))
    return convolve(x.astype(float) - x_zero, centred, **settings).astype(np.int32)


TIES = np.arange(-700, 700, dtype=f32).reshape(2, 4, 175) / 4
EXTREMES = f32([np.inf, -np.inf, 3e38, -3e38, 1e10, 40000, -40000])

CASES = [
    Case("QuantizeLinear", [TIES, f32(0.5), u8(101)], quantize),
    Case("QuantizeLinear", [TIES, f32(0.5), i8(-7)], quantize),
    Case("QuantizeLinear", [EXTREMES, f32(1), i8(3)], quantize),
    Case("QuantizeLinear", [f32(0.3), f32(0.01), u8(0)], quantize),
    Case("DequantizeLinear", [levels(u8, 3, 70), f32(0.1), u8(9)], lambda x, s, z: (x.astype(int) - z) * s),
    Case("DequantizeLinear", [levels(i8, 2, 3, 5), f32(2), i8(-9)], lambda x, s, z: (x.astype(int) - z) * s),
    Case(
        "DequantizeLinear",
        [levels(i8, 3, 4), floats(3), levels(i8, 3)],
        lambda x, s, z: (x.astype(int) - z[:, None]) * s[:, None],
        axis=0,
    ),
    Case(
        "DequantizeLinear",
        [levels(u8, 3, 5), floats(3, 3), levels(u8, 3, 3)],
        lambda x, s, z: (x.astype(int) - z.repeat(2, 1)[:, :5]) * s.repeat(2, 1)[:, :5],
        block_size=2,
    ),
    Case("DynamicQuantizeLinear", [floats(3, 5, 77)], quantize_to_range),
    Case("DynamicQuantizeLinear", [abs(floats(9))], quantize_to_range),
    Case("DynamicQuantizeLinear", [np.zeros((2, 3), f32)], quantize_to_range),
    Case("MatMulInteger", [levels(u8, 2, 3, 8), levels(i8, 8, 5), u8(3), i8(0)], product),
    Case("MatMulInteger", [levels(i8, 7), levels(u8, 7, 5), i8(-3), levels(u8, 5)], product),
    Case("ConvInteger", [levels(u8, 2, 3, 6, 5), levels(u8, 4, 3, 2, 2), u8(100), levels(u8, 4)], convolution),
]
REFUSALS = [
    Refusal("QuantizeLinear", [floats(3), floats(3), levels(u8, 3)], "shape"),
    Refusal("DequantizeLinear", [levels(u8, 3, 4), floats(3), levels(u8, 3)], "shape"),
    Refusal("MatMulInteger", [levels(u8, 2, 3), levels(i8, 4, 5), u8(0), i8(0)], "3 values in a row"),
    Refusal("MatMulInteger", [levels(u8, 1, 33026), levels(i8, 33026, 1), u8(0), i8(0)], "33,025 rows"),
]


@pytest.fixture(params=sorted({2, integer.WORD_ITEMS}))
def word_items(request, monkeypatch):
    """With and without the CPU's products of bytes."""
    monkeypatch.setattr(integer, "WORD_ITEMS", request.param)


@pytest.mark.parametrize("seed", range(40))
def test_convolution_is_exact(seed, word_items, flags):
    rng = np.random.default_rng(seed)
    x_type, w_type = [u8, i8][seed % 2], [i8, u8][seed // 2 % 2]
    group, kernel = int(rng.choice([1, 1, 1, 3])), rng.choice([1, 1, 3, 5], 2) if seed % 3 else (1, 1)
    inputs, outputs = rng.choice([1, 3, 4, 18, 64]), rng.choice([1, 16, 40, 70, 130])
    settings = {"group": group, "strides": rng.integers(1, 3, 2).tolist(), "dilations": rng.integers(1, 3, 2).tolist()}
    settings["pads"] = (rng.integers(0, 3, 4) * (seed % 6 > 0)).tolist()
    x = levels(x_type, 2, group * inputs, *rng.integers(9, 24, 2), seed=seed)
    w = levels(w_type, group * outputs, inputs, *kernel, seed=seed + 1)
    zeros = levels(x_type, seed=seed), levels(w_type, len(w)) if seed % 5 < 2 else w_type(128 * (w_type is u8))
    caffe_lite.set_num_threads(1 + seed % 3)
    np.testing.assert_array_equal(
        run("ConvInteger", [x, w, *zeros], **settings)[0], convolution(x, w, *zeros, **settings)
    )


@pytest.mark.parametrize(("a", "a_zero"), [(u8(255), u8(0)), (u8(0), u8(255)), (i8(-128), i8(127))])
@pytest.mark.parametrize(("b", "b_zero"), [(i8(127), i8(0)), (i8(-128), i8(0)), (u8(255), u8(0)), (i8(-128), i8(127))])
def test_nothing_saturates(a, a_zero, b, b_zero, word_items):
    inputs = [np.full((7, integer.DEEPEST), a), np.full((integer.DEEPEST, 3), b), a_zero, b_zero]
    np.testing.assert_array_equal(run("MatMulInteger", inputs)[0], product(*inputs))


def test_a_nan_spoils_the_range():
    assert np.isnan(run("DynamicQuantizeLinear", [f32([1, np.nan, *range(99)])], 3)[1])
