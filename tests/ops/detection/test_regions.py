import itertools
import math
from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, run, run_all

ROIS = f32([[0, 1.2, 0.7, 7.9, 6.1], [1, -4.3, -3.1, 4.2, 13.4], [1, 3.1, 2.2, 3.4, 2.3], [0, 20.1, 20.2, 30.3, 30.4]])
TURNED = f32([[0, 4.2, 3.7, 5.9, 4.1, 30], [1, 0.3, 6.1, 9.2, 3.4, -100], [1, 3.1, 2.2, 0.4, 0.3, 0]])
HUGE = f32([[0, -40.3, -30.1, 50.2, 60.4]])
HUGE_TURNED = f32([[0, 9.1, -8.2, 70.3, 80.7, 25]])


def bilinear(image, y, x):
    """The samples of an image [C, H, W] at two arrays of coordinates, as [C, samples]."""

    def hats(positions, size):
        weights = np.maximum(1 - np.abs(np.clip(positions, 0, size - 1).reshape(-1, 1) - np.arange(size)), 0)
        return weights * ((positions >= -1) & (positions <= size)).reshape(-1, 1)

    return np.einsum("chw,sh,sw->cs", image, hats(y, image.shape[1]), hats(x, image.shape[2]), optimize=True)


def align(x, rois, fields, pooled_h=1, pooled_w=1, spatial_scale=1, sampling_ratio=0, aligned=False, order="NCHW"):
    x, found = x if order == "NCHW" else x.transpose(0, 3, 1, 2), []
    for roi in rois:
        box = roi[-fields:][:4] * spatial_scale
        sides = np.maximum(box[2:] if fields == 5 else box[2:] - box[:2], 0 if aligned else 1)
        centre = box[:2] + (fields == 4) * sides / 2 - 0.5 * aligned
        bins = (pooled_w, pooled_h)
        counts = [n * (sampling_ratio or math.ceil(side / n)) for side, n in zip(sides, bins)]
        u, v = (((np.arange(count) + 0.5) / count - 0.5) * side for count, side in zip(counts, sides))
        points = complex(*centre) + (u + 1j * v[:, None]) * np.exp(-1j * np.radians(roi[-1] * (fields == 5)))
        samples = bilinear(x[int(roi[0]) if len(roi) > fields else 0], points.imag, points.real)
        found.append(samples.reshape(-1, pooled_h, counts[1] // pooled_h, pooled_w, counts[0] // pooled_w).mean((2, 4)))
    return np.array(found) if order == "NCHW" else np.transpose(found, (0, 2, 3, 1))


def align_cases(kind, fields, rois, huge):
    def case(shape, rois, **arguments):
        return Case(kind, [floats(*shape), rois], partial(align, fields=fields, **arguments), **arguments)

    return [
        case((2, 5, 8, 9), rois, pooled_h=2, pooled_w=3),
        case((2, 8, 9, 155), rois, pooled_h=3, pooled_w=2, order="NHWC", aligned=True),
        case((2, 19, 4, 5), rois, pooled_h=7, pooled_w=7, spatial_scale=0.5, sampling_ratio=2),
        case((2, 3, 30, 31), rois, pooled_w=2, sampling_ratio=7),  # too few bins to move the channels for
        case((1, 1, 1, 9), rois[:, 1:], pooled_h=2, pooled_w=2),
        case((1, 2, 5, 6), huge, pooled_h=2, pooled_w=3),
        Case(kind, [floats(1, 2, 3, 3), f32([])], np.zeros((0, 2, 1, 1))),
        Case(kind, [floats(1, 2, 3, 3), 0 * rois[:1]], np.zeros((1, 2, 1, 1)), aligned=True),
        Refusal(kind, [floats(1, 2, 3, 3), rois], "'in1': RoI 1 names an image that is not in the batch of 1"),
        Refusal(kind, [floats(1, 2, 3, 3), np.inf * rois[:1, 1:]], "NaN, infinite or huge"),
        Refusal(kind, [floats(1, 2, 3, 3), -rois[:1]], "negative size", aligned=True),
        Refusal(kind, [floats(1, 2, 3, 3), rois[:, :3]], f"must have {fields} columns"),
        Refusal(kind, [floats(2, 2, 0, 3), rois], "no pixels"),
        Refusal(kind, [floats(2, 2, 3, 3), rois], "pooled_h 0 is not positive", pooled_h=0),
    ]


def nearest(values):
    return np.trunc(values + np.copysign(0.5, values))


def bins_of(start, length, count, size):
    edges = start + np.arange(count + 1) * length / count
    return [slice(*np.clip([math.floor(a), math.ceil(b)], 0, size)) for a, b in itertools.pairwise(edges)]


def pool_largest(x, rois, pooled_h=1, pooled_w=1, spatial_scale=1):
    y = np.zeros((len(rois), x.shape[1], pooled_h, pooled_w))
    argmaxes, places = np.full(y.shape, -1, np.int32), np.arange(x[0, 0].size).reshape(x.shape[2:])
    for r, c, i, j in np.ndindex(y.shape):
        left, top, right, bottom = nearest(rois[r, 1:] * spatial_scale)
        rows = bins_of(top, max(bottom - top + 1, 1), pooled_h, x.shape[2])[i]
        columns = bins_of(left, max(right - left + 1, 1), pooled_w, x.shape[3])[j]
        if (window := x[int(rois[r, 0]), c, rows, columns]).size:
            y[r, c, i, j], argmaxes[r, c, i, j] = window.max(), places[rows, columns].flat[window.argmax()]
    return y, argmaxes


def pool_by_position(x, rois, group_size, output_dim, spatial_scale=1):
    y = np.zeros((len(rois), output_dim, group_size, group_size))
    channels = np.broadcast_to(np.arange(x.shape[1], dtype=np.int32).reshape(y.shape[1:]), y.shape)
    for r, c, i, j in np.ndindex(y.shape):
        left, top, right, bottom = (nearest(rois[r, 1:]) + np.array([0, 0, 1, 1])) * spatial_scale
        rows = bins_of(top, max(bottom - top, 0.1), group_size, x.shape[2])[i]
        columns = bins_of(left, max(right - left, 0.1), group_size, x.shape[3])[j]
        window = x[int(rois[r, 0]), channels[r, c, i, j], rows, columns]
        y[r, c, i, j] = window.mean() if window.size else 0
    return y, channels


def pool_case(kind, x, reference, **arguments):
    return Case(kind, [x, ROIS], partial(reference, **arguments), **arguments)


TIED = floats(2, 3, 8, 9).round(1)

CASES = [
    *align_cases("RoIAlign", 4, ROIS, HUGE),
    *align_cases("RoIAlignRotated", 5, TURNED, HUGE_TURNED),
    pool_case("RoIPool", TIED, pool_largest, pooled_h=2, pooled_w=4),
    pool_case("RoIPool", np.where(TIED > 0.8, np.nan, TIED), pool_largest, pooled_h=4, pooled_w=2),
    pool_case("RoIPoolF", np.where(TIED < 0.8, -np.inf, TIED), pool_largest, pooled_w=2, spatial_scale=0.5),
    Case("RoIPool", [TIED, ROIS], lambda *inputs: pool_largest(*inputs)[0], is_test=True),
    Refusal("RoIPool", [TIED[:1], ROIS], "RoI 1 names an image"),
    Refusal("RoIPool", [TIED, ROIS], "order must be NCHW", order="NHWC"),
    pool_case("PSRoIPool", floats(2, 12, 8, 9), pool_by_position, group_size=2, output_dim=3),
    pool_case("PSRoIPool", floats(2, 16, 5, 4), pool_by_position, group_size=4, output_dim=1, spatial_scale=0.5),
    Refusal("PSRoIPool", [TIED, ROIS], "channels, which is 4", group_size=2),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("kind", "roi"), [("RoIAlign", [-5e5, -5e5, 5e5, 5e5]), ("RoIAlignRotated", [0, 0, 1e6, 1e6, 0])]
)
def test_a_vast_roi_samples_only_the_map(kind, roi):
    """Of its 10¹² samples, 4 by 4 are within a pixel of the map."""
    assert_same(run(kind, [np.ones((1, 1, 3, 3), np.float32), f32([roi])])[0].ravel(), f32([16e-12]))
