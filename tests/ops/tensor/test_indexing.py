import numpy as np
from harness import Case, Refusal, floats, i32, i64, integers, run_all, strings

X = floats(3, 5, 2)


def take(axis):
    return lambda data, indices: np.take(data, indices, axis)


def take_for_each_row(data, indices):
    return np.stack([row[chosen] for row, chosen in zip(data, indices)])


CASES = [
    Case("Gather", [X, i32([[2, -3], [1, 1]])], take(0)),
    Case("Gather", [X, i64(1)], take(-1), axis=-1),
    Case("Gather", [X, i64([-1, 0])], take(1), axis=1, wrap_indices=1),
    Case("Gather", [X, integers(3, 4, 2, below=5)], take_for_each_row, axis=1, match_outer=1),
    Case("Gather", [strings([b"x", b"a"]), i32([1, 1, 0])], take(0)),
    Case("Gather", [X, i32([])], take(0)),
    Case("Gather", [floats(0, 4), i32([5, 6])], floats(0, 4)),
    Case("BatchGather", [X, i32([4, 0])], take(1)),
    Case("BatchGather", [X, integers(3, 7, below=5)], take_for_each_row, match_outer=1),
    *(
        Case("BatchGather", [integers(1100, 9, below=99, dtype=dtype), integers(37, below=9)], take(1))
        for dtype in (np.int8, np.int16, np.int32, np.int64)
    ),
    Refusal("Gather", [X, i32([3])], "'in1': index 3 is out of range for a dimension of size 3"),
    Refusal("Gather", [X, i32([-4])], "index -4"),
    Refusal("Gather", [X, floats(2)], "must be int32 or int64"),
    Refusal("BatchGather", [X, i32([-1])], "index -1"),
    Refusal("BatchGather", [X, i32([[0], [0]])], "must begin with the sizes", match_outer=1),
]

test_case = run_all(CASES)
