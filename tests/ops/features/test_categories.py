import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, run_all, strings

X = np.append(floats(20), f32([0.25, np.nan])).reshape(2, 11)
VOCABULARIES = {"col_ids": [2, 0], "categorical_limits": [3, 2], "vals": [7, -4, 9, 9, 5]}


def joined(x, *wanted, **arguments):
    return Case("StringJoin", [x], strings(wanted), **arguments)


CASES = [
    Case("StumpFunc", [X], np.where(X <= 0.25, -1.0, 5.0), threshold=0.25, low_value=-1.0, high_value=5.0),
    Case("StumpFuncIndex", [X], (np.flatnonzero(X <= 0.25), np.flatnonzero(~(X <= 0.25))), threshold=0.25),
    Case("KeySplit", [i64([2, 0, 2, 2])], (i32([1]), i32([]), i32([0, 2, 3])), categorical_limit=3),
    Refusal("KeySplit", [i64([0, 2])], "key 2 is out of range for 2", outputs=2, categorical_limit=2),
    Refusal("KeySplit", [i64([0])], "it has 2 outputs", outputs=2, categorical_limit=3),
    Case(
        "NGramFromCategorical",
        [f32([[5, 0, 9], [9, 0, -4.5], [5.5, 0, 1e20], [np.nan, 5, 8]])],
        i64([5, 1, 3, 0]),
        **VOCABULARIES,
    ),
    Refusal("NGramFromCategorical", [floats(3, 2)], "col_ids are out of range", **VOCABULARIES),
    joined(f32([[1, 2.5], [1e7, 1 / 3]]), b"1,2.5,", b"1e+07,0.333333,"),
    joined(i64([[1, 2], [3, 2**40]]), b"1%3%", b"2%1099511627776%", axis=1, delimiter="%"),
    joined(strings([b"a", b"%d"]), b"a,", b"%d,"),
    joined(np.array([[True, False]]), b"1,0,"),
    joined(np.int8([[65, -1]]), b"A\xff", delimiter=""),
    joined(floats(2, 0), b"", b""),
    Refusal("StringJoin", [i32([1])], "axis 1 is out of range", axis=1),
]

test_case = run_all(CASES)
