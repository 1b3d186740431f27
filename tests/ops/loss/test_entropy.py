import numpy as np
from harness import Case, Refusal, f32, floats, i32, integers, run_all

P, TARGETS = floats(4, 11, low=0), floats(4, 11, low=0, seed=1)
LOGITS = floats(4, 11, low=-8, high=8)
CAP = -np.log(1e-20)


def softplus(x):
    return np.logaddexp(0, x)


def logistic(x, t):
    return t * softplus(-x) + (1 - t) * softplus(x)


CASES = [
    Case("LabelCrossEntropy", [P, integers(4, below=11)], lambda x, labels: -np.log(x[range(4), labels])),
    Case("LabelCrossEntropy", [f32([[0], [-1], [1e-30], [np.nan]]), i32([[0]] * 4)], np.array([CAP] * 3 + [np.nan])),
    Case("LabelCrossEntropy", [f32([0.5, 0.25]), i32([1])], np.log([4])),
    Case("CrossEntropy", [P, TARGETS], lambda x, t: -(t * np.log(x)).sum(1)),
    Case(
        "CrossEntropy",
        [f32([0, 0.5, 0]), f32([[0.5, 0.5, 0]])],
        np.array([CAP + np.log(2)]) / 2,
        unchecked="at the floor",
    ),
    Case("SigmoidCrossEntropyWithLogits", [LOGITS, TARGETS], lambda x, t: logistic(x, t).mean(-1)),
    Case("SigmoidCrossEntropyWithLogits", [f32([1e4, -1e4]), f32([0, 0])], f32(5e3)),
    Case("SigmoidCrossEntropyWithLogits", [f32(30), f32(1)], np.exp(-30), unchecked="sigmoid(30) rounds to 1"),
    Case("SigmoidCrossEntropyWithLogits", [floats(2, 0), floats(2, 0)], f32([0, 0])),
    Case(
        "SigmoidCrossEntropyWithLogits",
        [LOGITS, TARGETS],
        lambda x, t: ((2 * t - 1) * softplus(-x)).mean(-1),
        log_D_trick=1,
    ),
    Case(
        "SigmoidCrossEntropyWithLogits",
        [LOGITS, TARGETS],
        lambda x, t: ((1 - t) * softplus(x) - t * x).mean(-1),
        unjoined_lr_loss=1,
    ),
    Case("WeightedSigmoidCrossEntropyWithLogits", [LOGITS, TARGETS, P], lambda x, t, w: (w * logistic(x, t)).mean(-1)),
    Case("MakeTwoClass", [P], lambda x: np.stack([1 - x, x], -1)),
    Refusal("LabelCrossEntropy", [P, i32([0, 1, 11, 2])], "'in1': label 11 is out of range for 11 classes"),
    Refusal("LabelCrossEntropy", [P, i32([0])], "one item for each row"),
    Refusal("CrossEntropy", [P, TARGETS + 1], "'in1': item 0 is not a probability"),
    Refusal("CrossEntropy", [P, TARGETS.T], "rows and columns"),
    Refusal("SigmoidCrossEntropyWithLogits", [LOGITS, P[0]], "must have shape"),
    Refusal("SigmoidCrossEntropyWithLogits", [LOGITS, P], "not both", log_D_trick=1, unjoined_lr_loss=1),
]

test_case = run_all(CASES)
