import numpy as np
from harness import Case, Refusal, f32, floats, run_all

EDGES = f32([np.nan, np.inf, -np.inf, 0, -1e30, 1e30, -90, 90])

CASES = [
    *(
        case
        for x in (floats(3, 7, low=-5, high=5), floats(50_001), EDGES)
        for case in (
            Case("Relu", [x], lambda x: np.maximum(x, 0)),
            Case("LeakyRelu", [x], lambda x: np.where(x < 0, 0.25 * x, x), alpha=0.25),
            Case("Sigmoid", [x], lambda x: 1 / (1 + np.exp(-x))),
        )
    ),
    Refusal("Relu", [np.ones(2)], r"'in0' \(float64\[2\]\) must be float32"),
    Refusal("LeakyRelu", [floats(2)], "'alpha' must be float", alpha="steep"),
]

test_case = run_all(CASES)
