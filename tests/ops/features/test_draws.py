import numpy as np
import pytest
from harness import Case, Refusal, Scenario, assert_same, f32, floats, i32, i64, prepared, run_all

from caffe_lite.proto.arguments import make_operator

WEIGHTS, DRAWS = f32([0, 1, 0, 3, 4, 0]), 4000
IDS, LENGTHS = np.arange(DRAWS), np.tile(i32([3, 0, 1]), DRAWS // 4)
DROPOUTS = ("SparseDropoutWithReplacement", "SparseItemwiseDropoutWithReplacement")


def follow_the_weights(workspace):
    shares = np.bincount(workspace.fetch("out0").ravel(), minlength=6) / DRAWS
    np.testing.assert_allclose(shares, WEIGHTS / 8, rtol=0.15)


def drop_whole_lists(workspace):
    ids, lengths = workspace.fetch("out0"), workspace.fetch("out1")
    before, after = np.split(IDS, LENGTHS.cumsum()[:-1]), np.split(ids, lengths.cumsum()[:-1])
    kept = np.array([np.array_equal(*pair) for pair in zip(before, after, strict=True)])
    assert all(same or found.tolist() == [-1] for same, found in zip(kept, after))
    assert 0.72 < kept.mean() < 0.78


def drop_items(workspace):
    ids = workspace.fetch("out0")
    assert_same(workspace.fetch("out1"), LENGTHS)
    assert np.all((ids == IDS) | (ids == -1))
    assert 0.72 < np.mean(ids == IDS) < 0.78


def dropout(kind, test):
    return Scenario(kind, [IDS, LENGTHS], test, outputs=("out0", "out1"), ratio=0.25, replacement_value=-1)


CASES = [
    Scenario("WeightedSample", [np.tile(WEIGHTS, (DRAWS, 1))], follow_the_weights),
    Case("WeightedSample", [f32([[0, 2], [0, 0]]), f32([[3, 4], [5, 6]])], (i32([[1], [0]]), f32([[4], [5]]))),
    Case("WeightedSample", [floats(2, 0)], i32([])),
    Refusal("WeightedSample", [f32([[1, 1], [2, -1]])], "row 1 has a weight that is negative"),
    Refusal("WeightedSample", [f32([[1, np.nan]])], "not finite"),
    Scenario("WeightedMultiSampling", [WEIGHTS.cumsum()], follow_the_weights, num_samples=DRAWS),
    Case("WeightedMultiSampling", [f32([0, 0.5, 0.5]), floats(2, 3)], np.ones((2, 3), np.int32)),
    Case("WeightedMultiSampling", [f32([])], i32([]), num_samples=3),
    Refusal("WeightedMultiSampling", [f32([0, 0])], "to a positive", num_samples=1),
    Refusal("WeightedMultiSampling", [f32([1, 3, 2])], "must rise", num_samples=1),
    Refusal("WeightedMultiSampling", [WEIGHTS, WEIGHTS], "not both", num_samples=1),
    dropout(DROPOUTS[0], drop_whole_lists),
    dropout(DROPOUTS[1], drop_items),
    Case(DROPOUTS[0], [i64([5, 6]), i32([2, 0])], (i64([9, 9]), i32([1, 1])), ratio=1.0, replacement_value=9),
    *(Case(kind, [i64([5, 6]), i32([2, 0])], (i64([5, 6]), i32([2, 0]))) for kind in DROPOUTS),
    *(Refusal(kind, [i64([5, 6]), i32([3])], "lengths sum to 3", outputs=2) for kind in DROPOUTS),
]

test_case = run_all(CASES)


def test_totals_that_change_are_checked_again():
    workspace, net = prepared(make_operator("WeightedMultiSampling", ["t"], ["y"], {"num_samples": 1}), [WEIGHTS])
    for at in range(3):
        workspace.feed("t", f32(np.arange(3) >= at))
        net.run()
        assert workspace.fetch("y") == at
    workspace.feed("t", f32([2, 1, 3]))
    with pytest.raises(RuntimeError, match="must rise"):
        net.run()
