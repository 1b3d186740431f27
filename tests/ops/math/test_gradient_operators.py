"""What the forward cases' backward passes don't reach: other forms of the inputs, edge values and refusals."""

import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, run_all

X, DY = floats(2, 3), floats(3, seed=1)
B = floats(3, low=1, high=2)

CASES = [
    Case("DivGradient", [B, X / B, X], lambda b, c, dc: (dc / b, -(dc * c / b).sum(0))),
    Case("AddGradient", [i32([[1, 2], [3, 4]]), i32([0, 0]), i32([[0], [0]])], (i32([4, 6]), i32([[3], [7]]))),
    Case("MulGradient", [DY, B[None], X[:1]], lambda dc, a, b: (dc * b, dc * a)),
    Case("CubeGradient", [i64([2, -1]), i64([3, 2**20])], i64([54, -3 * 2**40])),
    Case("CubeGradient", [DY.astype(float), B.astype(float)], lambda dy, x: 3 * dy * x**2, tolerance=1e-15),
    Case("ReduceBackMeanGradient", [i32([7, -7]), i32([[0] * 3] * 2), i32([2, 3])], i32([[3, 3, 0], [-2, -2, -2]])),
    Case(
        "ReduceFrontMeanGradient", [np.ones(2), np.ones((3, 2)), i32([3, 0])], np.tile([1 / 3, 0], (3, 1)), tolerance=0
    ),
    Case("ReduceBackMaxGradient", [i64([5]), i64([[2, 1, 2]]), i64([2]), i32([2])], i64([[5, 0, 0]])),
    Case("PowGradient", [f32([1, 1]), f32([0, 0]), f32([0, 2]), f32([1, 0])], (f32([0, 0]), f32([-np.inf, 0]))),
    Case("ClipGradient", [f32([0, 0.5, 1]), f32([np.inf, 2, 3])], f32([0, 2, 0]), min=0.0, max=1.0),
    Case("MaxGradient", [f32([1, 2]), f32([5, 7]), f32([1, 2]), f32([1, 0])], (f32([5, 7]), f32([5, 0]))),
    Case("ReduceL2Gradient", [f32([3]), f32([0, 0]), f32([0])], f32([0, 0])),
    Case("ReduceMaxGradient", [i64([5]), i64([2, 1, 2]), i64([2])], i64([5, 0, 5])),
    Case("ReduceFrontMeanGradient", [DY, i64([2, 3])], np.tile(DY / 2, (2, 1))),
    Refusal("AddGradient", [X, DY, DY], r"must have shape \[3\]", outputs=2),
    Refusal("MulGradient", [X, X, floats(2)], "cannot be broadcast", outputs=2),
    Refusal("SinGradient", [X, DY], "as many items"),
    Refusal("MaxGradient", [X, X, X], "one output for each X", outputs=2),
    Refusal("WeightedSumGradient", [X, X, f32([1])], "2 outputs here", grad_on_w=1),
    Refusal("ReduceSumGradient", [DY, X, DY], "to be a reduction of", axes=[1]),
    Refusal("MomentsGradient", [DY, DY, X, X], "to be a reduction of", axes=[0]),
    Refusal("ReduceFrontSumGradient", [DY, X, i32([1, 3, 0])], "length 3 is not between 0 and 2"),
    Refusal("ReduceFrontSumGradient", [DY, i64([-2, 3])], "negative size"),
]

test_case = run_all(CASES)
