from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, run, run_all

FAR = "a step would be larger than the differences that matter"


def softmax(x, axis=1):
    axes = tuple(range(axis % x.ndim, x.ndim))
    powers = np.exp(x - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


def log_softmax(x, axis=1):
    axes = tuple(range(axis % x.ndim, x.ndim))
    shifted = x - x.max(axes, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axes, keepdims=True))


def layer_norm(x, gamma=1, beta=0, axis=1):
    axes = tuple(range(axis, x.ndim))
    mean, std = x.mean(axes, keepdims=True), np.sqrt(x.var(axes, keepdims=True) + 1e-5)
    return (x - mean) / std * gamma + beta, mean.reshape(*x.shape[:axis], 1), std.reshape(*x.shape[:axis], 1)


def rms_norm(x, gamma, beta):
    factor = 1 / np.sqrt(np.mean(x * x, 1) + 0.25)
    return x * factor[:, None] * gamma + beta, factor


def unit(x, axis=-1, p=2):
    return x / np.linalg.norm(x, p, axis, keepdims=True)


def matrix_cases(rows, width, dtype):
    inputs = [floats(rows, width, dtype=dtype), floats(width, dtype=dtype), floats(width, dtype=dtype, seed=1)]
    tolerance = 1e-5 if dtype == np.float32 else 1e-7
    yield Case("LayerNorm", inputs, layer_norm, elementwise_affine=1, tolerance=tolerance)
    yield Case("LayerNorm", [inputs[0] + 30_000], layer_norm, tolerance=tolerance, unchecked=FAR)
    yield Case("RMSNorm", inputs, rms_norm, eps=0.25, tolerance=tolerance)


MATRICES = [(3, 1), (4, 7), (2, 16), (70, 1001), (2, 5003)]
CUBE = floats(3, 5, 600)
EXTREME_ROWS = f32([[1e30, 0, 1e30], [-1e30, -np.inf, -1e30], [-200, -201, -202], [0, np.nan, 1]])

CASES = [
    *(Case("Softmax", [floats(*shape, low=-20, high=20)], softmax) for shape in MATRICES),
    *(Case("Softmax", [CUBE], partial(softmax, axis=axis), axis=axis) for axis in (0, 1, -1)),
    *(Case("Softmax", [np.tile(EXTREME_ROWS, repeats)], softmax, unchecked=FAR) for repeats in (1, 11)),
    *(
        Case(kind, [floats(37, width, low=-4, high=4)], reference)
        for kind, reference in (("Softmax", softmax), ("LogSoftmax", log_softmax))
        for width in (1, 2, 4, 7, 8, 16, 17)
    ),
    *(Case("LogSoftmax", [floats(*shape, low=-20, high=20)], log_softmax) for shape in MATRICES),
    *(Case("LogSoftmax", [CUBE], partial(log_softmax, axis=axis), axis=axis) for axis in (0, 1, -1)),
    *(Case("LogSoftmax", [np.tile(EXTREME_ROWS, repeats)], log_softmax, unchecked=FAR) for repeats in (1, 11)),
    Case("LogSoftmax", [floats(2, 0)], floats(2, 0)),
    Case("Softmax", [floats(2, 0)], floats(2, 0)),
    Refusal("Softmax", [floats(3)], "axis 1 is out of range"),
    *(case for shape in MATRICES for case in matrix_cases(*shape, np.float32)),
    *matrix_cases(4, 7, np.float64),
    *(Case("LayerNorm", [CUBE], partial(layer_norm, axis=axis), axis=axis) for axis in (0, 1, 2)),
    Case("LayerNorm", [floats(2, 3), floats(3), floats(3)], lambda x, *_: layer_norm(x)[0]),
    Case("LayerNorm", [floats(2, 0)], (floats(2, 0), np.zeros((2, 1)), np.full((2, 1), 0.5)), epsilon=0.25),
    Refusal("LayerNorm", [CUBE], "needs gamma and beta", elementwise_affine=1),
    Refusal("RMSNorm", [floats(2, 3), floats(3), floats(2)], "'in2'.* each of the 3 items"),
    *(
        Case(kind, [CUBE * size], partial(unit, axis=axis, p=p), axis=axis, unchecked=unchecked)
        for kind, p in (("Normalize", 2), ("NormalizeL1", 1))
        for axis in (0, 1, -1)
        for size, unchecked in ((1, None), (1e30, None), (1e38, "the gradient is denormal"))
    ),
    Case("Normalize", [f32([[0, 0], [3, 4], [3e-15, 4e-15]])], f32([[0, 0], [0.6, 0.8], [3e-3, 4e-3]]), unchecked=FAR),
    Case("Normalize", [f32([[0, 3], [0, 4]])], f32([[0, 0.6], [0, 0.8]]), axis=0, unchecked=FAR),
    Case("NormalizeL1", [f32([[0, 0], [-1e-20, 3e-20]])], f32([[0, 0], [-0.25, 0.75]]), unchecked=FAR),
    Case("Normalize", [floats(2, 0)], floats(2, 0)),
    Refusal("Normalize", [floats(3, 2)], "axis 5 is out of range", axis=5),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("width", [3, 100, 5000])
def test_a_log_softmax_near_zero_keeps_its_digits(width):
    x = np.full((2, width), -30, np.float32)
    x[:, 1] = 0
    np.testing.assert_allclose(run("LogSoftmax", [x])[0][:, 1], (1 - width) * np.exp(-30.0), rtol=1e-5)
