import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, integers, run, run_all


def top(k, axis=-1):
    def reference(x, *_):
        indices = np.take(np.argsort(-x, axis, kind="stable"), range(k), axis).astype(np.int64)
        flat = np.take_along_axis(np.arange(x.size, dtype=np.int64).reshape(x.shape), indices, axis)
        return np.take_along_axis(x, indices, axis), indices, flat.ravel()

    return reference


def flexible_top(x, counts):
    rows = [top(k)(row)[:2] for row, k in zip(x.reshape(counts.size, -1), counts.ravel())]
    return tuple(map(np.concatenate, zip(*rows)))


def unique(x):
    values, places = np.unique(x, return_inverse=True)
    return values, places.astype(np.int32)


TIED = np.round(floats(40, 300) * 9)  # with zeros of both signs
TIES = "any step moves an item past several equal ones"

CASES = [
    Case("TopK", [floats(2, 7, 3)], top(4, 1), k=4, axis=1),
    Case("TopK", [floats(2, 7), i64([2])], top(2)),
    Case("TopK", [f32([1, 3])], (f32([3, 1, 0]), i64([1, 0, -1]), i64([1, 0, -1])), k=3),
    Case("TopK", [floats(1, 0)], (f32([[0]]), i64([[-1]])), k=1),
    Case("TopK", [f32([-np.inf, 1, np.inf, -np.nan, np.nan])], (f32([np.nan, np.nan, np.inf]), i64([3, 4, 2])), k=3),
    Case("TopK", [f32([np.nan, 1, np.nan])], (f32([np.nan]), i64([0])), k=1),
    Case("TopK", [floats(2, 9, 70)], top(4, 1), k=4, axis=1),
    Case("TopK", [floats(70, 8)], top(3), k=3),
    Case("TopK", [TIED[:, :20].copy()], top(4, 0), k=4, axis=0, unchecked=TIES),
    Case("TopK", [floats(40, 30, 9)], top(11, 1), k=11, axis=1),
    *(Case("TopK", [TIED], top(k), k=k, unchecked=TIES) for k in (1, 2, 151, 300)),
    Case("FlexibleTopK", [floats(2, 2, 5), i64([[[1], [5]], [[2], [3]]])], flexible_top),
    Case("FlexibleTopK", [TIED, integers(40, below=300) + 1], flexible_top, unchecked=TIES),
    Case("Unique", [i32([5, -1, 5, 2])], unique),
    Case("Unique", [i64([2**63 - 1, -(2**63), 0, 2**40, 0])], unique),
    Case("Unique", [integers(3000, below=2000) * 1000], unique),
    Case("Unique", [i32([])], i32([])),
    Case("TopK", [floats(2, 3), i64([0])], (floats(2, 0), np.zeros((2, 0), np.int64)), exact=1),
    Refusal("TopK", [floats(3)], "k is 4, but must be from 0 to the 3 items", outputs=2, k=4, exact=1),
    Refusal("TopK", [floats(3)], "at least 1", outputs=2, k=0),
    Refusal("FlexibleTopK", [floats(1, 3), i64([4])], "'in1': k is 4", outputs=2),
    Refusal("FlexibleTopK", [floats(2, 3), i64([1])], "one item for each row", outputs=2),
    Refusal("TopKGradient", [floats(1), i64([3]), floats(3)], "index 3 is out of range"),
    Refusal("TopKGradient", [floats(2, 1), i64([[0], [0]]), floats(3, 3)], r"must have shape \[3, 1\]"),
    Refusal("FlexibleTopKGradient", [floats(1, 3), i64([1]), floats(1), i64([3])], "index 3 is out of range"),
    Refusal("FlexibleTopKGradient", [floats(1, 3), i64([2]), floats(1), i64([0])], "count 2 does not fit"),
    Refusal("FlexibleTopKGradient", [floats(1, 3), i64([1]), floats(2), i64([0, 1])], "add up to 1, not to 2"),
    Refusal("Unique", [floats(3)], "must be int32 or int64"),
]

test_case = run_all(CASES)


def test_top_k_of_most_of_a_row_keeps_equal_items_in_order():
    x = np.random.default_rng(0).integers(-50, 50, (2, 1000, 3)).astype(np.float32)
    x[0, 7], x[1, 9] = np.nan, -0.0
    order = np.argsort(-np.nan_to_num(x, nan=99), 1, kind="stable")[:, :600]
    values, places = run("TopK", [x], 2, k=600, axis=1)
    np.testing.assert_array_equal(places, order)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1))
