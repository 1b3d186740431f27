"""Against sums over every path."""

from itertools import product

import numpy as np
import pytest
from harness import assert_alike, floats, i32

from caffe_lite.python import crf, crf_predict, model_helper, workspace


def totals_of(scores, transitions):
    """Each path's score, and how often it takes each class at each step and each transition."""
    steps, classes = scores.shape
    for path in product(range(classes), repeat=steps):
        taken, crossed = np.eye(classes)[list(path)], np.zeros(transitions.shape)
        np.add.at(crossed, ([classes, *path], [*path, classes + 1]), 1)
        yield path, np.vdot(taken, scores) + np.vdot(crossed, transitions), taken, crossed


@pytest.fixture
def model():
    workspace.ResetWorkspace()
    return model_helper.ModelHelper()


def test_the_loss_its_gradients_and_the_best_path(model):
    layer = crf.CRFWithLoss(model, 3)
    loss = layer.crf_loss("scores", "labels", "lengths")
    gradients = model.AddGradientOperators([loss])
    decoded = [crf_predict.crf_update_predictions(model, layer, "scores"), layer.update_predictions("scores")]
    workspace.RunNetOnce(model.param_init_net)
    assert model.params == ["crf_transitions"]
    workspace.FeedBlob("crf_transitions", transitions := 2 * floats(5, 5))
    for labels in ([2, 0, 0, 1], [1], [0, 2]):
        workspace.FeedBlob("scores", scores := floats(len(labels), 3, seed=1))
        workspace.FeedBlob("labels", i32(labels))
        workspace.FeedBlob("lengths", i32([len(labels)]))
        workspace.RunNetOnce(model.net)
        paths, totals, *counts = zip(*totals_of(scores, transitions))
        shares, given = np.exp(totals) / np.exp(totals).sum(), paths.index(tuple(labels))
        assert_alike(workspace.FetchBlob(loss), np.array(-np.log(shares[given])))
        for name, count in zip(["scores", "crf_transitions"], counts):
            assert_alike(workspace.FetchBlob(gradients[name]), np.tensordot(shares, count, 1) - count[given])
        for blob in decoded:
            assert tuple(workspace.FetchBlob(blob).argmax(1)) == paths[np.argmax(totals)]
            assert_alike(np.sort(workspace.FetchBlob(blob)), np.sort(scores))


@pytest.mark.parametrize(
    ("labels", "lengths", "pattern"), [([0, 1], [1, 1], "one sentence at a time"), ([0, 3], [2], "out of range")]
)
def test_mistakes(model, labels, lengths, pattern):
    crf.CRFWithLoss(model, 3).crf_loss("scores", "labels", "lengths")
    for name, array in {"scores": floats(2, 3), "labels": i32(labels), "lengths": i32(lengths)}.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(model.param_init_net)
    with pytest.raises(RuntimeError, match=pattern):
        workspace.RunNetOnce(model.net)


def test_two_losses_in_one_net_add_their_gradients(model):
    layer = crf.CRFWithLoss(model, 3)
    gradients = model.AddGradientOperators([layer.crf_loss(name, "labels") for name in "ab"])
    for name, array in {"a": floats(2, 3), "b": floats(2, 3), "labels": i32([1, 2])}.items():
        workspace.FeedBlob(name, array)
    workspace.FeedBlob("crf_transitions", floats(5, 5))
    workspace.RunNetOnce(model.net)
    paths, totals, _, crossed = zip(*totals_of(floats(2, 3), workspace.FetchBlob("crf_transitions")))
    expected = np.tensordot(np.exp(totals) / np.exp(totals).sum(), crossed, 1) - crossed[paths.index((1, 2))]
    assert_alike(workspace.FetchBlob(gradients["crf_transitions"]), 2 * expected)
