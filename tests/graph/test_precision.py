"""Products in bfloat16, where they are asked for and the CPU has them."""

import numpy as np
import pytest
from harness import assert_alike
from nets import Model
from windows import convolve

from caffe_lite._ext.cpu import has_bfloat_products
from caffe_lite.runtime.predictor import Predictor


def rounded(values):
    """As the products see them."""
    mantissas, exponents = np.frexp(values.astype(float))
    return np.ldexp(np.rint(mantissas * 256) / 256, exponents) if has_bfloat_products() else values.astype(float)


def in_bfloat16(m, y):
    m.net.external_output.append(y)
    predictor = Predictor(m.init, m.net, precision="bfloat16")
    return predictor.run(m.feeds)[0], predictor.weights()


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 64, 300), (7, 33, 5), (200, 47, 130), (3, 1, 16)])
def test_a_product_rounds_its_operands_and_sums_in_float32(rows, depth, columns):
    m = Model()
    x, w, b = m.input(rows, depth), m.weight(columns, depth), m.weight(columns)
    got, weights = in_bfloat16(m, m.Relu(m.FC(x, w, b)))
    assert_alike(got, np.maximum(rounded(m.feeds[x]) @ rounded(weights[w]).T + weights[b], 0), 1e-4)


@pytest.mark.parametrize("channels", [21, 64])
def test_a_direct_convolution_does_too(channels):
    m, settings = Model(), {"strides": [2, 2], "pads": [1, 0, 1, 2]}
    x, w = m.input(2, channels, 11, 9), m.weight(40, channels, 3, 3)
    got, weights = in_bfloat16(m, m.Conv(x, w, **settings))
    assert_alike(got, convolve(rounded(m.feeds[x]), rounded(weights[w]), **settings), 1e-4)


def test_another_precision_is_refused():
    m = Model()
    with pytest.raises(ValueError, match="one of float32, tf32, bfloat16, float16, not 'half'"):
        Predictor(m.init, m.net, precision="half")
