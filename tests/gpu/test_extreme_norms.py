"""Norms of values whose squares leave float32's range."""

import numpy as np
import pytest
from harness import floats
from on_device import assert_as_on_cpu


@pytest.mark.parametrize("exponent", [-70, 64, 100])
def test_local_and_batch_norms_hold_at_any_scale(device, exponent):
    x, dy = np.ldexp(floats(2, 6, 3, 5), exponent), floats(2, 6, 3, 5, seed=1)
    settings = {"size": 3, "alpha": 1.0, "beta": 0.5, "bias": 0.0}
    (y,) = assert_as_on_cpu(device, "LRN", [x], **settings)
    assert_as_on_cpu(device, "LRNGradient", [x, y, dy * 2.0 ** (exponent / 2)], **settings)
    assert_as_on_cpu(device, "SpatialBN", [x, *[floats(6, low=0.5)] * 4], 5, is_test=0, epsilon=0.0)
