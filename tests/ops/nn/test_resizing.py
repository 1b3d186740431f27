import numpy as np
from harness import Case, Refusal, f32, floats, run_all
from windows import in_both_orders

X = floats(2, 3, 5, 11)


def nearest(x, axis, scale):
    return x.take([int(at / scale) for at in range(int(x.shape[axis] * scale))], axis)


def bilinear(x, axis, scale):
    size, count = x.shape[axis], int(x.shape[axis] * scale)
    places = np.arange(count) * (size - 1) / max(count - 1, 1)
    return np.apply_along_axis(lambda line: np.interp(places, np.arange(size), line), axis, x)


def resize_cases(kind, along, x, down, across):
    y = along(along(x, 2, down), 3, across)
    terms = along(along(abs(x), 2, down), 3, across)
    yield Case(kind, [x], y, terms=terms, height_scale=down, width_scale=across)
    x, y, terms = (np.moveaxis(each, 1, -1) for each in (x, y, terms))
    yield Case(kind, [x, f32([down, across])], y, terms=terms, order="NHWC", width_scale=9.0)


def video_cases(frames, down, across):
    x, scales = floats(2, 3, 4, 3, 5), {"temporal_scale": frames, "height_scale": down, "width_scale": across}
    yield from in_both_orders(
        Case, "ResizeNearest3D", [x], lambda x: nearest(nearest(nearest(x, 2, frames), 3, down), 4, across), **scales
    )


CASES = [
    *video_cases(2.0, 2.0, 2.0),
    *video_cases(1.0, 2.0, 1.5),
    *video_cases(0.75, 1.0, 0.5),
    Case("ResizeNearest3D", [X[None]], X[None, :, :0], temporal_scale=0.25),
    *(
        case
        for kind, along in (("ResizeNearest", nearest), ("UpsampleBilinear", bilinear))
        for x, down, across in [(X, 2.0, 2.0), (X, 1.75, 0.625), (X, 0.25, 3.0), (floats(1, 2, 1, 1), 3.0, 2.0)]
        for case in resize_cases(kind, along, x, down, across)
    ),
    *resize_cases("ResizeNearest", nearest, floats(1, 3, 101, 150), 3.0, 2.0),
    Case("ResizeNearest", [X], X[:, :, :0], height_scale=0.1),
    # In float32, 10 * 0.7 is 7; the exact product of those two floats is just below.
    Case("ResizeNearest", [X[..., :10]], X[..., [0, 1, 2, 4, 5, 7, 8]], width_scale=0.7),
    Case("UpsampleNearest", [X], X.repeat(2, 2).repeat(2, 3)),
    Case("UpsampleNearest", [X[0]], X[0].repeat(3, 1).repeat(3, 2), scale=3),
    Refusal("ResizeNearest", [X], "scale must be positive", width_scale=-1.0),
    Refusal("ResizeNearest", [X, f32([np.nan, 1])], "scale must be positive"),
    Refusal("UpsampleBilinear", [X, f32([1e30, 1])], "too large"),
    Refusal("UpsampleBilinear", [X, f32([2])], r"must have shape \[2\]"),
    Refusal("UpsampleNearest", [X], "scale must be positive", scale=0),
]

test_case = run_all(CASES)
