import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, run, run_all, strings

DATA = f32([1, 2, 3])
ROWS = f32([[1, 2], [3, 4], [5, 6]])
MINUS = -np.inf

CASES = [
    Case("PackSegments", [i32([1, 0, 2]), ROWS], f32([[[1, 2], [0, 0]], [[0, 0], [0, 0]], [[3, 4], [5, 6]]])),
    Case(
        "PackSegments",
        [i64([1, 2]), DATA],
        (f32([[1, MINUS, MINUS], [2, 3, MINUS]]), np.array([[1, 0, 0], [1, 1, 0]], bool)),
        max_length=3,
        pad_minf=1,
        return_presence_mask=1,
    ),
    Case("PackSegments", [i32([2, 1]), DATA], f32([[1], [3]]), max_length=1),
    Case("PackSegments", [i32([1, 2]), i32([1, 2, 3])], i32([[1, 0], [2, 3]]), pad_minf=1),
    Case("PackSegments", [i32([1, 2]), strings([b"a", b"c", b"b"])], strings([[b"a", b""], [b"c", b"b"]])),
    Case("PackSegments", [i32([0]), f32([])], (f32([[0, 0]]), np.zeros((1, 2), bool)), max_length=2),
    Refusal("PackSegments", [i32([2, 5]), ROWS], "sum to 7, but there are 3"),
    Refusal("PackSegments", [i32([3]), ROWS], "needs a second output", return_presence_mask=1),
    Refusal("PackSegments", [i32([3]), ROWS], "max_length must be from -1", max_length=-2),
    Case("UnpackSegments", [i32([1, 2, 0]), ROWS], f32([1, 3, 4])),
    Case("UnpackSegments", [i64([1, 5, 0]), ROWS], f32([1, 3, 4]), max_length=2),
    Refusal("UnpackSegments", [i32([1, 5, 0]), ROWS], "length 5 is above the packed width, 2"),
    Refusal("UnpackSegments", [i32([1, 1, 0]), ROWS], "is not the width", max_length=1),
    Case("LengthsPad", [ROWS, i32([1, 2])], f32([[1, 2], [-1, -1], [3, 4], [5, 6]]), target_length=2),
    Case("LengthsPad", [i64([1, 9]), i32([0, 2])], i64([2, 2, 1, 9]), target_length=2, padding_value=2.7),
    Refusal("LengthsPad", [DATA, i32([1, 2])], "length 2 is above target_length", target_length=1),
    Refusal("LengthsPad", [i32([1]), i32([1])], "does not fit", target_length=2, padding_value=1e30),
    Case(
        "PadEmptySamples",
        [i32([0, 3, 0]), strings([b"a", b"b", b"c"]), ROWS],
        (i32([1, 3, 1]), strings([b"", b"a", b"b", b"c", b""]), np.pad(ROWS, [(1, 1), (0, 0)])),
    ),
    Case("PadEmptySamples", [i32([0, 3])], i32([1, 3])),
    Refusal("PadEmptySamples", [i32([3]), DATA, floats(2)], "as many rows", outputs=3),
    Case("AddPadding", [DATA], (f32([0, 1, 2, 3, 0]), i32([5]))),
    Case("AddPadding", [DATA, i32([1, 2]), f32(9)], (f32([9, 1, 9, 9, 2, 3, 9]), i32([3, 4]))),
    Case(
        "AddPadding",
        [floats(2, 3), i32([2]), floats(3), floats(3, seed=1)],
        lambda data, _, start, end: np.vstack([*[start] * 5, data, end, end]),
        padding_width=5,
        end_padding_width=2,
    ),
    Refusal("AddPadding", [ROWS, i32([1, 1])], "sum to 2, but there are 3"),
    Refusal("AddPadding", [ROWS, i32([3]), DATA], "as large as a row"),
    Case("RemovePadding", [ROWS], (f32([[3, 4]]), i32([1]))),
    Case("RemovePadding", [DATA, i32([1, 2])], (f32([2]), i32([0, 1])), padding_width=0, end_padding_width=1),
    Refusal("RemovePadding", [DATA, i32([1, 2])], "1 rows cannot hold 2"),
    Case("GatherPadding", [ROWS, i32([3])], f32([6, 8])),
    Case("GatherPadding", [i64([1, 2, 4, 8, 16]), i32([2, 3])], (i64(5), i64(27)), end_padding_width=2),
    Case("GatherPadding", [ROWS, i32([3])], (i64(0), i64(0)), padding_width=0),
    Refusal("GatherPadding", [ROWS, i32([0, 3])], "0 rows cannot hold 1"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("max_length", [-1, 0, 7, 40])
def test_unpacking_undoes_packing_up_to_max_length(max_length):
    lengths = integers(400, below=20)
    data = floats(int(lengths.sum()), 33)
    kept = None if max_length < 0 else max_length
    segments = [segment[:kept] for segment in np.split(data, lengths.cumsum()[:-1])]
    packed, mask = run("PackSegments", [lengths, data], 2, max_length=max_length, return_presence_mask=1)
    assert packed.shape == (400, lengths.max() if max_length < 0 else max_length, 33)
    assert_same(mask, np.arange(packed.shape[1]) < lengths[:, None])
    assert_same(packed[mask], np.concatenate(segments), 0)
    assert not packed[~mask].any()
    assert_same(run("UnpackSegments", [lengths, packed], max_length=max_length)[0], packed[mask], 0)
