import numpy as np
import pytest
from harness import Case, Refusal, floats, i32, i64, integers, run, run_all, strings

X = floats(3, 4, 5)
TEXT = strings([[b"a", b"b", b"c"]])

CASES = [
    Case("Transpose", [X], X.T),
    Case("Transpose", [integers(3, 4, 5, below=9, dtype=np.int8)], lambda x: x.transpose(1, 2, 0), axes=[1, 2, 0]),
    Case("Transpose", [TEXT], TEXT.T),
    Case("Transpose", [floats()], floats()),
    Case("Slice", [X], X[:, 1:3], starts=[0, 1, 0], ends=[-1, 3, -1]),
    Case("Slice", [X], X[2:], starts=[-2], ends=[9]),
    Case("Slice", [X, i32([1, 0, 2]), i32([2, -2, 5])], X[1:2, :3, 2:]),
    Case("Slice", [X, i64([7]), i64([5])], X[:0]),
    Case("Slice", [floats(0, 2)], floats(0, 1), starts=[3, 0], ends=[1, 1]),
    Case("Tile", [X], np.tile(X, (1, 2, 1)), tiles=2, axis=1),
    Case("Tile", [X, i32([3])], np.tile(X, (1, 1, 3)), axis=-1),
    Case("Tile", [TEXT, i64([2]), i64([0])], np.tile(TEXT, (2, 1)), tiles=5, axis=1),
    Case("Tile", [X], X[:0], tiles=0, unchecked="no copies don't tell TileGradient the shape of X"),
    Case("NumpyTile", [X, i64([2, 1, 3])], np.tile),
    Case("Expand", [floats(3, 1), i64([2, 1, 4])], lambda x, _: np.broadcast_to(x, (2, 3, 4))),
    Case("Expand", [floats(2, 3, 1), i64([-1, -1])], floats(2, 3, 1)),
    Case("Expand", [floats(1, 2), i64([0, 2])], floats(0, 2)),
    Case("Expand", [floats(0, 1), i64([1, 2])], floats(0, 2)),
    Case(
        "ExpandGradient",
        [np.ones((2, 3, *[1] * 9, 2), np.float32), floats(3, *[1] * 10)],
        np.full((3, *[1] * 10), 4, "f"),
    ),
    Refusal("SliceGradient", [X, X], r"must have shape \[1, 4, 5\]", starts=[0], ends=[1]),
    Refusal("TileGradient", [X], "is not .* copies", tiles=2),
    Refusal("NumpyTileGradient", [X, floats(2, 4, 5)], "not made of copies"),
    Refusal("ExpandGradient", [X, floats(4)], "cannot be broadcast"),
    Refusal("Transpose", [X], "each axis", axes=[0, 1, 1]),
    Refusal("Slice", [X], "no slice from 2 to 1", starts=[2], ends=[1]),
    Refusal("Slice", [X], "no slice from -9", starts=[-9], ends=[1]),
    Refusal("Slice", [floats(3)], "2 starts and 2 ends", starts=[0, 0], ends=[1, 1]),
    Refusal("Slice", [X, i32([0])], "both as arguments or both as inputs"),
    Refusal("Tile", [X], "-1 times", tiles=-1),
    Refusal("Tile", [X], "too many elements", tiles=2**62),
    Refusal("Tile", [X], "needs `tiles`"),
    Refusal("NumpyTile", [X, i64([2])], r"must have shape \[3\]"),
    Refusal("Expand", [X, i64([4])], "cannot be broadcast"),
]

test_case = run_all(CASES)


def test_the_gradient_of_tiles_along_nine_axes():
    (dx,) = run("NumpyTileGradient", [np.ones([4] * 9, np.float32), floats(*[2] * 9)])
    assert (dx.shape, set(dx.ravel())) == ((2,) * 9, {2**9})


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("shape", [(2, 3, 1030), (2, 70, 514), (2, 1027, 2), (3, 600, 4), (5, 9, 40)])
def test_transposing_long_and_narrow_matrices(shape, dtype):
    x = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    for axes in ([0, 2, 1], [1, 0, 2], [2, 1, 0]):
        np.testing.assert_array_equal(run("Transpose", [x], axes=axes)[0], x.transpose(axes))
