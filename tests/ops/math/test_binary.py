from itertools import permutations

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, run, run_all

ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
COMPARISONS = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}
BITS = {"And": np.bitwise_and, "Or": np.bitwise_or, "Xor": np.bitwise_xor}
SHAPES = [((3, 1, 11), (4, 1)), ((), (300,)), ((2, 300), (2, 300))]
EDGES = f32([np.nan, np.inf, -np.inf, 0, 1, -2])
X = floats(2, 3, 4, 5)


def pairs(*dtypes):
    for dtype in dtypes:
        for a, b in SHAPES:
            yield [(integers(*a, below=7) - 3).astype(dtype), (integers(*b, below=7, seed=1) - 3).astype(dtype)]


CASES = [
    Case("Add", [X, floats(3, 4)], lambda a, b: a + b[:, :, None], broadcast=1, axis=1),
    Case("Sub", [X, floats(1, 4, 1)], lambda a, b: a - b, broadcast=1, axis=1),
    Case("Mul", [X, floats(3)], lambda a, b: a * b[:, None, None], broadcast=1, axis_str="C"),
    Case("Div", [X, floats(5)], np.divide, broadcast=1, axis_str="C", order="NHWC"),
    Case("Add", [floats(3), floats(1, 1, 1)], lambda a, b: a + b.item(), broadcast=1),
    *(
        Case("Sub", [floats(*a), floats(*b, seed=1)], np.subtract)
        for a, b in permutations([(3001, 3), (3001, 1), (3,), (2, 1, 3)], 2)
    ),
    Case("Add", [floats(0, 3), floats(3)], np.add),
    *(
        Case(kind, inputs, reference)
        for kind, reference in {**ARITHMETIC, **COMPARISONS}.items()
        for inputs in [*pairs(np.float32, np.float64, np.int32, np.int64), [EDGES[:, None], EDGES]]
    ),
    *(Case("Div", inputs, np.divide) for inputs in pairs(np.float32, np.float64)),
    *(Case(kind, inputs, reference) for kind, reference in {**COMPARISONS, **BITS}.items() for inputs in pairs(bool)),
    *(
        Case(f"Bitwise{kind}", inputs, reference)
        for kind, reference in BITS.items()
        for inputs in pairs(np.int32, np.int64, bool)
    ),
    Case("Div", [i32([7, -7, 7, -(2**31)]), i32([2, 2, -1, -1])], i32([3, -3, -7, -(2**31)])),
    Case("Div", [i64([-(2**63), 2**62 + 1]), i64(-1)], i64([-(2**63), -(2**62) - 1])),
    Refusal("Div", [i32([1, 2]), i32([1, 0])], "'in1': integer division by zero"),
    Refusal("Add", [floats(2, 3), floats(2)], "cannot be broadcast"),
    Refusal("Add", [floats(2), i32([1, 2])], "must be float32"),
    Refusal("And", [i32([1]), i32([1])], "must be bool"),
    Case("Add", [X, floats(5)], np.add, axis=1),
    Refusal("Add", [X, floats(3)], "does not match", broadcast=1),
    Refusal("Add", [X, floats(4, 5)], "leaves no room", broadcast=1, axis=3),
    Refusal("Add", [floats(5), X], "more dimensions", broadcast=1),
    Refusal("Add", [X, floats(3)], "not both", broadcast=1, axis=1, axis_str="C"),
    Refusal("Add", [X, floats(3)], "no letter", broadcast=1, axis_str="CH"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_random_shapes_broadcast_as_in_numpy(dtype):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.choice([1, 2, 3, 9, 17], rng.integers(6))
        a, b = (
            rng.integers(-99, 99, np.where(rng.random(shape.size) < 0.3, 1, shape)[rng.integers(2) :]).astype(dtype)
            for _ in range(2)
        )
        assert_same(run("Sub", [np.asarray(a), np.asarray(b)])[0], a - b, 0)
