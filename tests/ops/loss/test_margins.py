import numpy as np
from harness import Case, Refusal, floats, integers, run_all

X1, X2, SIGNS = floats(20), floats(20, seed=1), integers(20, below=2) * 2 - 1

CASES = [
    Case("MarginRankingCriterion", [X1, X2, SIGNS], lambda a, b, y: np.maximum(0, 1 - y * (a - b))),
    Case("MarginRankingCriterion", [X1, X2, SIGNS], lambda a, b, y: np.maximum(0, 0.25 - y * (a - b)), margin=0.25),
    Case("CosineEmbeddingCriterion", [X1, SIGNS], lambda s, y: np.where(y == 1, 1 - s, np.maximum(0, s))),
    Case("CosineEmbeddingCriterion", [X1, SIGNS * 0 - 1], lambda s, y: np.maximum(0, s - 0.5), margin=0.5),
    Refusal("MarginRankingCriterion", [X1, X2[:5], SIGNS], "as many items"),
    Refusal("CosineEmbeddingCriterion", [X1, X2], "must be int32 or int64"),
]

test_case = run_all(CASES)
