"""The forward cases check these gradients' values; here are what they refuse, and the rules' choices."""

import numpy as np
from harness import Case, Refusal, f32, floats, i32, run_all

from caffe_lite.ops.schema.gradients import differentiate
from caffe_lite.proto.arguments import make_operator

X, ONE, LABELS = floats(2, 3, low=0.1), f32(1), i32([0, 2])

CASES = [
    Case("SoftmaxWithLossGradient", [X, LABELS, f32([0, 0]), X, ONE], np.zeros((2, 3))),
    Case("LabelCrossEntropyGradient", [f32([[0, 1]]), i32([0]), f32([2])], np.array([[-2e20, 0]])),
    Refusal("SoftmaxWithLossGradient", [X, i32([0, 3]), X, ONE], "label 3 is out of range for 3 classes"),
    Refusal("SoftmaxWithLossGradient", [X, LABELS, X[:1], ONE], r"must have shape \[2, 3\]"),
    Refusal("SoftmaxWithLossGradient", [X, LABELS, X, f32([])], "must have one item"),
    Refusal("SpatialSoftmaxWithLossGradient", [X, LABELS, X, ONE], "must have 4 dimensions"),
    Refusal("LabelCrossEntropyGradient", [X, i32([0, -1]), floats(2)], "label -1 is out of range"),
    Refusal("CrossEntropyGradient", [X, X, floats(3)], r"must have shape \[2\]"),
    Refusal("SigmoidCrossEntropyWithLogitsGradient", [floats(3), X, X], "one item for each row"),
    Refusal("AveragedLossGradient", [X, floats(2)], r"must have shape \[\]"),
    Refusal("MakeTwoClassGradient", [X], r"must have shape \[2, 2\]"),
    Refusal("DotProductGradient", [X, X, floats(3)], r"must have shape \[2\]", outputs=2),
    Refusal("DotProductWithPaddingGradient", [X, X[:1], floats(2)], "same number of rows", outputs=2),
    Refusal("CosineEmbeddingCriterionGradient", [floats(2), LABELS, floats(3)], "as many items"),
]

test_case = run_all(CASES)


def test_the_loss_alone_takes_one_operator():
    forward = make_operator("SoftmaxWithLoss", ["x", "labels"], ["p", "loss"], {"scale": 2.0})
    (written,) = differentiate(forward, [None, "dloss"]).operators
    inputs = ["x", "labels", "p", "dloss"]
    wanted = make_operator("SoftmaxWithLossGradient", inputs, ["x_grad"], {"scale": 2.0})
    wanted.name = ""
    assert written == wanted
