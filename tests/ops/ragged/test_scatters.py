import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, run_all, strings

X = floats(2, 6, 3, 4)


def dealt(keys, values):
    return tuple(array[keys % 3 == shard] for shard in range(3) for array in (keys, values))


CASES = [
    Case("SparseToDense", [i32([2, 0, 2]), f32([[1, 2], [3, 4], [5, 6]])], f32([[3, 4], [0, 0], [6, 8]])),
    Case("SparseToDense", [i64([1, 1]), i32([3, 4]), floats(3, 5)], i32([0, 7, 0])),
    Case("SparseToDense", [i32([0]), i64([5])], i64([5, 0]), output_first_dim=2),
    Refusal("SparseToDense", [i32([2]), f32([5])], "index 2 is out of range for 2 rows", output_first_dim=2),
    Refusal("SparseToDense", [i32([-1]), f32([5])], "id -1"),
    Case("Partition", [i64([[4, -1], [7, 2]]), floats(2, 2, 3)], dealt),
    Case("Partition", [i32([0, 3, 1]), strings([b"x", b"a", b""])], dealt),
    Case("Partition", [i32([-1, -2, -3, 4, 5])], (i32([-1, 2]), i32([-1, -2, 2])), pack_first_input=1),
    Refusal("Partition", [i32([1]), floats(1)], "one output for each input", outputs=3),
    Refusal("Partition", [i32([1]), floats(2)], "must start with", outputs=2),
    Case(
        "LengthsPartition",
        [i32([1, 2]), i32([1, 3, 4]), f32([5, 6, 7])],
        (i32([0, 1]), i32([4]), f32([7]), i32([1, 1]), i32([1, 3]), f32([5, 6])),
    ),
    Refusal("LengthsPartition", [i32([1]), i32([1, 3])], "sum to 1, but there are 2", outputs=2),
    Case("SplitByLengths", [X, i32([1, 0, 2, 3])], (X[:, :1], X[:, 1:])),
    Case("SplitByLengths", [X, i32([4, 0])], (X, X[..., :0]), order="NHWC"),
    Case("SplitByLengths", [X, i32([1, 2])], (X[:, :2], X[:, 2:]), axis=-3, use_scaling_lengths=1),
    Case("SplitByLengths", [np.arange(3), i64([2, 1])], (np.arange(2), np.array([2])), axis=0),
    Refusal("SplitByLengths", [X, i32([1, 2])], "sum to 3, but there are 6", outputs=2),
    Refusal("SplitByLengths", [X, i32([0, 0])], "does not divide 6", outputs=2, use_scaling_lengths=1),
    Refusal("SplitByLengths", [X, i32([1, 2, 3])], "among 2 outputs", outputs=2),
]

test_case = run_all(CASES)
