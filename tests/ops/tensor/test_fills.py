import numpy as np
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, run, run_all, strings

CASES = [
    Case("ConstantFill", [], np.zeros((), np.float32)),
    Case("ConstantFill", [], np.full((2, 3), 1.5, np.float32), shape=[2, 3], value=1.5),
    Case("ConstantFill", [], i64([2**60]), shape=[1], value=2**60),
    Case("ConstantFill", [], np.ones(2, bool), shape=[2], value=True, dtype=5),
    Case("ConstantFill", [], strings([b"a\0", b"a\0"]), shape=[2], value=b"a\0", dtype=4),
    Case("ConstantFill", [floats(2, 1)], np.full((2, 1, 3), -4, np.int8), extra_shape=[3], value=-4, dtype=7),
    Case("ConstantFill", [i64([2, 0])], floats(2, 0, 3), input_as_shape=1, extra_shape=[3]),
    Case("ConstantFill", [strings([b"a"])], f32([0])),
    Case("ConstantFill", [floats(3), i32([7])], i32([7, 7, 7]), dtype=2),
    Case("ConstantFill", [floats(2), strings([b"z"])], strings([b"z", b"z"]), dtype=4),
    Case("DiagonalFill", [], 2.5 * np.eye(5, 2, dtype=np.float32), shape=[5, 2], value=2.5),
    Case("DiagonalFill", [floats(2, 4)], np.eye(2, 4, dtype=np.int64), value=1),
    Case("DiagonalFill", [], i32([[[3, 0], [0, 0]], [[0, 0], [0, 3]]]), shape=[2, 2, 2], value=3, dtype=2),
    Case("RangeFill", [], f32([[0, 1, 2], [3, 4, 5]]), shape=[2, 3]),
    Case("Range", [f32(2.5)], f32([0, 1, 2])),
    Case("Range", [i64([2**60]), i64([2**60 + 2])], i64([2**60, 2**60 + 1])),
    Case("Range", [i32(5), i32(0), i32(-2)], i32([5, 3, 1])),
    Case("Range", [i32(-(2**31)), i32(2**31 - 1), i32(2**31 - 1)], i32([-(2**31), -1, 2**31 - 2])),
    Case("Range", [1.0, 0.0, -0.3], np.arange(1, 0, -0.3)),
    Case("Range", [i32(5), i32(0)], i32([])),
    Case("Float16ConstantFill", [], np.full(3, 0.25, np.float16), shape=[3], value=0.25),
    Case("GivenTensorFill", [], f32([[1.5], [-2]]), shape=[2, 1], values=[1.5, -2.0]),
    Case("GivenTensorFill", [floats(2)], i32([3, 4]), values=[3, 4], dtype=2),
    Case("GivenTensorFill", [], floats(0, 2), shape=[0, 2], values=[]),
    Case("GivenTensorDoubleFill", [], np.array([0.5, 3]), shape=[2], values=[0.5, 3.0]),
    Case("GivenTensorInt16Fill", [], np.array([-300], np.int16), shape=[1], values=[-300]),
    Case("GivenTensorIntFill", [], i32(7), shape=[], values=[7]),
    Case("GivenTensorInt64Fill", [], i64([2**62 + 1]), shape=[1], values=[2**62 + 1]),
    Case("GivenTensorBoolFill", [], np.array([True, False]), shape=[2], values=[True, False]),
    Case("GivenTensorStringFill", [], strings([[b"\xff\0", b""]]), shape=[1, 2], values=[b"\xff\0", b""]),
    Case("GivenTensorByteStringToUInt8Fill", [], np.array([[255], [0]], np.uint8), shape=[2, 1], values=[b"\xff\0"]),
    Refusal("ConstantFill", [], "negative size", shape=[-2, -3]),
    Refusal("ConstantFill", [], "too many elements", shape=[2**32, 2**32]),
    Refusal("ConstantFill", [], "too many elements", shape=[2**32, 2**32], dtype=4),
    Refusal("ConstantFill", [floats(2)], "not both", shape=[2]),
    Refusal("ConstantFill", [], "need an input", extra_shape=[2]),
    Refusal("ConstantFill", [], "not uint8", value=256, dtype=6),
    Refusal("ConstantFill", [], "not int32", value=1.5, dtype=2),
    Refusal("ConstantFill", [], "not the TensorProto.DataType code", dtype=11),
    Refusal("ConstantFill", [floats(2), floats(2)], "must have one item"),
    Refusal("DiagonalFill", [], "neither a matrix nor a cube", shape=[2, 2, 3]),
    Refusal("Range", [i32(0), i32(4), i32(0)], "step cannot be 0"),
    Refusal("Range", [f32(np.inf)], "not finite"),
    Refusal("Range", [f32(1e30)], "too many elements"),
    Refusal("Range", [i32(0), i64(4)], "must be int32"),
    Refusal("GivenTensorFill", [], "needs 2 values, but there are 3", shape=[2], values=[1.0, 2.0, 3.0]),
    Refusal("GivenTensorFill", [], "not float32", shape=[1], values=["a"]),
    Refusal("GivenTensorIntFill", [], "not int32", shape=[1], values=[2**31]),
]

test_case = run_all(CASES)


def test_a_million_given_values():
    values = floats(1000, 1000)
    assert_same(run("GivenTensorFill", [], shape=values.shape, values=values)[0], values, 0)
