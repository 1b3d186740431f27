"""What the forward cases' backward passes don't reach."""

import numpy as np
from harness import Case, Refusal, Scenario, assert_same, floats, i32, integers, run_all

X = floats(3, 4)
MANY = integers(3000, below=700) - 350


def sums_by_index(data, indices, values):
    total = np.zeros(data.shape)
    np.add.at(total, indices, values)
    return total


def replaced(data, indices, row):
    data[indices] = row
    return data


CASES = [
    Case("BatchGatherGradient", [floats(350, 40), MANY, floats(3000, 40)], sums_by_index, axis=0),
    Case("CopyRowsToTensor", [X, i32([2, 0, 2]), floats(4)], replaced),
    Case("CopyRowsToTensorGradient", [X], X),
    Case("Cast", [X], lambda x: x, to=13, from_type=1),
    Case("Cast", [X.astype(np.float64)], lambda x: x),
    Scenario("ZeroGradient", [X], lambda workspace: assert_same(workspace.fetch("in0"), X), outputs=()),
    Refusal("BatchGatherGradient", [X, i32([4]), floats(3, 1)], "index 4 is out of range"),
    Refusal("BatchGatherGradient", [X, i32([1]), floats(3, 2)], r"must have shape \[3, 1\]"),
    Refusal("BooleanMaskGradient", [np.array([True, True, False]), floats(1, 4)], "1 rows, but the mask keeps 2"),
    Refusal("CastGradient", [X, X.T], "must have shape"),
]

test_case = run_all(CASES)
