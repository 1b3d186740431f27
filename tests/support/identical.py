"""NumPy's strict comparison, which its oldest supported version lacks."""

import numpy as np


def assert_identical(got, want, message=""):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype), message
    np.testing.assert_array_equal(got, want, message)
