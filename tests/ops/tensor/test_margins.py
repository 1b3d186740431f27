import numpy as np
import pytest
from harness import Case, Refusal, f32, floats, i32, i64, integers, run_all

X = floats(3, 4, 5)
BIG = 2**63 - 1


def padded(pads, mode, x=X, **arguments):
    margins = np.reshape(pads, (2, -1)).T
    want = np.pad(x, margins, mode)
    if mode == "wrap":  # before 1.25, NumPy gets a margin that is longer than its axis wrong
        want = x[np.ix_(*(np.arange(-before, size + after) % size for size, (before, after) in zip(x.shape, margins)))]
    return Case("PadTensor", [x, i64(pads)], want, mode=mode, **arguments)


CASES = [
    Case("StridedSlice", [X, i64([1, -3]), i64([BIG, -1])], X[1:, -3:-1]),
    Case("StridedSlice", [X, i32([-1, 0]), i32([-99, 9]), i32([-1, 0]), i32([-2, 2])], X[::2, :, ::-2]),
    Case("StridedSlice", [X, i64([3]), i64([1]), i64([1])], X[:, :0]),
    Case("StridedSlice", [X, i64([1]), i64([BIG]), i64([0]), i64([BIG])], X[1:2]),
    Case("StridedSlice", [X, i64([-9]), i64([-BIG]), i64([0]), i64([-1])], X[:1]),
    Case("StridedSlice", [floats(0, 2), i64([-1]), i64([-BIG]), i64([0]), i64([-1])], floats(0, 2)),
    Refusal("StridedSlice", [X, i64([0]), i64([1, 2])], "differ in length"),
    Refusal("StridedSlice", [X, i64([0]), i64([1]), i64([0]), i64([0])], "step cannot be 0"),
    Refusal("StridedSlice", [X, i64([0, 0]), i64([1, 1]), i64([2, -1])], "repeat"),
    *(padded([1, 0, 7, 2, 0, 3], mode) for mode in ("constant", "edge", "reflect", "wrap")),
    padded([0, 0, 0, 0, 0, 0], "wrap"),
    padded([2, 1, 0, 3], "reflect", integers(1, 3, below=99, dtype=np.uint8)),
    Case("PadTensor", [X, i64([-1, 2]), f32(7)], np.dstack([X[..., 1:], np.full((3, 4, 2), 7, "f")]), axes=[-1]),
    Case("PadTensor", [X, i64([2, -2])], X[:, [0, 1, 0, 1]], axes=[1], mode="wrap"),
    Case("PadTensor", [i32([1, 2, 3]), i64([-4, 2]), i32(9)], i32([9])),
    Refusal("PadTensor", [X, i64([1, 1])], r"must have shape \[6\]"),
    Refusal("PadTensor", [X, i64([-2, -2])], "crops more", axes=[0]),
    Refusal("PadTensor", [X[:0], i64([1, 0])], "no items to make a border", axes=[0], mode="edge"),
    Refusal("PadTensor", [X, i64([1, 0]), i32(1)], "must be float32", axes=[0]),
    Refusal("PadTensor", [X, i64([1, 0])], "mode must be", mode="mirror"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_borders_of_every_length_on_every_axis(mode):
    rng = np.random.default_rng(0)
    for _ in range(10):
        padded(rng.integers(0, 5, 6).tolist(), mode).check_forward()
