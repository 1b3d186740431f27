import math

import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, integers, run_all

from caffe_lite._ext.ops.arrays import FUNCTIONS


def in_python(name):
    return np.vectorize(lambda x: float(getattr(math, "fabs" if name == "abs" else name)(x)))


X = floats(3, 4, low=-0.9, high=0.9, dtype=float)
DOMAINS = {"log": X + 1, "acosh": X + 2}
A, B = floats(40, low=-9, high=9), floats(40, low=-3, high=3, seed=1)
MATRICES = integers(2, 3, 4, below=99) - 50

CASES = [
    *(Case("DoubleFunction", [DOMAINS.get(f, X)], in_python(f), tolerance=1e-14, function=f) for f in FUNCTIONS),
    Case("Remainder", [A, B], np.fmod),
    Case("Remainder", [A.astype(float), B.astype(float)], np.mod, sign_follow_divisor=1),
    Case("Remainder", [f32([1e30, -1, 1]), f32([7, np.inf, 0])], np.mod, sign_follow_divisor=1),
    Case("BitShift", [i32([-8, 8, -8, 8]), i32([1, 2, 40, -1])], i32([-4, 2, -1, 0])),
    Case("BitShift", [i64([-1, 3, 3, 3]), i64([63, 40, 64, -1])], i64([-(2**63), 3 << 40, 0, 0]), left=1),
    Case("IntegerPow", [i64([3, 0, -2]), i64([39, 0, 63])], i64([3**39, 1, -(2**63)])),
    Case("IntegerPow", [i32([2, 1, -1, -1, -3]), i64([-1, -5, -5, -4, 3])], i32([0, 1, -1, 1, -27])),
    Case("BitCast", [A], A.view(np.int32), to=2),
    Case("IntegerMatMul", [MATRICES, integers(4, 5, below=99)], np.matmul),
    *(
        Case("IntegerMatMul", [integers(11, 3, below=99, dtype=t), integers(3, width, below=99, dtype=t)], np.matmul)
        for t in (np.int32, np.int64)
        for width in (19, 70)
    ),
    Case("IntegerMatMul", [i64(MATRICES) << 40, integers(2, 4, 5, below=99, dtype=np.int64)], np.matmul),
    Case("Det", [floats(2, 3, 5, 5)], np.linalg.det),
    Case("Det", [np.array([[[0.0, 1], [2, 0]], [[0, 1], [0, 2]]])], np.array([-2.0, 0])),
    Refusal("DoubleFunction", [X], "no function 'sinc'", function="sinc"),
    Refusal("Remainder", [A, B[:1]], r"must have shape \[40\]"),
    Refusal("IntegerPow", [i32([0]), i32([-1])], "0 has no power of -1"),
    Refusal("BitCast", [A], "cannot be read as int64", to=10),
    Refusal("IntegerMatMul", [MATRICES, MATRICES], r"must have shape \[2, 4, 4\]"),
    Refusal("Det", [X], "must be square"),
]

test_case = run_all(CASES)
