import numpy as np
from harness import Case, Refusal, f32, floats, i32, integers, run_all, run_definition

from caffe_lite.proto.arguments import make_operator

GROUPS = [
    [floats(3, 5)],
    [floats(9001, seed=seed) for seed in range(4)],
    [floats(2, 3, dtype=np.float64, seed=seed) for seed in range(2)],
    *(list(np.array([[np.nan, 1, 2, -np.inf], [0, np.nan, 3, 1]], dtype)) for dtype in (np.float32, np.float64)),
]
INTEGERS = [[integers(7, below=99, dtype=dtype, seed=seed) for seed in range(3)] for dtype in (np.int32, np.int64)]

CASES = [
    *(Case("Sum", group, lambda *xs: sum(xs)) for group in GROUPS + INTEGERS),
    *(Case("Max", group, lambda *xs: np.max(xs, 0)) for group in GROUPS + INTEGERS),
    *(Case("Min", group, lambda *xs: np.min(xs, 0)) for group in GROUPS + INTEGERS),
    *(Case("Mean", group, lambda *xs: np.mean(xs, 0)) for group in GROUPS),
    Case("SumInt", INTEGERS[0], lambda *xs: sum(xs)),
    Case("WeightedSum", [floats(2, 3), f32([2])], lambda x, w: x * w),
    Case(
        "WeightedSum",
        [floats(9001), f32([2]), floats(9001, seed=1), f32(-3), floats(9001, seed=2), f32([0.5])],
        lambda x, p, y, q, z, r: x * p + y * q + z * r,
    ),
    Case("WeightedSum", [floats(3, 1), f32([1]), floats(3), f32([-2])], lambda x, p, y, q: x * p + y[:, None] * q),
    Refusal("WeightedSum", [floats(2), floats(1), floats(3), floats(1)], "as many items"),
    Refusal("Sum", [floats(2, 3), floats(3)], r"must have shape \[2, 3\]"),
    Refusal("Mean", [i32([1]), i32([1])], "must be float32 or float64"),
    Refusal("WeightedSum", [floats(2), floats(1), floats(2)], "pairs"),
    Refusal("WeightedSum", [floats(2), floats(2)], "one item"),
]

test_case = run_all(CASES)


def test_sum_may_overwrite_an_input_that_it_reads_again():
    x, y = f32([1, 2]), f32([10, 20])
    assert run_definition(make_operator("Sum", ["x", "y", "x"], ["x"], {}), [x, y, x])[0].tolist() == [12, 24]
