import numpy as np
from harness import Case, Refusal, floats, i32, run_all

KIND, EMBEDDINGS = "ConcatBatchMatMulBatchGatherOp", [floats(4, 7, seed=seed) for seed in range(3)]


def interactions(pairs, *embeddings):
    return np.stack([(embeddings[pair // 3] * embeddings[pair % 3]).sum(1) for pair in pairs], 1)


CASES = [
    Case(KIND, [i32([3, 6, 7, 8, 3]), *EMBEDDINGS], interactions),
    Refusal(KIND, [i32([9]), *EMBEDDINGS], "index 9 is out of range"),
    Refusal(KIND, [i32([0]), floats(4, 7), floats(4, 6)], r"must have shape \[4, 7\]"),
]

test_case = run_all(CASES)
