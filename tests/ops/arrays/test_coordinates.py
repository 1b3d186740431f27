from functools import partial

import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, integers, run_all

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def coordinates(x):
    return np.array(np.nonzero(x), np.int64)


def gathered(data, indices):
    return data[tuple(np.moveaxis(indices, -1, 0))]


def taken(axis, data, indices):
    places = list(np.indices(indices.shape))
    places[axis] = indices
    return data[tuple(places)]


def scattered(reduction, data, places, values):
    if reduction == "none":
        data[places] = values
    else:
        UFUNCS[reduction].at(data, places, values)
    return data


def by_tuples(reduction, data, indices, values):
    return scattered(reduction, data, tuple(np.moveaxis(indices, -1, 0)), values)


def by_items(reduction, axis, data, indices, values):
    places = list(np.indices(indices.shape))
    places[axis] = indices
    return scattered(reduction, data, tuple(places), values)


X, TUPLES = floats(3, 4, 5), i64([[[0, 1], [-1, -4]], [[0, 1], [2, 3]]])

CASES = [
    *(Case("NonZero", [floats(*shape) > 0], coordinates) for shape in [(9,), (3, 4, 5), (2, 0), (4, 1)]),
    Case("NonZero", [np.zeros((2, 3), bool)], coordinates),
    Case("GatherND", [X, TUPLES], gathered),
    Case("GatherND", [X > 0, i32([2, -1, 4])], gathered),
    Case("GatherND", [X, integers(20000, 3, below=3)], gathered),
    Case("GatherND", [X, i64([[[1]], [[3]], [[-2]]])], lambda x, at: x[[[0], [1], [2]], at[..., 0]], batch_dims=1),
    *(
        Case("GatherElements", [x, indices], partial(taken, axis), axis=axis)
        for x in (X, i64(X * 9), X > 0)
        for axis, indices in [
            (0, integers(7, 4, 5, below=3, dtype=np.int64)),
            (1, integers(2, 6, 3, below=8, dtype=np.int64) - 4),
            (-1, integers(3, 2, 9, below=5)),
        ]
    ),
    Case("GatherElements", [i64(X[0] * 9), integers(4, 9000, below=5, dtype=np.int64)], partial(taken, 1), axis=1),
    *(
        case
        for reduction in ("none", *UFUNCS)
        for x, values in [(X, floats(2, 2, 5)), (i64(X * 9), integers(2, 2, 5, below=9, dtype=np.int64))]
        for case in [
            Case("ScatterND", [x, TUPLES, values], partial(by_tuples, reduction), reduction=reduction),
            *(
                Case(
                    "ScatterElements",
                    [x, integers(2, 2, 5, below=6) - 3, values],
                    partial(by_items, reduction, axis),
                    reduction=reduction,
                    axis=axis,
                )
                for axis in (0, -1)
            ),
        ]
    ),
    Case(
        "ScatterElements",
        [X, integers(3, 9, 5, below=5, dtype=np.int64) - 1, floats(3, 9, 5)],
        partial(by_items, "add", 1),
        reduction="add",
        axis=1,
    ),
    Case("ScatterND", [f32([1, 2]), i64([[0], [0]]), f32([np.nan, 5])], f32([np.nan, 2]), reduction="max"),
    Refusal("NonZero", [X], "must be bool"),
    Refusal("GatherND", [X, i64([[0, 4]])], "index 4 is out of range for a dimension of size 4"),
    Refusal("GatherND", [X, i64([[0, 0, 0, 0]])], "too long"),
    Refusal("GatherND", [X, TUPLES], r"must begin with the sizes \[3\]", batch_dims=1),
    Refusal("GatherElements", [X[0], i64([[0, 4]])], "index 4 is out of range for a dimension of size 4"),
    Refusal("GatherElements", [X[0], i64([[-6]])], "index -6 is out of range", axis=1),
    Refusal("GatherElements", [X[0], integers(1, 6, below=2)], "larger than .* along axis 1"),
    Refusal("ScatterND", [X, i64([[-4]]), X[:1]], "index -4 is out of range"),
    Refusal("ScatterND", [X, TUPLES, X], r"must have shape \[2, 2, 5\]"),
    Refusal("ScatterND", [X, TUPLES, X], "reduction must be one of", reduction="sum"),
    Refusal("ScatterElements", [X[0], i64([[4]]), f32([[1]])], "index 4 is out of range"),
    Refusal("ScatterElements", [X[0], integers(1, 6, below=2), floats(1, 6)], "larger than .* along axis 1"),
]

test_case = run_all(CASES)
