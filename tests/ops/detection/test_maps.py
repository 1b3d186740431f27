import numpy as np
from harness import Case, Refusal, f32, floats, run_all


def integral(x):
    return np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 0)]).cumsum(2).cumsum(3)


def hill(x, y, height):
    """An 8 by 8 quadratic with its top at (x, y), which the refinement must find exactly."""
    v, u = np.ogrid[:8, :8]
    return height - (u - x) ** 2 - 2 * (v - y) ** 2 + 0.5 * (u - x) * (v - y)


def keypoints(tops, boxes, softmax):
    tops = np.array(tops)
    sides = np.maximum(boxes[:, None, 2:4] - boxes[:, None, :2], 1)
    places = boxes[:, None, :2] + (tops[..., :2] + 0.5) * sides / 8
    chances = [[softmax / np.exp(hill(*top) - hill(*top).max()).sum() for top in row] for row in tops]
    return np.dstack([places, tops[..., 2], chances]).transpose(0, 2, 1)


TOPS = [[(2.3, 4.6, 5), (0, 0, -1), (7, 7, 0)], [(5.5, 1.25, 100), (3, 3, 2), (1.1, 5.9, 1)]]
HILLS = f32([[hill(*top) for top in row] for row in TOPS])
BOXES = f32([[10, 20, 50, 100, 7], [3, 4, 3.5, 2, 7]])

CASES = [
    Case("IntegralImage", [floats(2, 3, 5, 7)], integral),
    Case("IntegralImage", [floats(1, 2, 0, 3)], integral),
    Refusal("IntegralImage", [floats(3, 3)], "must have 4 dimensions"),
    Case("HeatmapMaxKeypoint", [HILLS, BOXES], keypoints(TOPS, BOXES, True), should_output_softmax=True),
    Case("HeatmapMaxKeypoint", [HILLS, BOXES[:, :4]], keypoints(TOPS, BOXES, False)),
    Case("HeatmapMaxKeypoint", [np.ones((1, 1, 2, 2), np.float32), BOXES[:1]], f32([[[20], [40], [1], [0]]])),
    Refusal("HeatmapMaxKeypoint", [floats(2, 1, 3, 4), BOXES], "must hold squares"),
    Refusal("HeatmapMaxKeypoint", [HILLS, BOXES[:1]], "must have 2 rows"),
]

test_case = run_all(CASES)
