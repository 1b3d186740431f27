import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, prepared, run, run_all, strings

from caffe_lite.proto.arguments import make_operator

DATA = f32([1, 2, 3, 4, 5, 6])


def tile(data, lengths):
    return np.repeat(data, lengths, axis=0)


def top_k(data, lengths, k):
    values, places = np.zeros((len(lengths), k), np.float32), np.full((len(lengths), k), -1, np.int32)
    for row, segment in enumerate(np.split(data, lengths.cumsum()[:-1])):
        order = np.argsort(-segment, kind="stable")[:k]
        values[row, : len(order)], places[row, : len(order)] = segment[order], order
    return values, places


TIED_LENGTHS = integers(30, below=40)
TIED = f32(integers(int(TIED_LENGTHS.sum()), below=19) - 9)

CASES = [
    Case("LengthsTile", [floats(3, 2, 5), i32([2, 0, 3])], tile),
    Case("LengthsTile", [strings([b"b", b"a"]), i64([1, 2])], tile),
    Refusal("LengthsTile", [floats(2), i32([1, -1])], "'in1': length -1, at position 1"),
    Case("LengthsGather", [DATA.reshape(3, 2), i32([1, 0, 2]), i64([2, 1, 0])], f32([[3, 4], [5, 6], [1, 2]])),
    Refusal("LengthsGather", [DATA, i32([6]), i32([1])], "index 1 is out of range for 1 segments"),
    Case("GatherRanges", [DATA, i32([[[0, 1], [2, 2]], [[99, 0], [5, 1]]])], (f32([1, 3, 4, 6]), i32([3, 1]))),
    Case("GatherRanges", [DATA, np.zeros((2, 0, 2), np.int64)], (f32([]), i32([0, 0]))),
    Refusal("GatherRanges", [DATA, i32([[[5, 2]]])], "from 5, of length 2, is not within", outputs=2),
    Refusal("GatherRanges", [DATA, i64([[[-1, 1]]])], "from -1", outputs=2),
    Case(
        "GatherRangesToDense",
        [DATA, i32([[[0, 2], [5, 1]], [[0, 0], [1, 2]]])],
        (f32([[1, 2], [0, 0]]), f32([[6], [0]])),
        lengths=[2, 1],
    ),
    Case("GatherRangesToDense", [DATA, i64([[[1, 4]]]), i64([0, 7, 7, -3, 2, 0])], f32([[4, 5, 2, 3]]), lengths=[4]),
    Refusal("GatherRangesToDense", [DATA, i32([[[5, 2]]])], "not within", lengths=[2]),
    Refusal("GatherRangesToDense", [DATA, i32([[[0, 0]]])], "1 empty ranges", lengths=[2], max_empty_ratio=0.0),
    *(Case("LengthsTopK", [TIED, TIED_LENGTHS], top_k(TIED, TIED_LENGTHS, k), k=k) for k in (1, 2, 13)),
    Case("LengthsTopK", [f32([-np.inf, -0.0, 0, np.nan]), i32([4])], (f32([[np.nan, 0, 0]]), i32([[3, 1, 2]])), k=3),
    Refusal("LengthsTopK", [DATA, i32([7])], "sum to 7", outputs=2, k=1),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("row_bytes", [1, 3, 4, 8, 24, 256, 9000])
def test_tiling_rows_of_any_size(row_bytes):
    data, lengths = integers(12, row_bytes, below=256, dtype=np.uint8), i32([*range(11), 100])
    assert_same(run("LengthsTile", [data, lengths])[0], tile(data, lengths))


def test_mismatched_ranges_add_up_over_runs():
    arguments = {"lengths": [2], "min_observation": 10, "max_mismatched_ratio": 0.25}
    _, net = prepared(make_operator("GatherRangesToDense", ["d", "r"], ["y"], arguments), [DATA, i32([[[0, 1]]])])
    net.run(2)
    with pytest.raises(RuntimeError, match="3 ranges of the wrong length"):
        net.run()
