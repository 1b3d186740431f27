"""Float operators between DequantizeLinear and QuantizeLinear become integer layers.

The scales are powers of two, so that a float64 reference is exact, and ties are common.
"""

import numpy as np
import pytest
from harness import assert_alike
from nets import Model
from windows import convolve

import caffe_lite
from caffe_lite.graph.describing import kind_of
from caffe_lite.ops.engines.layers import integer
from caffe_lite.ops.schema.dtypes import CODES

u8, i8 = np.uint8, np.int8


@pytest.fixture(params=sorted({2, integer.WORD_ITEMS}), autouse=True)
def word_items(request, monkeypatch):
    monkeypatch.setattr(integer, "WORD_ITEMS", request.param)


class Quantized(Model):
    """Its methods take and give a blob's name together with its value in float64."""

    def constant(self, values):
        values = np.asarray(values)
        filled = self.GivenTensorFill(shape=values.shape, values=values.astype(np.float32).ravel())
        return self.cast(filled, values.dtype)

    def cast(self, x, dtype):
        self.net.op.add(type="Cast", input=[x], output=[f"{x}_cast"]).arg.add(name="to", i=CODES[dtype])
        return f"{x}_cast"

    def rounded(self, x, scale, zero):
        (name, value), limits = x, np.iinfo(zero.dtype)
        coding = self.constant(np.float32(scale)), self.constant(zero)
        levels = np.clip(np.rint(value / scale) + zero, limits.min, limits.max)
        return self.DequantizeLinear(self.QuantizeLinear(name, *coding), *coding), (levels - zero) * scale

    def source(self, dtype, *shape):
        name = self.input(*shape)
        return self.rounded((name, self.feeds[name].astype(float)), 2**-7, dtype(self.rng.integers(100, 127)))

    def weights(self, dtype, *shape, axis=0):
        levels = self.rng.integers(-128, 128, shape).astype(dtype)
        scales = 2.0 ** self.rng.integers(-10, -8, shape[axis])
        zeros = self.rng.integers(0, 200 if dtype is u8 else 1, shape[axis]).astype(dtype)
        name = self.DequantizeLinear(*map(self.constant, (levels, np.float32(scales), zeros)), axis=axis)
        along = [-1 if at == axis else 1 for at in range(len(shape))]
        return name, (levels - zeros.reshape(along).astype(float)) * scales.reshape(along)

    def bias(self, count):
        values = self.rng.integers(-64, 64, count) / 64
        return self.constant(np.float32(values)), values

    def convolved(self, x, outputs, kernel, dtype=i8, **settings):
        settings["pads"] = [kernel // 2] * 4
        w = self.weights(dtype, outputs, x[1].shape[1] // settings.get("group", 1), kernel, kernel)
        bias = self.bias(outputs)
        return self.Conv(x[0], w[0], bias[0], **settings), convolve(x[1], w[1], **settings) + bias[1][:, None, None]

    def added(self, a, b):
        return self.Add(a[0], b[0]), a[1] + b[1]

    def clipped(self, x, low, high):
        return self.Clip(x[0], min=low, max=high), np.clip(x[1], low, high)

    def rectified(self, x):
        return self.Relu(x[0]), np.maximum(x[1], 0)

    def steps_for(self, y, tolerance=0):
        predictor = self.predictor(y[0])
        for threads in (3, 1):
            caffe_lite.set_num_threads(threads)
            assert_alike(predictor.run(self.feeds)[0], y[1], tolerance)
        return [kind_of(node) for node in predictor.stages()[-1].graph.nodes if "NHWC" not in kind_of(node)]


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


@pytest.mark.parametrize("side", [6, 60])
def test_depthwise_layers_are_exact(side, flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(u8, 1, 3, side, side), 20, 3), 2**-7, u8(128))
    y = m.rounded(m.rectified(m.convolved(x, 20, 3, u8, group=20, strides=[2, 2])), 2**-7, u8(7))
    assert "Dequantize > Depthwise3x3 > Quantize+Relu" in " > ".join(m.steps_for(y))


def test_other_operators_run_in_float_between_integer_layers(flags):
    m = Quantized()
    x = m.rounded(m.convolved(m.source(u8, 1, 8, 6, 6), 20, 1), 2**-7, u8(128))
    joined = m.Concat(x[0], x[0], axis=1, to=["joined", "widths"]), np.concatenate([x[1], x[1]], 1)
    y = m.convolved(m.rounded(joined, 2**-6, u8(90)), 9, 1)
    assert m.steps_for(y).count("Int8Conv1x1") == 2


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
