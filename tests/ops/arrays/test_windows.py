"""tests/onnx_models/test_operators.py compares many more settings with ONNX Runtime."""

import numpy as np
from harness import Case, Refusal, f32, floats, i64, run_all

ROW, X = f32([[[1, 5, 2, 5, 3]]]), floats(2, 3, 5, 6)


def corners(x):
    return np.stack([x[..., :-2, :-1], x[..., :-2, 1:], x[..., 2:, :-1], x[..., 2:, 1:]])


CASES = [
    Case("DilatedMaxPool", [X], lambda x: corners(x).max(0), kernels=[2, 2], dilations=[2, 1]),
    Case("DilatedMaxPool", [ROW], (f32([[[5, 2, 5, 3, 5]]]), i64([[[1, 2, 1, 4, 3]]])), kernel=2, dilation=2, pad=1),
    Case("DilatedMaxPool", [f32([[[1, np.nan, 2]]])], (f32([[[np.nan]]]), i64([[[1]]])), kernel=3),
    Case("DilatedAveragePool", [X], lambda x: corners(x).mean(0), kernels=[2, 2], dilations=[2, 1]),
    Case(
        "DilatedAveragePool",
        [ROW],
        f32([[[1.5, 3.25, 10 / 3]]]),
        kernel=4,
        stride=2,
        pads=[2, 0],
        legacy_pad=6,
        count_include_pad=1,
    ),
    Case(
        "DeformedPatches",
        [ROW, f32([[[-0.5, 0.25, 0, np.inf], [0, -2, 1e30, 0.5]]]), np.full((1, 2, 4), 2, np.float32)],
        f32([[[1, 8.5, 4, 0], [10, 2, 0, 3]]]),
        kernel=2,
    ),
    Case(
        "BicubicGridSample",
        [X, np.tile(f32([[[[-1, -1], [1, 0], [9, 9]]]]), (2, 1, 1, 1))],
        lambda x, _: x[:, :, None, [0, 2, 4], [0, 5, 5]],
        padding_mode="border",
        align_corners=1,
    ),
    Refusal("DilatedMaxPool", [X], "must be NCHW", kernel=2, order="NHWC"),
    Refusal("DilatedAveragePool", [ROW], "doesn't fit", kernel=3, dilation=3),
    Refusal("DeformedPatches", [ROW, ROW], r"must have shape \[1, 2, 4\]", kernel=2),
    Refusal("BicubicGridSample", [X, floats(2, 1, 1, 3)], r"must have shape \[2, 1, 1, 2\]"),
]

test_case = run_all(CASES)
