"""Fake quantization on its way out as QuantizeLinear and DequantizeLinear, and back."""

import pytest
from harness import assert_same
from nets import Model
from onnx_tools import in_onnx_runtime, saved

import caffe_lite
from caffe_lite.onnx import export


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("bits", [3, 8])
def test_a_constant_limit_gives_the_same_bits_through_integers(tmp_path, bits, signed, axis):
    m = Model()
    x, limit = m.input(4, 3, 50), m.weight(1 if axis is None else 3, low=0.3, high=0.9)
    native = m.predictor(m.FakeQuantize(x, limit, bits=bits, signed=signed, axis=axis, dequantize=True))
    model, (expected,) = export(native, inputs=m.feeds), native.run(m.feeds)
    assert [node.op_type for node in model.graph.node][-2:] == ["QuantizeLinear", "DequantizeLinear"]
    assert_same(in_onnx_runtime(model, m.feeds)[0], expected, 0)
    assert_same(caffe_lite.load(saved(model, tmp_path)).run(m.feeds)[0], expected, 0)
