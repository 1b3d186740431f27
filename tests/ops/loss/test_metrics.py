import numpy as np
from harness import Case, Refusal, f32, floats, i32, integers, run_all

TIED_SCORES, LABELS = f32(integers(50, 6, below=4)), integers(50, below=5)


def hits(scores, labels, top):
    return (np.argsort(-scores, 1, kind="stable")[:, :top] == labels[:, None]).any(1)


def by_class(scores, labels):
    amounts = np.bincount(labels, minlength=6)
    return np.bincount(labels, hits(scores, labels, 1), 6) / np.maximum(amounts, 1), i32(amounts)


CASES = [
    Case("AveragedLoss", [floats(3, 7)], np.mean),
    Case("AveragedLoss", [floats(0)], f32(0)),
    Case("Perplexity", [floats(5000, low=0.01)], lambda x: np.prod(x ** (-1 / x.size))),
    Case("Perplexity", [floats(0)], f32(1)),
    *(Case("Accuracy", [TIED_SCORES, LABELS], hits(TIED_SCORES, LABELS, top).mean(), top_k=top) for top in (1, 3, 9)),
    Case("Accuracy", [floats(50, 200), LABELS * 49], lambda scores, labels: hits(scores, labels, 90).mean(), top_k=90),
    Case("Accuracy", [f32([[np.nan, np.nan], [0, 1]]), i32([0, 1])], f32(0.5)),
    Case("Accuracy", [floats(0, 2), i32([])], f32(np.nan)),
    Case("MultiClassAccuracy", [TIED_SCORES, LABELS], by_class),
    Case("MultiClassAccuracy", [TIED_SCORES, LABELS[:, None]], by_class(TIED_SCORES, LABELS)),
    Refusal("Accuracy", [floats(1, 2), i32([2])], "'in1': label 2 is out of range for 2 classes"),
    Refusal("Accuracy", [floats(2, 2), i32([1])], "one item for each row"),
    Refusal("MultiClassAccuracy", [floats(1, 2), i32([-1])], "label -1 is out of range", outputs=2),
]

test_case = run_all(CASES)
