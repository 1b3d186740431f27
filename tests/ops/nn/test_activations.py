import math
from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, i32, run, run_all

EDGES = f32([np.nan, np.inf, -np.inf, 0, -1e30, 1e30, -90, 90])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x, alpha=1):
    return np.where(x < 0, alpha * np.expm1(x), x)


def times(x, gate):
    """With the limit, zero, at minus infinity."""
    return np.where(gate == 0, 0, x * gate)


def mish(x):
    return times(x, np.tanh(np.log1p(np.exp(x))))


def glu(x, axis=-1):
    values, gates = np.split(x, 2, axis)
    return values * sigmoid(gates)


FUNCTIONS = [
    ("Relu", lambda x: np.maximum(x, 0), {}),
    ("LeakyRelu", lambda x: np.where(x < 0, 0.25 * x, x), {"alpha": 0.25}),
    ("LeakyRelu", lambda x: np.where(x < 0, -2 * x, x), {"alpha": -2.0}),
    ("ReluN", lambda x: np.clip(x, 0, 6), {}),
    ("ReluN", lambda x: np.clip(x, 0, 1.5), {"n": 1.5}),
    ("ThresholdedRelu", lambda x: np.where(x <= 1, 0, x), {}),
    ("ThresholdedRelu", lambda x: np.where(x <= -2, 0, x), {"alpha": -2.0}),
    ("Sigmoid", sigmoid, {}),
    ("Tanh", np.tanh, {}),
    ("Elu", elu, {}),
    ("Elu", partial(elu, alpha=0.5), {"alpha": 0.5}),
    ("Selu", lambda x: 1.050701 * elu(x, 1.673263), {}),
    ("Selu", lambda x: 2 * elu(x, 3), {"alpha": 3.0, "scale": 2.0}),
    ("Softplus", lambda x: np.logaddexp(0, x), {}),
    ("Softsign", lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x))), {}),
    ("Swish", lambda x: times(x, sigmoid(x)), {}),
    ("Mish", mish, {}),
    ("Gelu", lambda x: times(x, np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2), {}),
    ("Gelu", lambda x: times(x, sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))), {"fast_gelu": 1}),
]
HARD_SIGMOIDS = [
    ("HardSigmoid", lambda x: np.clip(0.2 * x + 0.5, 0, 1), {}),
    ("HardSigmoid", lambda x: np.clip(-3 * x + 2, 0, 1), {"alpha": -3.0, "beta": 2.0}),
]

CASES = [
    *(
        Case(kind, [x], reference, **arguments)
        for x in (floats(3, 7, low=-8, high=8), floats(20_001), EDGES)
        for kind, reference, arguments in FUNCTIONS + HARD_SIGMOIDS
    ),
    Case("Mish", [np.append(floats(9, dtype=np.float64), [-np.inf, np.inf])], mish, tolerance=1e-12),
    Case("Glu", [floats(3, 38)], glu),
    Case("Glu", [floats(2, 4, 5)], partial(glu, axis=1), dim=1),
    Case("SumRelu", [floats(3, 9, seed=seed) for seed in range(3)], lambda *xs: np.maximum(sum(xs), 0)),
    Case("SumRelu", [i32([1, -5]), i32([2, 3])], i32([3, 0])),
    Case("SumRelu", [f32([np.nan, -1, 1])], f32([np.nan, 0, 1])),
    Refusal("Relu", [np.ones(2)], r"'in0' \(float64\[2\]\) must be float32"),
    Refusal("LeakyRelu", [floats(2)], "'alpha' must be float", alpha="steep"),
    Refusal("ReluN", [floats(2)], "n must be positive", n=0.0),
    Refusal("Glu", [floats(2, 3)], "must have an even size"),
    Refusal("SumRelu", [floats(2), floats(3)], r"must have shape \[2\]"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(("kind", "reference", "arguments"), FUNCTIONS)
def test_small_results_keep_their_relative_accuracy(kind, reference, arguments):
    magnitudes = np.geomspace(1e-20, 80, 3000, dtype=np.float32)
    x = np.concatenate([-magnitudes, magnitudes])
    with np.errstate(over="ignore"):
        expected = reference(x.astype(float))
    np.testing.assert_allclose(run(kind, [x], **arguments)[0], expected, rtol=2e-5, atol=1e-30)
