"""Builds 8-bit nets beside their values. The scales are powers of two, so float64 is exact, and ties are common."""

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
        name = self.input(*shape, name=f"data{len(self.feeds)}")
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
        self.last_graph = predictor.stages()[-1].graph
        return [kind_of(node) for node in self.last_graph.nodes if "NHWC" not in kind_of(node)]
