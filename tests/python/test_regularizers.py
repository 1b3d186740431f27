import threading
from unittest.mock import Mock

import numpy as np
import pytest
from harness import assert_alike, assert_same, f32, floats, i32

from caffe_lite.python import core, normalizer, regularizer, workspace
from caffe_lite.python.normalizer_context import NormalizerContext, UseNormalizer
from caffe_lite.python.regularizer import RegularizationBy
from caffe_lite.python.regularizer_context import RegularizerContext, UseRegularizer

W, PARAM = floats(3, 5), core.BlobReference("w")
ROWS = core.GradientSlice(core.BlobReference("ids"), core.BlobReference("rows"))


def run(rule, w, by, grad=None):
    """Gives the term of the loss, whose gradient is then in `w_grad`."""
    workspace.ResetWorkspace()
    net, init_net = core.Net("net"), core.Net("init")
    term = rule(net, init_net, PARAM, grad, by)
    if term is not None:
        net.AddGradientOperators([term])
    for name, array in {"w": w, "ids": i32([2, 0]), "rows": floats(2, 5)}.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(init_net)
    workspace.RunNetOnce(net)
    return term


def norms(w):
    return np.linalg.norm(w, axis=0)


def trimmed(w):
    return np.sort(abs(w))[:, :-2].sum()


PENALTIES = [
    (regularizer.L1Norm(0.5), lambda w: 0.5 * abs(w).sum()),
    (regularizer.L2Norm(0.5), lambda w: 0.5 * (w**2).sum()),
    (regularizer.L1NormTrimmed(0.5, 2), lambda w: 0.5 * trimmed(w)),
    (regularizer.ElasticNet(2, 3), lambda w: (2 * abs(w) + 3 * w**2).sum()),
    (regularizer.ElasticNetL1NormTrimmed(2, 3, 2), lambda w: 2 * trimmed(w) + 3 * (w**2).sum()),
    (regularizer.LpNorm(0.5), lambda w: 0.5 * np.sqrt(norms(w)).sum() ** 2),
    (regularizer.L0ApproxNorm(0.5, alpha=1), lambda w: 0.5 * np.minimum(norms(w), 1).sum()),
    (regularizer.L0ApproxNorm(0.5, alpha=2, budget=1), lambda w: 0.5 * (norms(w).sum() / 2 - 1)),
    (
        regularizer.GroupL1Norm(2, [1, 4], 0.5),
        lambda w: 2 * np.sqrt([[1, 4]]) @ np.sqrt(0.5 + np.add.reduceat((w**2).sum(0), [0, 1])),
    ),
    (regularizer.LogBarrier(3), lambda w: -1.5 * np.log(np.maximum(w, 1e-9)).sum()),
]


@pytest.mark.parametrize(("rule", "reference"), PENALTIES, ids=lambda value: type(value).__name__)
def test_a_term_of_the_loss_and_its_gradient(rule, reference):
    term, w = run(rule, W, RegularizationBy.ON_LOSS), W.astype(float)
    assert workspace.FetchBlob(term).item() == pytest.approx(reference(w).item(), 1e-5)
    slopes = [(reference(w + step) - reference(w - step)) / 2e-6 for step in 1e-6 * np.eye(15).reshape(15, 3, 5)]
    assert_alike(workspace.FetchBlob("w_grad"), np.reshape(slopes, W.shape))


@pytest.mark.parametrize(
    "rule", [regularizer.LpNorm(1), regularizer.L0ApproxNorm(1), regularizer.GroupL1Norm(1, [1, 4])]
)
def test_a_column_that_has_been_switched_off_stays_off(rule):
    run(rule, W * f32([0, 1, 1, 1, 1]), RegularizationBy.ON_LOSS)
    assert np.isfinite(workspace.FetchBlob("w_grad")).all()
    assert not workspace.FetchBlob("w_grad")[:, 0].any()


LENGTHS = norms(W.T)[:, None]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (regularizer.MaxNorm(1.3), W * np.minimum(1, 1.3 / LENGTHS)),
        (regularizer.ConstantNorm(9), 9 * W / LENGTHS),
        (regularizer.SparseL1Norm(0.25), W - W.clip(-0.25, 0.25)),
        (regularizer.SparseL2Norm(0.25), 0.75 * W),
        (regularizer.BoundedGradientProjection(-0.5, 0.5, right_open=True, epsilon=0.25), W.clip(-0.5, 0.25)),
        (regularizer.LogBarrier(1), W.clip(1e-9)),
        (regularizer.L1Norm(1), W),
    ],
)
def test_a_change_to_the_rows_in_use(rule, expected):
    assert run(rule, W, RegularizationBy.AFTER_OPTIMIZER, ROWS) is None
    assert_same(workspace.FetchBlob("w"), np.where([[True], [False], [True]], expected, W), scale=0.1)


def test_an_open_bound_is_never_reached():
    run(regularizer.BoundedGradientProjection(1, 2, True, True), f32([0, 3]), RegularizationBy.AFTER_OPTIMIZER)
    assert_same(workspace.FetchBlob("w"), np.nextafter(f32([1, 2]), f32(1.5)), 0)


def test_mistakes():
    with pytest.raises(AssertionError, match="`by` must be"):
        run(regularizer.L1Norm(1), W, None)
    with pytest.raises(NotImplementedError, match="needs a sparse gradient"):
        run(regularizer.MaxNorm(), W, RegularizationBy.AFTER_OPTIMIZER, "w_grad")
    with pytest.raises(AssertionError, match="reg_lambda must be zero or positive"):
        regularizer.L2Norm(-1)
    with pytest.raises(AssertionError, match="is empty"):
        regularizer.BoundedGradientProjection(1, 1, left_open=True)


def test_blocks_nest_and_are_apart_by_kind_and_by_thread():
    context, seen = RegularizerContext.current(), []
    with UseRegularizer({"WEIGHT": "outer", "BIAS": "bias"}), UseNormalizer("norm"):
        with UseRegularizer({"WEIGHT": "inner"}):
            assert (context.get_regularizer("WEIGHT"), context.get_regularizer("BIAS")) == ("inner", "bias")
        assert (context.get_regularizer("WEIGHT"), context.has_regularizer("DEFAULT")) == ("outer", False)
        assert NormalizerContext.current().get_normalizer("DEFAULT") == "norm"
        (thread := threading.Thread(target=lambda: seen.append(context.has_regularizer("BIAS")))).start()
        thread.join()
    assert seen == [False]
    with pytest.raises(AssertionError, match="'BIAS'"):
        context.get_regularizer("BIAS")


def test_a_normalizer_passes_its_settings_to_the_model():
    model = Mock()
    normalizer.BatchNormalizer(0.9)(model, "x")
    normalizer.LayerNormalizer(0.1, False, 2)(model, "x")
    model.BatchNormalization.assert_called_once_with("x", momentum=0.9, scale_init_value=1)
    model.LayerNormalization.assert_called_once_with("x", epsilon=0.1, use_layer_norm_op=False, scale_init_value=2)
