import itertools
from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_alike, assert_same, f32, floats, run, run_all
from nets import Model

import caffe_lite

PADDINGS = ("zeros", "border", "reflection")
SETTINGS = [
    {"mode": mode, "padding_mode": padding, "align_corners": align}
    for mode, padding, align in itertools.product(("bilinear", "nearest"), PADDINGS, (False, True))
]


def weights_along(given, size, mode, padding_mode, align_corners):
    """A weight for every pixel of the axis."""
    if padding_mode == "reflection":
        given = np.abs((given - 1) % 4 - 2) - 1
    place = (given + 1) / 2 * (size - 1) if align_corners else ((given + 1) * size - 1) / 2
    if padding_mode != "zeros":
        place = np.clip(place, 0, size - 1)
    place = np.rint(place) if mode == "nearest" else place
    return np.maximum(1 - np.abs(place[..., None] - np.arange(size)), 0)


def reference(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False, order="NCHW"):
    x = np.moveaxis(x, -1, 1) if order == "NHWC" else x
    points = grid.reshape(len(grid), -1, grid.shape[-1])
    weights = [
        weights_along(points[..., axis], size, mode, padding_mode, align_corners)
        for axis, size in enumerate(x.shape[:1:-1])
    ]
    y = np.einsum("ncyx,npx,npy->ncp" if x.ndim == 4 else "nczyx,npx,npy,npz->ncp", x, *weights)
    y = y.reshape(*x.shape[:2], *grid.shape[1:-1])
    return np.moveaxis(y, 1, -1) if order == "NHWC" else y


def case(shape, points, reach=3.5, **arguments):
    grid = floats(shape[0], *points, len(points), low=-reach, high=reach) * floats(shape[0], *points, 1)
    return Case("GridSample", [floats(*shape), grid], partial(reference, **arguments), **arguments)


IMAGE, GRID = floats(2, 3, 4, 5), floats(2, 3, 3, 2)
CASES = [
    *(case((2, 3, 4, 5), (3, 7), **settings) for settings in SETTINGS),
    *(case((2, 3, 4, 5, 2), (3, 2, 3), order="NHWC", **settings) for settings in SETTINGS[::5]),
    *(case((1, 2, 1, 1), (2, 2), padding_mode=padding, align_corners=True) for padding in PADDINGS),
    case((2, 1, 6, 5), (13, 11), 1.5),
    case((1, 35, 6, 5), (13, 11), 1.5),
    case((1, 6, 5, 19), (13, 11), 1.5, order="NHWC"),
    case((1, 6, 5, 9), (3, 4), 1.5, order="NHWC", mode="nearest"),
    case((1, 3, 9, 11), (1, 3), 1.5),
    case((2, 9, 9, 11), (2, 5), 1.5),
    case((1, 9, 3, 4, 5), (3, 4, 2), 1.5),
    case((1, 2, 5, 6, 7), (1, 1, 3), 1.5, padding_mode="reflection"),
    Case("GridSample", [IMAGE, GRID[:, :0]], np.zeros((2, 3, 0, 3))),
    Case("GridSample", [IMAGE[:, :0], GRID], np.zeros((2, 0, 3, 3))),
    Refusal("GridSample", [IMAGE, GRID], "mode must be bilinear or nearest", mode="bicubic"),
    Refusal("GridSample", [IMAGE, GRID], "padding_mode must be", padding_mode="wrap"),
    Refusal("GridSample", [IMAGE[0], GRID], "4 or 5 dimensions"),
    Refusal("GridSample", [IMAGE, GRID[:1]], r"must have shape \[2, 3, 3, 2\]"),
    Refusal("GridSample", [IMAGE, floats(2, 3, 3, 3)], "must have shape"),
    Refusal("GridSample", [IMAGE[:, :, :0], GRID], "no pixels"),
    Refusal("GridSample", [np.zeros((2, 0, 1, 2**21 + 1), np.float32), GRID], "too large"),
    Refusal("GridSampleGradient", [IMAGE, GRID, IMAGE], r"must have shape \[2, 3, 3, 3\]", outputs=2),
]

# Each coordinate, with what it gives in the row 1, 2, 3, 4 under each padding.
EXTREMES = {
    np.nan: (np.nan, np.nan, np.nan),
    np.inf: (0, 4, np.nan),
    -np.inf: (0, 1, np.nan),
    3e38: (0, 4, 1),
    -3e38: (0, 1, 1),
    2.0**23 + 1: (0, 4, 4),
    -(2.0**33): (0, 1, 1),
}
for channels, mode, (at, padding) in itertools.product((1, 3), ("bilinear", "nearest"), enumerate(PADDINGS)):
    row, along = np.tile(f32([1, 2, 3, 4]), (1, channels, 1, 1)), f32([[[[each, 0] for each in EXTREMES]]])
    found = np.tile(f32([each[at] for each in EXTREMES.values()]), (1, channels, 1, 1))
    CASES.append(Case("GridSample", [row, along], found, mode=mode, padding_mode=padding, unchecked="not finite"))

test_case = run_all(CASES)


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "-".join(map(str, settings.values())))
@pytest.mark.parametrize(("shape", "points"), [((2, 19, 9, 14), (15, 17)), ((2, 3, 4, 8, 5), (3, 5, 7))])
def test_values_and_gradients_match_pytorch(settings, shape, points):
    torch = pytest.importorskip("torch")
    x, dy = floats(*shape), floats(*shape[:2], *points)
    grid = floats(2, *points, len(points), low=-5, high=5) * floats(2, *points, 1)
    tensors = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (x, grid)]
    y = torch.nn.functional.grid_sample(*tensors, **settings)
    y.backward(torch.tensor(dy))
    assert_alike(run("GridSample", [x, grid], **settings)[0], y.detach().numpy())
    for got, tensor in zip(run("GridSampleGradient", [x, grid, dy], 2, **settings), tensors):
        assert_alike(got, tensor.grad.numpy())


def test_nearest_takes_ties_to_even():
    grid = f32([[[[x, 0] for x in (-1, -0.5, 0, 0.5, 1)]]])
    assert run("GridSample", [f32([[[[1, 2, 3, 4]]]]), grid], mode="nearest")[0].ravel().tolist() == [1, 1, 3, 3, 0]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_pixel_without_weight_does_not_spread_its_nan(channels):
    x = np.tile(f32([np.nan, 2, np.inf, 4]), (1, channels, 1, 1))
    (y,) = run("GridSample", [x, f32([[[[-3, 0], [-0.25, 0], [0.25, 0], [0.75, 0]]]])])
    assert y[0, :, 0].tolist() == [[0, 2, np.inf, 4]] * channels


@pytest.mark.parametrize("padding", PADDINGS)
def test_a_wild_point_leaves_the_other_images_gradients_alone(padding):
    dy, wild = floats(2, 3, 3, 3), GRID.copy()
    wild[0].flat[: len(EXTREMES)] = list(EXTREMES)
    tame, found = (run("GridSampleGradient", [IMAGE, grid, dy], 2, padding_mode=padding) for grid in (GRID, wild))
    for got, want in zip(found, tame):
        assert_same(got[1], want[1], 0)
    assert np.isnan(found[1][0, 0, 0]).all()


def test_it_keeps_a_predictor_channels_last():
    m = Model()
    y = m.GridSample(m.conv(m.input(1, 8, 6, 6), 8, 12), m.input(1, 5, 7, 2, name="grid"))
    assert m.steps(m.conv(y, 12, 8))[-4:] == ["Convolution", "GridSample", "Convolution", "Transpose"]


@pytest.mark.parametrize(
    ("kind", "shapes", "outputs"),
    [
        ("GridSample", [(3, 35, 20, 21), (3, 30, 31, 2)], 1),
        ("GridSampleGradient", [(3, 35, 20, 21), (3, 30, 31, 2), (3, 35, 30, 31)], 2),
        ("GridSampleGradient", [(3, 5, 50, 51), (3, 60, 61, 2), (3, 5, 60, 61)], 2),
        ("BilateralSliceGradient", [(3, 3, 50, 61), (3, 9, 4, 5, 6), (3, 50, 61), (3, 3, 50, 61)], 3),
    ],
)
def test_results_do_not_depend_on_the_threads(kind, shapes, outputs):
    arrays, before, results = [floats(*shape) for shape in shapes], caffe_lite.get_num_threads(), []
    try:
        for count in (1, 3):
            caffe_lite.set_num_threads(count)
            results.append(run(kind, arrays, outputs))
    finally:
        caffe_lite.set_num_threads(before)
    for got, want in zip(*results):
        assert_same(got, want, 0)
