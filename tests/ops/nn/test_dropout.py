import numpy as np
from harness import Case, Refusal, assert_same, floats, prepared, run_all

from caffe_lite.proto.arguments import make_operator

X = floats(3, 5)
ALL = np.ones(X.shape, bool)

CASES = [
    Case("Dropout", [X], X, is_test=1),
    Case("Dropout", [X], (X, ALL), is_test=1, ratio=0.9),
    Case("Dropout", [X], (X, ALL), is_test=0, ratio=0.0),
    Case("Dropout", [X], X, is_test=0, ratio=0.0, unchecked="there is no mask"),
    Refusal("Dropout", [X], "ratio must be at least 0 and below 1", is_test=0, ratio=1.0),
    Refusal("Dropout", [X], "'is_test' is required"),
]

test_case = run_all(CASES)


def two_runs(x, seed):
    definition = make_operator("Dropout", ["x"], ["y", "mask"], {"is_test": 0, "ratio": 0.25})
    definition.device_option.random_seed = seed
    workspace, net = prepared(definition, [x])
    masks = []
    for _ in range(2):
        net.run()
        masks.append(workspace.fetch("mask"))
        assert_same(workspace.fetch("y"), x * masks[-1] / 0.75)
    return np.array(masks)


def test_training_keeps_each_item_independently_and_repeats_with_a_seed():
    x = floats(100_000)
    masks = two_runs(x, 1)
    assert_same(two_runs(x, 1), masks)
    assert abs(masks.mean() - 0.75) < 0.005
    for both in (masks[0] & masks[1], masks & two_runs(x, 2), masks[:, 1:] & masks[:, :-1]):
        assert abs(both.mean() - 0.75**2) < 0.007
