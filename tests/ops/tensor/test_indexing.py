import numpy as np
from harness import Case, Refusal, floats, i32, i64, integers, run_all, strings

X = floats(3, 5, 2)


def take(axis):
    return lambda data, indices: np.take(data, indices, axis)


def take_for_each_row(data, indices):
    return np.stack([row[chosen] for row, chosen in zip(data, indices)])


def assign(data, indices, rows):
    data[indices.ravel()] = rows.reshape(-1, *data.shape[1:])
    return data


def scatter(axis):
    def reference(data, indices, values):
        for at in np.ndindex(indices.shape):
            data[(*at[:axis], indices[at], *at[axis + 1 :])] = values[at]
        return data

    return reference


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
    Case("ScatterAssign", [X, i32([[2], [0]]), floats(20)], assign),
    Case("ScatterAssign", [i64([1, 2, 3]), i64([1, 1]), i64([8, 9])], i64([1, 9, 3])),
    Case("CopyRowsToTensor", [floats(4, 3, dtype=np.float16), i64([3, 1]), floats(3, dtype=np.float16)], assign),
    Case("Scatter", [X, integers(3, 4, 2, below=5), floats(3, 4, 2)], scatter(1)),
    Case("Scatter", [X, integers(4, 2, 1, below=3, dtype=np.int64), floats(5, 3, 2)], scatter(0), axis=0),
    Case("Scatter", [X, integers(2, 3, 4, below=2), floats(2, 4, 4)], scatter(2), axis=-1),
    Refusal("ScatterAssign", [X, i32([3]), floats(10)], "index 3 is out of range"),
    Refusal("ScatterAssign", [X, i32([0]), floats(9)], "must hold 1 rows"),
    Refusal("CopyRowsToTensor", [floats(2, 2), i64([-1]), floats(2)], "index -1"),
    Refusal("Scatter", [floats(2, 2), i32([[0], [2]]), floats(2, 1)], "index 2 is out of range"),
    Refusal("Scatter", [floats(2, 2), i32([[0], [0], [0]]), floats(3, 1)], "larger than 'in0'"),
    Refusal("Gather", [X, i32([3])], "'in1': index 3 is out of range for a dimension of size 3"),
    Refusal("Gather", [X, i32([-4])], "index -4"),
    Refusal("Gather", [X, floats(2)], "must be int32 or int64"),
    Refusal("BatchGather", [X, i32([-1])], "index -1"),
    Refusal("BatchGather", [X, i32([[0], [0]])], "must begin with the sizes", match_outer=1),
]

test_case = run_all(CASES)
