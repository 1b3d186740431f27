import numpy as np
from harness import Case, Refusal, f32, floats, i64, integers, run, run_all


def ascending_groups(x):
    _, firsts, groups, counts = np.unique(x, return_index=True, return_inverse=True, return_counts=True, axis=0)
    return i64(firsts), i64(groups).ravel(), i64(counts)


TIES = integers(3, 37, below=9, dtype=np.int64) + 2**60
BOXES = f32([[[0, 0, 2, 2], [2, 2, 0, 0.5], [0, 3, 2, 5], [1, 1, 1, 1]]])
SCORES = f32([[[0.9, 0.8, 0.1, 0.5], [0.2, 0.7, 0.7, 0.1]]])

CASES = [
    Case("ArgTopK", [TIES, i64([20])], i64(np.argsort(-TIES, kind="stable")[:, :20])),
    Case("ArgTopK", [np.array([0.0, np.nan, -0.0, -1]), i64([4])], i64([3, 0, 2, 1]), largest=0),
    Case("ArgTopK", [TIES, i64([0])], np.zeros((3, 0), np.int64)),
    Case("UniqueRows", [integers(50, 2, below=4) - 2], ascending_groups),
    Case("UniqueRows", [floats(300).round(1) + 0], ascending_groups),
    Case(
        "UniqueRows",
        [f32([np.nan, 2, 0, -np.nan, -0.0])],
        (i64([0, 1, 2]), i64([0, 1, 2, 0, 2]), i64([2, 1, 2])),
        sorted=0,
    ),
    Case(
        "NonMaxSuppression",
        [BOXES, SCORES, i64([2**62]), f32([0.5]), f32([0.1])],
        i64([[0, 0, 0], [0, 0, 3], [0, 1, 1], [0, 1, 2]]),
    ),
    Case("NonMaxSuppression", [BOXES, SCORES, i64(2), f32(0.75)], i64([[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 2]])),
    Case("NonMaxSuppression", [BOXES, SCORES, i64(-1), f32(0.5)], np.zeros((0, 3), np.int64)),
    Refusal("ArgTopK", [TIES, i64([38])], "k is 38"),
    Refusal("NonMaxSuppression", [BOXES, SCORES, i64(2), f32(1.5)], "from 0 to 1"),
    Refusal("NonMaxSuppression", [BOXES[:, :3], SCORES, i64(2), f32(0.5)], r"must have shape \[1, 4, 4\]"),
]

test_case = run_all(CASES)


def test_many_single_keys_are_sorted_stably():
    x = np.random.default_rng(0).integers(-99, 99, (2, 700)) << 40
    np.testing.assert_array_equal(run("ArgTopK", [x, i64([650])])[0], np.argsort(-x, 1, kind="stable")[:, :650])
    _, *expected = np.unique(x[0], return_index=True, return_inverse=True, return_counts=True)
    for got, want in zip(run("UniqueRows", [x[0, :, None]], 3), expected, strict=True):
        np.testing.assert_array_equal(got, want)
