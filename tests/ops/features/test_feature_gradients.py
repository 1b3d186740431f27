import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, run_all

FLAGS = np.array([True, False]), np.array([True, True])
TWICE = [i32([3, 1]), i64([1, 0, 1, 1])]

CASES = [
    Case("BatchSparseToDense", [*TWICE, f32([1, 2, 4, 8])], f32([[2, 4], [0, 8]]), dense_last_dim=2),
    Case("BatchSparseToDense", [*TWICE, f32([1, 2, 4, 8])], f32([[2, 5], [0, 8]]), dense_last_dim=2, accumulate=1),
    Case("BatchDenseToSparse", [*TWICE, f32([[1, 2], [3, 4]])], f32([2, 1, 2, 4])),
    Case("BatchDenseToSparse", [*TWICE, f32([[1, 2], [3, 4]])], f32([0, 1, 2, 4]), last_only=1),
    Case("SparseToDenseMaskGradient", [i64([7, 5, 7, -1]), f32([1, 2])], f32([0, 0, 1, 0]), mask=[7, 9]),
    Case("MergeSingleScalarFeatureTensorsGradient", [*FLAGS, f32([1, 2, 3])], (f32([1, 0]), f32([2, 3]))),
    Case("MergeSingleScalarFeatureTensorsGradient", [FLAGS[0][:, None], f32([5])], f32([[5], [0]])),
    *(
        Case(
            f"MergeSingle{kind}FeatureTensorsGradient",
            [i32([2, 9]), FLAGS[0], i32([1, 1]), FLAGS[1], f32([1, 2, 3, 4])],
            (f32([1, 2]), f32([3, 4])),
        )
        for kind in ("List", "Map")
    ),
    Case("MergeMultiScalarFeatureTensorsGradient", [i32([1, 1]), i32([0, 1]), f32([1, 2, 3])], (f32([1, 2]), f32([3]))),
    *(
        Case(
            f"MergeMulti{kind}FeatureTensorsGradient",
            [i32([1, 1]), i32([2, 1]), i32([1, 0]), i32([1]), f32([1, 2, 3, 4])],
            (f32([1, 2, 4]), f32([3])),
        )
        for kind in ("List", "Map")
    ),
    Refusal("SparseToDenseMaskGradient", [i64([7]), floats(3)], r"must have shape \[2\]", mask=[7, 9]),
    Refusal("SparseToDenseMaskGradient", [i64([7]), floats(1, 1), i32([2])], "sum to 2, but there are 1", mask=[7]),
    Refusal("MergeSingleScalarFeatureTensorsGradient", [*FLAGS, floats(2)], "it has 2 items", outputs=2),
    Refusal("MergeSingleScalarFeatureTensorsGradient", [*FLAGS, floats(3)], "takes 2 inputs for 1 outputs"),
    Refusal("MergeMultiListFeatureTensorsGradient", [i32([3]), i32([1, 1]), floats(2)], "sum to 3, but there are 2"),
]

test_case = run_all(CASES)
