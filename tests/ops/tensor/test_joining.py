import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, i32, i64, integers, run, run_all, strings

A, B = floats(2, 3, 4), floats(2, 1, 4)
AB = np.concatenate([A, B], 1)
IMAGE = floats(2, 2, 2, 2)

CASES = [
    Case("Concat", [A, B], (AB, i32([3, 1]))),
    Case("Concat", [A, floats(2, 0, 4), B], (AB, i32([3, 0, 1])), axis=-2),
    Case("Concat", [A, -A], (np.stack([A, -A], -1), i32([1, 1])), axis=-1, add_axis=1),
    Case("Concat", [floats(), -floats()], np.stack([floats(), -floats()]), axis=0, add_axis=1),
    Case("Concat", [strings([b"b"]), strings([b"a", b""])], (strings([b"b", b"a", b""]), i32([1, 2])), axis=0),
    Case("DepthConcat", [IMAGE, -IMAGE], (np.concatenate([IMAGE, -IMAGE], 3), i32([2, 2])), order="NHWC"),
    Case("Split", [AB], (A, B), split=[3, 1]),
    Case("Split", [AB, i32([3, 0, 1])], (A, floats(2, 0, 4), B), axis=-2),
    Case("Split", [A], (A[..., :2], A[..., 2:]), axis=2),
    Case("Split", [A], (A[0], A[1]), axis=0, add_axis=1),
    Case("Split", [strings([b"b", b"a"]), i64([1, 1])], (strings([b"b"]), strings([b"a"])), axis=0),
    Case("DepthSplit", [IMAGE], (IMAGE[..., :1], IMAGE[..., 1:]), order="NHWC"),
    Refusal("Concat", [np.empty((0, 2**31), np.float32)], "too large for split_info", outputs=2),
    Refusal("Concat", [A, B], "'in1' .* cannot be joined", axis=0),
    Refusal("Concat", [A, A.astype(np.float64)], "cannot be joined"),
    Refusal("Concat", [A, B], "cannot be joined", axis=1, add_axis=1),
    Refusal("Concat", [A], "axis -5 is out of range", axis=-5, add_axis=1),
    Refusal("Concat", [A], "not both", axis=1, order="NCHW"),
    Refusal("Split", [A], "cannot be split into 2 pieces", outputs=2),
    Refusal("Split", [A, i32([4, -1])], "cannot be split", outputs=2),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("seed", range(20))
def test_split_undoes_concat_across_pieces_of_work(seed):
    rng = np.random.default_rng(seed)
    rows, longest = [(1, 40000), (3, 9000), (700, 40), (20000, 3)][seed % 4]
    dtype = [np.uint8, np.int16, np.int32, np.int64, np.float32][seed % 5]
    pieces = [integers(rows, rng.integers(longest), below=120, dtype=dtype, seed=at) for at in range(4)]
    joined, sizes = run("Concat", pieces, 2, axis=1)
    assert_same(joined, np.concatenate(pieces, 1), 0)
    for got, want in zip(run("Split", [joined, sizes], 4, axis=1), pieces):
        assert_same(got, want, 0)
