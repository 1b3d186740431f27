import numpy as np
from harness import Case, Refusal, f32, floats, i32, integers, run_all

X, LABELS, WEIGHTS = floats(6, 13, low=-5, high=5), integers(6, below=13), floats(6, low=0)
SOFT = f32(np.random.default_rng(0).dirichlet(np.ones(13), 6))
IMAGE, PIXEL_LABELS = floats(2, 3, 4, 5, low=-5, high=5), integers(2, 4, 5, below=4) - 1


def reference(x, labels, weights=1.0, scale=1.0):
    """Classes are on axis 1."""
    logs = x - np.logaddexp.reduce(x, 1, keepdims=True)
    if labels.dtype.kind == "i":
        labels = np.moveaxis(labels[..., None] == np.arange(x.shape[1]), -1, 1)
    weights = weights * labels.sum(1)
    return np.exp(logs), scale * (weights * -(labels * logs).sum(1)).sum() / weights.sum()


CASES = [
    Case("SoftmaxWithLoss", [X, LABELS], reference),
    Case("SoftmaxWithLoss", [X, LABELS], reference, order="nchw"),
    Case("SoftmaxWithLoss", [X, LABELS, WEIGHTS], lambda *inputs: reference(*inputs, 2), scale=2.0),
    Case("SoftmaxWithLoss", [X, SOFT, WEIGHTS], reference, label_prob=1),
    Case(
        "SoftmaxWithLoss", [X, LABELS, WEIGHTS], lambda x, t, w: reference(x, t, w, w.mean()), average_by_batch_size=1
    ),
    Case(
        "SoftmaxWithLoss",
        [X.reshape(2, 3, 13), LABELS.reshape(2, 3)],
        (reference(X, LABELS)[0].reshape(2, 3, 13), reference(X, LABELS)[1], f32([])),
        axis=2,
    ),
    Case("SoftmaxWithLoss", [f32([[1e4, 1e4 - 500, -np.inf]]), i32([1])], (f32([[1, 0, 0]]), f32(500))),
    Case("SoftmaxWithLoss", [f32([[0, -np.inf]]), f32([[1, 0]])], (f32([[1, 0]]), f32(0)), label_prob=1),
    Case("SoftmaxWithLoss", [X, LABELS, WEIGHTS * 0], (reference(X, LABELS)[0], f32(0))),
    Case("SoftmaxWithLoss", [X[:0], LABELS[:0]], (X[:0], f32(0))),
    Case("SpatialSoftmaxWithLoss", [IMAGE, PIXEL_LABELS], reference),
    Case(
        "SpatialSoftmaxWithLoss",
        [IMAGE, PIXEL_LABELS, floats(2, 4, 5, low=0)],
        lambda *inputs: reference(*inputs, 0.5),
        scale=0.5,
    ),
    Refusal("SoftmaxWithLoss", [X, LABELS * 0 - 1], "'in1': label -1 is out of range for 13", outputs=2),
    Refusal("SoftmaxWithLoss", [X, LABELS[:5]], "must have 6 items", outputs=2),
    Refusal("SoftmaxWithLoss", [X, LABELS, WEIGHTS[:5]], "must have 6 items", outputs=2),
    Refusal("SoftmaxWithLoss", [X, SOFT * 2], "do not sum to 1", outputs=2, label_prob=1),
    Refusal("SoftmaxWithLoss", [X, -SOFT], "is negative", outputs=2, label_prob=1),
    Refusal("SoftmaxWithLoss", [X, SOFT.T], "must have the shape", outputs=2, label_prob=1),
    Refusal("SoftmaxWithLoss", [X, LABELS], "must not be negative", outputs=2, scale=-1.0),
    Refusal("SpatialSoftmaxWithLoss", [IMAGE, PIXEL_LABELS + 1], "label 3 is out of range", outputs=2),
    Refusal("SpatialSoftmaxWithLoss", [IMAGE, PIXEL_LABELS], "must be NCHW", outputs=2, order="NHWC"),
]

test_case = run_all(CASES)
