import numpy as np
import pytest
from harness import Case, Refusal, assert_same, floats, i32, i64, integers, run, run_all

LENGTHS = i32([1, 3, 0, 2])

CASES = [
    Case("LengthsSplit", [i32([5, 2, 0])], i32([2, 2, 1, 1, 1, 0, 0, 0, 0]), n_split=3),
    Case("LengthsSplit", [i32([5, 2**31 - 1]), i32([2])], i32([3, 2, 2**30, 2**30 - 1]), n_split=3),
    Case("LengthsSplit", [i32([5]), i64([2])], i32([3, 2])),
    Refusal("LengthsSplit", [LENGTHS], "n_split must be given"),
    Refusal("LengthsSplit", [LENGTHS, i32([0])], "positive int32, not 0"),
    Refusal("LengthsSplit", [i32([4, -5])], "length -5, at position 1", n_split=2),
    Case("LengthsToOffsets", [LENGTHS], i32([0, 1, 4, 4])),
    Case("LengthsToOffsets", [i64([2**40, 1])], i64([0, 2**40, 2**40 + 1]), include_last_offset=1),
    Refusal("LengthsToOffsets", [i32([2**31 - 1, 1, 1])], "too large for int32"),
    Case("LengthsToRanges", [LENGTHS], i32([[0, 1], [1, 3], [4, 0], [4, 2]])),
    Case("LengthsToShape", [i32([3, 3])], i32([2, 3])),
    Refusal("LengthsToShape", [LENGTHS], "must be equal, not 1 and 3"),
    Refusal("LengthsToShape", [i32([])], "must not be empty"),
    Case("LengthsToSegmentIds", [LENGTHS], i32([0, 1, 1, 1, 3, 3])),
    Case("LengthsRangeFill", [LENGTHS], i32([0, 0, 1, 2, 0, 1])),
    Refusal("LengthsRangeFill", [i32([-1])], "length -1"),
    Case("LengthsToWeights", [LENGTHS], lambda lengths: np.repeat(lengths, lengths) ** -0.5),
    Case("LengthsToWeights", [i64([2, 1])], [0.25, 0.25, 1], power=2.0),
    Case("SegmentIdsToLengths", [i64([0, 2, 2])], i32([1, 0, 2])),
    Case("SegmentIdsToLengths", [i32([[1, 1]]), floats(4, 2)], i32([0, 2, 0, 0])),
    Refusal("SegmentIdsToLengths", [i32([1, 0])], "0 follows 1"),
    Refusal("SegmentIdsToLengths", [i32([0, 4]), floats(4)], "id 4 is out of range for 4 segments"),
    Case("SegmentIdsToRanges", [i32([0, 2, 2])], i32([[0, 1], [1, 0], [1, 2]])),
    Case("SegmentIdsToRanges", [i32([1, 1]), floats(3)], i32([[0, 0], [0, 2], [0, 0]])),
    Case("BooleanMaskLengths", [LENGTHS, np.array([0, 1, 0, 1, 1, 1], bool)], i32([0, 2, 0, 2])),
    Refusal("BooleanMaskLengths", [LENGTHS, np.ones(5, bool)], "sum to 6, but there are 5"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("parts", [1, 2, 3, 7, 8, 9, 40])
def test_lengths_split_evenly_with_the_larger_parts_first(parts):
    lengths = integers(20000, below=100)
    sizes = np.array([[len(part) for part in np.array_split(range(length), parts)] for length in range(100)], np.int32)
    assert_same(run("LengthsSplit", [lengths], n_split=parts)[0], sizes[lengths].ravel())
