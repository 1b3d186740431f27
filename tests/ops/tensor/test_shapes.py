import numpy as np
from harness import Case, Refusal, floats, i64, run_all, strings

X, EMPTY = floats(3, 4, 5), floats(2, 0)

CASES = [
    Case("Shape", [X], i64([3, 4, 5])),
    Case("Shape", [X], i64([5, 3, 5]), axes=[2, 0, 2]),
    Case("Shape", [floats()], i64([])),
    Case("Size", [X], i64(60)),
    Case("Size", [strings([b"a", b"b"])], i64(2)),
    Case("IsEmpty", [X], np.array(False)),
    Case("IsEmpty", [EMPTY], np.array(True)),
    Case("HasElements", [EMPTY], np.array(False)),
    Case("HasElements", [EMPTY, X], np.array(True)),
    Refusal("Shape", [X], "axis 3 is out of range", axes=[3]),
]

test_case = run_all(CASES)
