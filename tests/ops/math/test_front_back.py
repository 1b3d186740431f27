from functools import partial

import numpy as np
from harness import Case, Refusal, f32, floats, i32, integers, run_all

REFERENCES = {"Sum": np.sum, "Mean": np.mean, "Max": np.max}
X = floats(4, 3, 37)


def prefixes(reference, rows, lengths):
    totals = [reference(row[:length]) if length else 0.0 for row, length in zip(rows, lengths.flat)]
    return np.array(totals, np.float64)


def weighted(x, w, count):
    return np.tensordot(w, x, count)


def cases(name, reference):
    front, back = integers(3 * 37, below=5), integers(4, 3, below=38, dtype=np.int64)
    yield Case(f"ReduceFront{name}", [X, front], prefixes(reference, X.reshape(4, -1).T, front).reshape(3, 37))
    yield Case(f"ReduceBack{name}", [X, back], prefixes(reference, X.reshape(-1, 37), back).reshape(4, 3))
    for count in range(4):
        yield Case(f"ReduceFront{name}", [X], reference(X, tuple(range(count))), num_reduce_dim=count)
        yield Case(f"ReduceBack{name}", [X], reference(X, tuple(range(3 - count, 3))), num_reduce_dim=count)
    yield Case(f"ReduceFront{name}", [floats(0, 2)], f32([0, 0]))
    yield Case(f"ReduceBack{name}", [floats(2, 0), i32([0, 0])], f32([0, 0]))


CASES = [
    *(case for name, reference in REFERENCES.items() for case in cases(name, reference)),
    Case("ReduceBackMean", [i32([[1, 2, 4], [-1, -2, -4]])], i32([2, -2])),
    Case("ReduceFrontMean", [i32([[2**31 - 1, 1], [2**31 - 1, 8]]), i32([2, 1])], i32([2**31 - 1, 1])),
    Case("ReduceFrontWeightedSum", [X, floats(4)], lambda x, w: np.tensordot(w, x, 1)),
    Case("ReduceFrontWeightedSum", [X, floats(4, 3)], lambda x, w: np.tensordot(w, x, 2), num_reduce_dim=2),
    *(
        Case(
            "ReduceFrontWeightedSum", [X, w], partial(weighted, count=w.ndim), num_reduce_dim=w.ndim, grad_on_weights=1
        )
        for w in (floats(4), floats(4, 3))
    ),
    Refusal("ReduceBackSum", [floats(2, 2), i32([1, 3])], "'in1': length 3 is not between 0 and 2"),
    Refusal("ReduceFrontMax", [floats(2, 2), i32([-1, 1])], "length -1"),
    Refusal("ReduceBackSum", [X, i32([1] * 4)], "num_reduce_dim must be 1", num_reduce_dim=2),
    Refusal("ReduceBackSum", [X, i32([1] * 4)], "must have 12 items"),
    Refusal("ReduceFrontSum", [X], "out of range", num_reduce_dim=4),
    Refusal("ReduceFrontWeightedSum", [X, floats(3)], r"must have shape \[4\]"),
]

test_case = run_all(CASES)


def test_the_weights_get_a_gradient_only_if_asked():
    for asked, wanted in ((0, {0}), (1, {0, 1})):
        case = Case("ReduceFrontWeightedSum", [X, floats(4)], X[0], grad_on_weights=asked)
        assert set(case.backward().input_gradients) == wanted
