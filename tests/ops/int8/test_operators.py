import numpy as np
import pytest
from harness import Refusal, Scenario, f32, floats, i32, i64, run, run_all
from identical import assert_identical
from int8_cases import OnInt8, Y, after, assert_rounded, bias, coded, real

X, OTHER, ROWS = coded(2, 6, 5, 8), coded(2, 6, 5, 8, scale=2**-6, zero=3, seed=1), coded(3, 20)
FILTER, DEPTHWISE, MATRIX = (coded(*shape, scale=2**-9, zero=131) for shape in [(4, 3, 3, 8), (8, 3, 3, 1), (4, 20)])
B4, B8 = bias(4, 2**-14), bias(8, 2**-14)
WINDOW = {"kernel": 3, "pad": 1, "order": "NHWC"}
GAINS, SHIFTS = floats(8, low=0.5), floats(8, seed=1)
W = floats(4, 6)


def holds(data, scale, zero):
    def check(workspace):
        got = workspace.fetch("out0")
        assert_identical(got.data, data)
        assert got[1:] == (scale, zero)

    return check


def packs(workspace):
    np.testing.assert_array_equal(workspace.fetch("out0").weight.numpy(), W)


def same(x):
    return x


def as_float(kind, **arguments):
    return lambda *arrays: run(kind, arrays, **arguments)[0]


class OnStates(OnInt8):
    def setting(self):
        fed, before, definition = super().setting()
        definition.output.append("out1")
        return fed, before, definition

    def check(self):
        fed, before, definition = self.setting()
        workspace = after([*before, definition], **fed)
        hidden, cell = run("LSTMUnit", list(map(real, self.values)), 2, forget_bias=1.0)
        assert_rounded(workspace.fetch("out0"), hidden, *Y.values())
        got = workspace.fetch("out1")
        assert_rounded(got, cell, got.scale, got.zero_point)
        assert got.scale == pytest.approx(np.ptp(cell) / 255)


CASES = [
    OnStates(
        "Int8LSTMUnit",
        [coded(1, 2, 5), coded(1, 2, 5, seed=1), coded(1, 2, 20), i32([3, 1]), i32([1])],
        forget_bias=1.0,
        **Y,
    ),
    *(OnInt8(kind, [floats(5, 7, low=-9, high=12)], same, **Y) for kind in ("Int8Quantize", "Quantize")),
    *(OnInt8(kind, [X], same) for kind in ("Int8Dequantize", "Dequantize", "Int8DequantizeRowWise")),
    OnInt8("Int8Dequantize", [B4._replace(zero_point=7)], same),
    Scenario("Int8GivenTensorFill", [], holds(np.uint8([[0, 255]]), 2**-4, 90), shape=[1, 2], values=b"\0\xff", **Y),
    Scenario("Int8GivenIntTensorFill", [], holds(i32([-4, 70000]), 1, 0), shape=[2], values=[-4, 70000]),
    *(OnInt8(kind, [X, FILTER, B4], **WINDOW, **Y) for kind in ("Int8Conv", "Int8ConvRelu")),
    OnInt8("Int8Conv", [X, DEPTHWISE, B8], group=8, stride=2, **WINDOW, **Y),
    OnInt8("Int8Conv", [X, FILTER], dilation=2, **WINDOW, **Y),
    OnInt8("Int8ConvTranspose", [coded(1, 3, 4, 4), FILTER, B8], stride=2, **WINDOW, **Y),
    *(OnInt8(kind, [ROWS, MATRIX, B4], **Y) for kind in ("Int8FC", "Int8FCRelu")),
    *(OnInt8(f"Int8{kind}", [X, OTHER], **Y) for kind in ("Add", "AddRelu", "Mul", "Sum")),
    OnInt8("Int8SumRelu", [X, OTHER, X], **Y),
    OnInt8("Int8BatchMatMul", [ROWS, MATRIX], trans_b=1, **Y),
    *(OnInt8(f"Int8{kind}", [ROWS], Y_scale=2**-8, Y_zero_point=0) for kind in ("Sigmoid", "Softmax", "Tanh")),
    OnInt8("Int8Relu", [X]),
    OnInt8("Int8Relu", [X], **Y),
    OnInt8("Int8LeakyRelu", [X], lambda x: np.maximum(x, 0.3 * x), alpha=0.3, **Y),
    *(OnInt8(kind, [X], **WINDOW, **Y) for kind in ("Int8AveragePool", "Int8AveragePoolRelu")),
    *(OnInt8(kind, [X], **WINDOW) for kind in ("Int8MaxPool", "Int8MaxPoolRelu")),
    OnInt8(
        "Int8RoIAlign", [X, f32([[1, 0, 1, 3, 4]])], as_float("RoIAlign", order="NHWC", pooled_h=2), pooled_h=2, **Y
    ),
    OnInt8("Int8ElementwiseLinear", [coded(3, 8), GAINS, SHIFTS], **Y),
    OnInt8("Int8GroupNorm", [X, GAINS, SHIFTS], group=2, order="NHWC", **Y),
    *(
        OnInt8(kind, [X, GAINS, SHIFTS, SHIFTS, GAINS], is_test=1, order="NHWC", **Y)
        for kind in ("Int8SpatialBN", "Int8SpatialBNRelu")
    ),
    OnInt8("Int8ChannelShuffle", [X], group=2, order="NHWC"),
    OnInt8("Int8Flatten", [X], axis=2),
    OnInt8("Int8Transpose", [X], axes=[2, 0, 3, 1]),
    OnInt8("Int8Reshape", [X], shape=[0, -1]),
    OnInt8("Int8Reshape", [X, i64([-1, 4])]),
    OnInt8("Int8Gather", [ROWS, i32([2, 0, 2])]),
    OnInt8("Int8Slice", [X], starts=[0, 1], ends=[-1, 4]),
    OnInt8("Int8Slice", [X], lambda x: x[:, :, 1:-1], dim=2, start_idx=1, end_idx=-2),
    OnInt8("Int8Concat", [X, OTHER], axis=3, **Y),
    OnInt8("Int8Concat", [X, X], lambda *both: np.concatenate(both)),
    OnInt8("Int8Concat", [X, X], lambda *both: np.concatenate(both, 1), order="NHWC", axis=1),
    OnInt8("Int8ResizeNearest", [X], lambda x: x.repeat(2, 2), width_scale=2.0),
    OnInt8("Int8ResizeNearest", [X], lambda x: x[:, ::2].repeat(3, 2), output_size=[3, 15]),
    *(Scenario(kind, [W], packs) for kind in ("Int8FCPackWeight", "Int8ConvPackWeight")),
    OnInt8("FbGemmPack", [W], lambda w: w.astype(np.float16)),
    OnInt8("FbGemmPackTranspose", [W], lambda w: w.T.astype(np.float16)),
    OnInt8("FbFCPacked", [f32([[1, 2]]), np.float16([[3, 0.5]]), f32([7])], lambda x, w, b: f32([[11]])),
    Refusal("Int8Quantize", [W], "scale must be positive", Y_scale=0.0),
    Refusal("Int8Quantize", [W], "zero point, 256, is beyond uint8", Y_zero_point=256),
    Refusal("Int8Quantize", [i32([1])], "must be float32"),
    Refusal("Int8Dequantize", [W], "'in0' is not an Int8 tensor"),
    Refusal("Int8Relu", [W], "'in0' is not an Int8 tensor"),
    Refusal("Int8GivenTensorFill", [], "needs 3 values, but there are 2", shape=[3], values=b"ab"),
    Refusal("Int8Slice", [W], "dim cannot be", dim=2**40),
]

test_case = run_all(CASES)
