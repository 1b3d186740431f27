import numpy as np
from harness import Case, Refusal, floats, i32, i64, run_all, strings


def tile(data, lengths):
    return np.repeat(data, lengths, axis=0)


CASES = [
    Case("LengthsTile", [floats(3, 2, 5), i32([2, 0, 3])], tile),
    Case("LengthsTile", [strings([b"b", b"a"]), i64([1, 2])], tile),
    Refusal("LengthsTile", [floats(2), i32([1, -1])], "'in1': length -1, at position 1"),
]

test_case = run_all(CASES)
