"""ONNX's node tests, in tests/onnx_models, cover the cubic filter, antialiasing and cropping."""

import numpy as np
from harness import Case, Refusal, f32, floats, i64, run_all

X = floats(2, 3, 4, 5)
FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def linear(x, positions):
    """`positions` gives, by axis, where the outputs lie."""
    for axis, at in positions.items():
        x = np.apply_along_axis(lambda line, at=at: np.interp(at, np.arange(len(line)), line), axis, x)
    return x


def centres(size, count):
    return (np.arange(count) + 0.5) * size / count - 0.5


CASES = [
    Case("Interpolate", [X, f32([1, 1, 2, 3])], X.repeat(2, 2).repeat(3, 3), **FLOOR),
    Case("Interpolate", [X, f32([1, 1, 2, 3])], X.repeat(2, 1).repeat(3, 2), order="NHWC", **FLOOR),
    Case("Interpolate", [X, i64([3])], X[..., [0, 1, 3]], axes=[-1], **FLOOR),
    Case("Interpolate", [X, i64([2, 3, 7, 3])], linear(X, {2: centres(4, 7), 3: centres(5, 3)}), mode="linear"),
    Case("Interpolate", [X, i64([5, 8])], linear(X, {1: centres(3, 5), 3: centres(5, 8)}), mode="linear", axes=[1, 3]),
    *(
        Case("Interpolate", [x, i64([7])], linear(x, {0: centres(4, 7)}), mode="linear", axes=[0], antialias=True)
        for x in (floats(4, 2, width) for width in (1, 3, 16, 37))
    ),
    Case(
        "Interpolate",
        [X[0, 0, 0], i64([9])],
        linear(X[0, 0, 0], {0: np.linspace(0, 4, 9)}),
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
    Case(  # the axes that keep their size are not shifted
        "Interpolate",
        [X, f32([1, 1, 1, 2])],
        linear(X, {3: (np.arange(10) + 0.5) / 2}),
        mode="linear",
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    ),
    Case(
        "Interpolate",
        [X, f32([2]), f32([0, 2.25])],
        np.concatenate([X, np.full_like(X, 7)], 3),
        axes=[3],
        mode="cubic",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    ),
    Case("Interpolate", [X, i64([0, 3, 4, 5])], X[:0]),
    Refusal("Interpolate", [X, f32([2, 2])], r"must have shape \[4\]"),
    Refusal("Interpolate", [X, f32([-1])], "must be positive", axes=[2]),
    Refusal("Interpolate", [X, i64([2**40])], "too large", axes=[2]),
    Refusal("Interpolate", [X[:0], i64([2])], "empty axis cannot grow", axes=[0]),
    Refusal("Interpolate", [X, i64([2, 2])], "repeat", axes=[3, -1]),
    Refusal("Interpolate", [X, i64([2])], "mode must be one of", mode="area"),
]

test_case = run_all(CASES)
