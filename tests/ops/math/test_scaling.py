import numpy as np
from harness import Case, Refusal, f32, floats, i64, run_all

BASES = f32([np.nan, np.inf, -np.inf, 0, -1.5, 0.3, 7])
X = floats(3, 2, 5, low=0.1, high=2)

CASES = [
    Case("Pow", [X, floats(2)], lambda x, y: x ** y[:, None], broadcast=1, axis=1),
    Case("Pow", [floats(5, low=0, dtype=np.float64), floats(3, 1, dtype=np.float64)], np.power, tolerance=1e-14),
    *(
        Case("Pow", [BASES], lambda x, power=power: np.power(x, np.full_like(x, power)), exponent=power)
        for power in (2, 3.0, 0.5, -1.0, 0.0, 1.0, -2.5)
    ),
    Case("RowMul", [X, floats(3)], lambda x, w: x * w[:, None, None]),
    *(
        Case("SquareRootDivide", [X, scale], X / f32([2, 1, 3])[:, None, None])
        for scale in (f32([4, 0, 9]), i64([4, 0, 9]))
    ),
    Case("ScaleBlobs", [X, floats(4), floats(0)], lambda *xs: tuple(x * 0.5 for x in xs), scale=0.5),
    Refusal("Pow", [X], "needs an exponent"),
    Refusal("RowMul", [X, floats(2)], "one item for each row"),
    Refusal("SquareRootDivide", [X, f32([1, -1, 1])], "'in1': the scale at position 1 is negative"),
    Refusal("ScaleBlobs", [X, X], "as many outputs"),
]

test_case = run_all(CASES)
