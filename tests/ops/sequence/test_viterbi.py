from itertools import product

import numpy as np
from harness import Case, Refusal, f32, floats, i32, i64, run_all


def best_of_all_paths(scores, transitions):
    def total(path):
        return scores[range(len(path)), path].sum() + transitions[path[:-1], path[1:]].sum()

    return i32(max(map(np.array, product(range(scores.shape[1]), repeat=len(scores))), key=total))


CASES = [
    *(
        Case("ViterbiPath", [floats(steps, classes), floats(classes, classes, seed=1)], best_of_all_paths)
        for steps, classes in [(5, 3), (1, 4), (2, 19), (3, 1)]
    ),
    Case("ViterbiPath", [np.zeros((3, 2), np.float32), f32([[-np.inf, 0], [0, -np.inf]])], i32([0, 1, 0])),
    Case("SwapBestPath", [f32([[1, 5, 3], [4, 2, 4]]), i64([2, 1])], f32([[1, 3, 5], [2, 4, 4]])),
    Refusal("ViterbiPath", [floats(2, 3), floats(3, 2)], "must have shape"),
    Refusal("SwapBestPath", [floats(2, 3), i32([0, 3])], "class 3 is out of range"),
]

test_case = run_all(CASES)
