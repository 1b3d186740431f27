from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, integers, run, run_all


def huber(error, beta):
    return np.where(abs(error) < beta, error**2 / (2 * beta), abs(error) - beta / 2)


def smooth_l1(x, targets, inside, outside, beta=1.0, scale=1.0):
    return scale * (outside * huber(inside * (x - targets), beta)).sum() / max(len(x), 1)


def selected(x, targets, locations, count, beta=1.0, scale=1.0):
    boxes = np.reshape([x[n, c : c + 4, row, column] for n, c, row, column in locations.astype(int)], (-1, 4))
    return scale * huber(boxes - targets, beta).sum() / max(count.item(), 1)


def entropy(x, targets, normalize=True, scale=1.0):
    targets = targets.reshape(x.shape)
    terms = np.logaddexp(0, np.where(targets == 1, -x, x))[targets != -1]
    return scale * terms.sum() / (max(terms.size, 1) if normalize else 1)


def grouped(x, classes):
    return x.reshape(len(x), x.shape[1] // classes, classes, *x.shape[2:])


def sigmoid_focal(x, labels, count, num_classes, alpha=0.25, gamma=1.0, scale=1.0):
    x, total = grouped(x, num_classes), 0.0
    for at in range(num_classes):
        p = 1 / (1 + np.exp(-x[:, :, at]))
        total += (-alpha * (1 - p) ** gamma * np.log(p))[labels == at + 1].sum()
        total += (-(1 - alpha) * p**gamma * np.log1p(-p))[(labels != at + 1) & (labels != -1)].sum()
    return scale * total / max(count.item(), 1)


def softmax(x, num_classes):
    powers = np.exp(grouped(x, num_classes))
    return (powers / powers.sum(2, keepdims=True)).reshape(x.shape)


def softmax_focal(x, labels, count, num_classes, alpha=0.25, gamma=1.0, scale=1.0):
    shares = softmax(x, num_classes)
    p = np.take_along_axis(grouped(shares, num_classes), labels[:, :, None].clip(0), 2)[:, :, 0]
    terms = -np.where(labels == 0, 1 - alpha, alpha) * (1 - p) ** gamma * np.log(p)
    return scale * terms[labels != -1].sum() / max(count.item(), 1), shares


def case(kind, reference, inputs, **arguments):
    return Case(kind, inputs, partial(reference, **arguments), **arguments)


def regression(*shape):
    return [floats(*shape, low=-2, high=2), *(floats(*shape, seed=seed) for seed in (1, 2, 3))]


def anchors(classes, highest, height=3, width=7, dtype=np.int32):
    labels = integers(2, 2, height, width, below=highest + 2, dtype=dtype) - 1
    return [floats(2, 2 * classes, height, width, low=-4, high=4), labels]


BOXES = floats(2, 8, 3, 5, low=-2, high=2)
PLACES = f32([[1, 4, 2, 4], [0, 0, 0, 0], [1, 2, 2, 4], [1, 4, 2, 4]])  # the last two overlap and repeat the first
ONE, THREE = f32([1]), f32([3])

CASES = [
    case("SmoothL1Loss", smooth_l1, regression(3, 7)),
    case("SmoothL1Loss", smooth_l1, regression(2, 4, 3, 3), beta=0.3, scale=2.5),
    case("SmoothL1Loss", smooth_l1, regression(0, 4)),
    Refusal("SmoothL1Loss", [*regression(3, 4)[:3], floats(4, 3)], "must have the shape of"),
    Refusal("SmoothL1Loss", regression(3), "beta must be positive", beta=0.0),
    Refusal("SmoothL1Loss", regression(3), "scale must not be negative", scale=-1.0),
    case("SelectSmoothL1Loss", selected, [BOXES, floats(4, 4), PLACES, THREE], beta=0.4, scale=2.0),
    case("SelectSmoothL1Loss", selected, [BOXES, floats(2, 4), PLACES[:2], f32(0)]),
    case("SelectSmoothL1Loss", selected, [BOXES, floats(0, 4), PLACES[:0], ONE]),
    *(
        Refusal("SelectSmoothL1Loss", [BOXES, floats(2, 4), f32([PLACES[0], place]), ONE], "location 1 is outside")
        for place in ([2, 0, 0, 0], [0, 5, 0, 0], [0, 0, -1, 0], [0, 0, 0, 5], [0, 0, np.nan, 0])
    ),
    Refusal("SelectSmoothL1Loss", [BOXES, floats(4, 4), PLACES, f32([1, 1])], "must have one item"),
    case("SigmoidCrossEntropyLoss", entropy, [floats(2, 3, 7, low=-5, high=5), integers(2, 21, below=3) - 1]),
    case("SigmoidCrossEntropyLoss", entropy, [floats(5), np.int64([0, 1, -1, 1, 0])], normalize=False, scale=0.5),
    case("SigmoidCrossEntropyLoss", entropy, [floats(3), i32([-1, -1, -1])]),
    Refusal("SigmoidCrossEntropyLoss", [floats(3), i32([0, 2, 1])], "label 2 is not between -1 and 1"),
    Refusal("SigmoidCrossEntropyLoss", [floats(3), i32([0, 1])], "must have one item for each"),
    case("SigmoidFocalLoss", sigmoid_focal, [*anchors(3, 3), THREE], num_classes=3, gamma=2.0, scale=0.5),
    case("SigmoidFocalLoss", sigmoid_focal, [*anchors(1, 1, 2, 2, np.int64), f32(0.5)], num_classes=1, alpha=0.75),
    case("SigmoidFocalLoss", sigmoid_focal, [*anchors(2, 2, 1, 3), ONE], num_classes=2, gamma=0.5),
    Refusal("SigmoidFocalLoss", [*anchors(2, 3), ONE], "label 3 is not between -1 and 2", num_classes=2),
    Refusal("SigmoidFocalLoss", [*anchors(3, 3), ONE], "whole groups of 4 classes", num_classes=4),
    Refusal("SigmoidFocalLoss", [*anchors(3, 3), ONE], "must have shape", num_classes=2),
    Refusal("SigmoidFocalLoss", [*anchors(3, 3), ONE], "num_classes must be positive", num_classes=0),
    case("SoftmaxFocalLoss", softmax_focal, [*anchors(3, 2), THREE], num_classes=3, gamma=2.0, scale=0.5),
    case("SoftmaxFocalLoss", softmax_focal, [*anchors(2, 1, 2, 2), ONE], num_classes=2, gamma=0.0, alpha=0.6),
    Refusal("SoftmaxFocalLoss", [*anchors(2, 2), ONE], "label 2 is not between -1 and 1", outputs=2, num_classes=2),
    case("GroupSpatialSoftmax", softmax, [floats(2, 6, 3, 5, low=-3, high=3)], num_classes=3),
    case("GroupSpatialSoftmax", softmax, [floats(1, 4, 1, 1)], num_classes=4),
    Refusal("GroupSpatialSoftmax", [floats(1, 4, 2, 2)], "whole groups of 81 classes"),
    Case("SpatialNarrowAs", [floats(2, 3, 5, 7), floats(2, 3, 2, 4)], lambda a, b: a[..., :2, :4]),
    Case("SpatialNarrowAs", [integers(2, 3, 5, 7, below=9), floats(2, 5, 6)], lambda a, b: a[..., :5, :6]),
    Case("SpatialNarrowAs", [floats(2, 5, 7), floats(2, 3, 4, 7)], lambda a, b: a[:, :4]),
    Refusal("SpatialNarrowAs", [floats(1, 2, 3, 3), floats(1, 2, 3, 4)], "no higher or wider"),
    Refusal("SpatialNarrowAs", [floats(1, 2, 3, 3), floats(1, 3, 3, 3)], "the same images and channels"),
    Case("SampleAs", [floats(5, 2, 3), i32([3, 0, -1, 1, 1])], lambda x, labels: x[labels > 0]),
    Case("SampleAs", [integers(3, below=9, dtype=np.int64), np.int64([0, 0, 2])], lambda x, labels: x[labels > 0]),
    Case("SampleAs", [floats(2, 3), i32([0, 0])], lambda x, labels: x[:0]),
    Refusal("SampleAs", [floats(2, 3), i32([1, 1, 1])], "must have one item for each row"),
    Refusal("SampleAsGradient", [floats(2, 3), i32([1, 1]), floats(1, 3)], "it has 1 rows, but 2 labels are positive"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("kind", "reference", "inputs", "arguments"),
    [
        ("SmoothL1Loss", smooth_l1, regression(3, 1111), {"beta": 0.5}),
        ("SigmoidCrossEntropyLoss", entropy, [floats(2500, low=-9, high=9), integers(2500, below=3) - 1], {}),
        ("SigmoidFocalLoss", sigmoid_focal, [*anchors(3, 3, 33, 41), THREE], {"num_classes": 3}),
        (
            "SoftmaxFocalLoss",
            lambda *a, **k: softmax_focal(*a, **k)[0],
            [*anchors(3, 2, 33, 41), THREE],
            {"num_classes": 3},
        ),
    ],
)
def test_a_loss_of_several_blocks_and_its_slope_along_a_direction(kind, reference, inputs, arguments):
    x, direction = inputs[0].astype(float), floats(*inputs[0].shape, seed=7).astype(float)
    loss, *softmaxes = run(kind, inputs, 1 + kind.startswith("Softmax"), **arguments)
    assert_same(loss, reference(x, *inputs[1:], **arguments))
    (slopes,) = run(f"{kind}Gradient", [*inputs, *softmaxes, f32(2)], **arguments)
    ahead, behind = (reference(x + step * direction, *inputs[1:], **arguments) for step in (1e-6, -1e-6))
    assert (slopes * direction).sum() == pytest.approx((ahead - behind) / 1e-6, rel=1e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.5, 2.0])
def test_extreme_logits_give_the_limits_and_ignored_ones_nothing(gamma):
    x = f32([np.inf, 200, -200, -np.inf, np.nan]).reshape(1, 1, 1, 5)
    inputs, arguments = [x, i32([1, 1, 1, 0, -1]).reshape(x.shape), ONE], {"num_classes": 1, "gamma": gamma}
    assert run("SigmoidFocalLoss", inputs, **arguments)[0] == 0.25 * 200
    assert_same(run("SigmoidFocalLossGradient", [*inputs, ONE], **arguments)[0].ravel(), f32([0, 0, -0.25, 0, 0]))


def test_a_certain_softmax_has_no_slope():
    inputs = [f32([0, 200]).reshape(1, 2, 1, 1), np.ones((1, 1, 1, 1), np.int32), ONE]
    loss, shares = run("SoftmaxFocalLoss", inputs, 2, num_classes=2, gamma=0.5)
    assert loss == 0
    assert not run("SoftmaxFocalLossGradient", [*inputs, shares, ONE], num_classes=2, gamma=0.5)[0].any()
