import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, run, run_all, strings

from caffe_lite.ops.schema.dtypes import BYTES, CODES

WILD = f32([1.5, np.nan, -2.7, 3e9, 300, -np.inf])

CASES = [
    Case("Cast", [i32([1, -2])], f32([1, -2])),
    Case("Cast", [f32([1.9])], i64([1]), to="Int64"),
    Case("Cast", [WILD], i32([1, -(2**31), -2, -(2**31), 300, -(2**31)]), to=2),
    Case("Cast", [WILD], i64([1, -(2**63), -2, 3 * 10**9, 300, -(2**63)]), to=10),
    Case("Cast", [WILD], np.array([1, 0, 254, 0, 44, 0], np.uint8), to=6),
    Case("Cast", [f32([0, -0.0, 0.1, np.nan])], np.array([False, False, True, True]), to=5),
    Case("Cast", [i64([2**32, 2**32 + 5])], i32([0, 5]), to=2),
    Case("Cast", [f32([[1.5, np.nan]])], strings([[b"1.500000", b"nan"]]), to=4),
    Case("Cast", [np.array([True, False])], strings([b"1", b"0"]), to="string"),
    Case("Cast", [strings([b"a"])], strings([b"a"]), to=4),
    Refusal("Cast", [strings([b"1"])], "cannot be converted to numbers", to=2),
    Refusal("Cast", [WILD], "3 is not the TensorProto.DataType code", to=3),
    Refusal("Cast", [WILD], "or one of", to="real"),
]

test_case = run_all(CASES)

NUMERIC = [dtype for dtype in CODES if dtype != BYTES]


@pytest.mark.parametrize("source", NUMERIC, ids=str)
def test_every_pair_of_dtypes(source):
    for target in NUMERIC:
        signed = source.kind in "fi" and target.kind != "u"
        x = np.append(floats(1100, low=-120 if signed else 0, high=120), [0]).astype(source)
        assert_same(run("Cast", [x], to=CODES[target])[0], x.astype(target), 0)
