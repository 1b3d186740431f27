from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_alike, f32, floats, run, run_all


def tent(places, size):
    """For places from 0 to 1, a weight for each cell."""
    return np.maximum(1 - np.abs(np.clip(places * size, 0.5, size - 0.5)[..., None] - np.arange(size) - 0.5), 0)


def reference(x, grid, guide, has_offset=False):
    down, across = (tent((np.arange(n) + 0.5) / n, size) for n, size in zip(x.shape[2:], grid.shape[3:]))
    maps = np.einsum("nkdrc,hr,wc,nhwd->nkhw", grid, down, across, tent(guide, grid.shape[2]), optimize=True)
    if has_offset:
        x = np.concatenate([x, np.ones_like(guide)[:, None]], 1)
    return (maps.reshape(len(x), -1, *x.shape[1:]) * x[:, None]).sum(2)


def inputs(shape, outputs, cells, has_offset):
    batch, channels, *sizes = shape
    grid = floats(batch, outputs * (channels + has_offset), *cells)
    return [floats(*shape), grid, floats(batch, *sizes, low=-0.2, high=1.2)]


def case(*sizes, has_offset):
    expected = partial(reference, has_offset=has_offset)
    return Case("BilateralSlice", inputs(*sizes, has_offset), expected, has_offset=has_offset)


X, GRID, GUIDE = inputs((2, 3, 5, 6), 2, (4, 2, 3), False)
CASES = [
    *(case((2, 3, 9, 11), 3, (4, 3, 2), has_offset=offset) for offset in (False, True)),
    case((1, 2, 3, 141), 1, (8, 2, 5), has_offset=True),
    case((1, 1, 2, 3), 17, (3, 7, 5), has_offset=False),
    case((1, 2, 4, 3), 2, (1, 1, 1), has_offset=True),
    case((1, 0, 6, 3), 2, (2, 2, 2), has_offset=True),
    Case("BilateralSlice", [X[:, :, :0], GRID, GUIDE[:, :0]], np.zeros((2, 2, 0, 6))),
    Case(
        "BilateralSlice",
        [
            np.ones((1, 1, 1, 5), np.float32),
            f32([2, 5]).reshape(1, 1, 2, 1, 1),
            f32([[[np.nan, np.inf, -np.inf, 3e38, -3e38]]]),
        ],
        f32([[[[np.nan, 5, 2, 5, 2]]]]),
        unchecked="not finite",
    ),
    Refusal("BilateralSlice", [X, GRID, GUIDE], "4 coefficients for each output", has_offset=True),
    Refusal("BilateralSlice", [X, GRID[:1], GUIDE], "a grid for each image"),
    Refusal("BilateralSlice", [X, GRID, GUIDE[:, 1:]], r"must have shape \[2, 5, 6\]"),
    Refusal("BilateralSlice", [X, GRID[:, :, :0], GUIDE], "no pixels"),
    Refusal("BilateralSlice", [X[:, :0], GRID, GUIDE], "no channels"),
    Refusal("BilateralSliceGradient", [X, GRID, GUIDE, X], r"must have shape \[2, 2, 5, 6\]", outputs=3),
]
test_case = run_all(CASES)


@pytest.mark.parametrize("has_offset", [False, True])
def test_values_and_gradients_match_pytorchs_trilinear_sampling(has_offset):
    torch = pytest.importorskip("torch")
    arrays, dy = inputs((2, 3, 37, 150), 3, (8, 5, 6), has_offset), floats(2, 3, 37, 150, seed=1)
    x, grid, guide = tensors = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    rows, columns = ((torch.arange(n, dtype=torch.float64) + 0.5) / n for n in guide.shape[1:])
    points = torch.stack(torch.broadcast_tensors(columns, rows[:, None], guide), -1)[:, None] * 2 - 1
    maps = torch.nn.functional.grid_sample(grid, points, padding_mode="border", align_corners=False)
    maps = maps.reshape(2, 3, -1, 37, 150)
    y = (maps[:, :, :3] * x[:, None]).sum(2) + maps[:, :, 3:].sum(2)
    y.backward(torch.tensor(dy))
    assert_alike(run("BilateralSlice", arrays, has_offset=has_offset)[0], y.detach().numpy())
    for got, tensor in zip(run("BilateralSliceGradient", [*arrays, dy], 3, has_offset=has_offset), tensors):
        assert_alike(got, tensor.grad.numpy())
