import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, i32, run, run_all

import caffe_lite

X, ROI, DY = floats(1, 2, 3, 3), f32([[0, 0, 0, 2, 2]]), floats(1, 2, 1, 1)
PLACES = i32([8, -1]).reshape(DY.shape)
POOLED = np.zeros(X.shape)
POOLED[0, 0, 2, 2] = DY.flat[0]

CASES = [
    *(Case(kind, [X, ROI, PLACES, DY], POOLED) for kind in ("RoIPoolGradient", "RoIPoolFGradient")),
    Case("RoIAlignGradient", [X, floats(0, 5), DY[:0]], np.zeros(X.shape)),
    Case("BatchPermutationGradient", [i32([2, 2, 0]), f32([1, 2, 4])], f32([4, 0, 3])),
    Refusal("RoIPoolGradient", [X, ROI, PLACES + 1, DY], "index 9 is out of range for 9 pixels"),
    Refusal("RoIPoolGradient", [X, ROI + 1, PLACES, DY], "RoI 0 names an image"),
    Refusal("RoIAlignGradient", [X, ROI, DY], r"must have shape \[1, 2, 2, 1\]", pooled_h=2),
    Refusal("RoIAlignRotatedGradient", [X, f32([[0, 1, 1, np.nan, 1, 0]]), DY], "NaN, infinite or huge"),
    Refusal("PSRoIPoolGradient", [X, ROI + 1, PLACES, DY], "RoI 0 names an image", output_dim=2),
    Refusal("IntegralImageGradient", [X, X], r"must have shape \[1, 2, 4, 4\]"),
    Refusal("BatchPermutationGradient", [i32([0, 2]), floats(2)], "index 2 is out of range"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_threads_share_out_the_channels_of_an_alignment(order, flags):
    """RoIAlign is linear in X, so <Y, dY> = <X, dX>."""
    x = floats(2, 70, 9, 9) if order == "NCHW" else floats(2, 9, 9, 70)
    rois = np.tile(f32([[1, 0.5, 1, 7, 6.5], [0, -2, 3, 5, 12]]), (8, 1))
    arguments = {"order": order, "pooled_h": 5, "pooled_w": 4}
    (y,) = run("RoIAlign", [x, rois], **arguments)
    found = []
    for threads in (1, 3):
        caffe_lite.set_num_threads(threads)
        found += run("RoIAlignGradient", [x, rois, y], **arguments)
    np.testing.assert_array_equal(*found)
    assert np.vdot(x.astype(float), found[0]) == pytest.approx(np.vdot(y.astype(float), y), rel=1e-5)


def test_maps_of_several_blocks_give_the_same_in_both_orders():
    x, rois = floats(2, 5, 19, 31), f32([[1, 2, 3, 29, 17], [0, 0, 0, 30, 18], [1, 20, 10, 30, 18]])
    dy, arguments = floats(3, 5, 7, 7), {"pooled_h": 7, "pooled_w": 7}
    for kind, more in (("RoIAlign", []), ("RoIAlignGradient", [dy])):
        moved = [np.moveaxis(array, 1, -1) for array in (x, *more)]
        (expected,) = run(kind, [moved[0], rois, *moved[1:]], order="NHWC", **arguments)
        np.testing.assert_array_equal(run(kind, [x, rois, *more], **arguments)[0], np.moveaxis(expected, -1, 1))
