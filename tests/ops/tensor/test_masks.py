import numpy as np
from harness import Case, Refusal, f32, floats, integers, run_all, strings


def bools(*values):
    return np.array(values, bool)


def masked(data, mask):
    return data[mask], np.flatnonzero(mask).astype(np.int64)


def by_rows(condition, if_true, if_false):
    return np.where(condition[:, None], if_true, if_false)


X, Y = floats(3, 4), floats(3, 4, seed=1)

CASES = [
    Case("BooleanMask", [X, bools(1, 0, 1)], masked),
    Case("BooleanMask", [X, bools(0, 0, 0)], masked),
    Case("BooleanMask", [strings([b"a", b"b"]), bools(0, 1)], strings([b"b"])),
    Case("BooleanMask", [floats(90000), floats(90000, seed=1) > 0], masked),
    Case("BooleanUnmask", [bools(1, 0, 1, 0), f32([1, 3]), bools(1, 1, 0, 1), f32([2, 4])], f32([1, 2, 3, 4])),
    Case("BooleanUnmask", [bools(1), strings([b"a"])], strings([b"a"])),
    Case("Where", [X > 0, X, Y], np.where),
    Case("Where", [bools(0, 1), strings([b"a", b"b"]), strings([b"c", b"d"])], strings([b"c", b"b"])),
    *(
        Case("Where", [floats(70) > 0, *integers(2, 70, below=99, dtype=dtype)], np.where)
        for dtype in (np.uint8, np.int16, np.int64)
    ),
    Case("Where", [bools(0, 1, 0), X, Y], by_rows, broadcast_on_rows=1),
    Case("Conditional", [bools(1, 1, 0), X, Y], by_rows),
    Refusal("BooleanMask", [X, bools(1, 0)], r"must have shape \[3\]"),
    Refusal("BooleanUnmask", [bools(1, 0), f32([1])], "no mask is true at position 1"),
    Refusal("BooleanUnmask", [bools(1, 1), f32([1])], "'in1': its 1 values run out"),
    Refusal("BooleanUnmask", [bools(1), f32([1, 2])], "'in1': it has 2 values"),
    Refusal("BooleanUnmask", [bools(1), f32([1]), bools(0)], "pairs"),
    Refusal("Where", [bools(1, 0, 1), X, Y], r"must have shape \[3, 4\]"),
    Refusal("Conditional", [bools(1, 0, 1), X, Y.astype(np.float64)], "must be float32"),
]

test_case = run_all(CASES)
