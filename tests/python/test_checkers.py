import numpy as np
import pytest
from harness import floats, i32
from hypothesis import given, settings

from caffe_lite.python import core, device_checker, gradient_checker, test_util, workspace
from caffe_lite.python import hypothesis_test_util as hu

X, W = floats(3, 2), floats(3, 2, seed=1)
CHECKER = gradient_checker.GradientChecker(0.01, 0.005)
SIN = core.CreateOperator("Sin", "x", "y")


def net_of(kind):
    net = core.Net(kind)
    getattr(net, kind)(net.Mul(["x", "w"], "p"), "y")
    return net


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        (SIN, [X]),
        (core.CreateOperator("Mul", ["x", "w"], "x"), [X, W]),
        (core.CreateOperator("Gather", ["x", "i"], "y"), [X, i32([2, 2, 0])]),
        (core.CreateOperator("Split", "x", ["a", "b"]), [X]),
    ],
)
def test_right_gradients_pass(op, inputs):
    passed, found, estimate = CHECKER.CheckSimple(op, inputs, 0, [0])
    assert passed
    assert found.shape == estimate.shape == X.shape
    assert found.any()


def test_a_wrong_gradient_fails():
    assert CHECKER.CheckSimple(SIN, [X], 0, [0], gradient_checker.getGradientForOp(SIN)[0])[0]
    assert not CHECKER.CheckSimple(SIN, [X], 0, [0], [core.CreateOperator("Copy", "y_grad", "x_grad")])[0]
    with pytest.raises(ValueError, match="no gradient"):
        CHECKER.CheckSimple(core.CreateOperator("Floor", "x", "y"), [X], 0, [0])


def test_the_loss_is_half_the_sum_of_squares():
    loss, found = CHECKER.GetLossAndGrad(SIN, gradient_checker.getGradientForOp(SIN)[0], [X], ["x"], 0, "x_grad", [0])
    assert loss == pytest.approx((np.sin(X) ** 2).sum() / 2)
    np.testing.assert_allclose(found, np.sin(X) * np.cos(X), rtol=1e-5)


def test_nets():
    checker, feeds = gradient_checker.NetGradientChecker, {"x": X, "w": W}
    checker.Check(net_of("Sin"), ["y"], feeds, "w", step_size=0.01, threshold=0.001)
    checker.CompareNets([net_of("Copy"), net_of("Alias")], [["y"], ["y"]], [0], ["x"], feeds)
    with pytest.raises(AssertionError, match="differs from its estimate"):
        checker.Check(net_of("NegateGradient"), ["y"], feeds, "w")
    with pytest.raises(AssertionError, match="dx of net"):
        checker.CompareNets([net_of("Copy"), net_of("NegateGradient")], [["y"], ["y"]], [0], ["x"], feeds)


def test_devices(caplog):
    checker = device_checker.DeviceChecker(1e-4, [core.DeviceOption(0, random_seed=seed) for seed in (1, 2)])
    assert checker.CheckSimple(SIN, [X], [0])
    net = net_of("GaussianFill")
    assert checker.CheckNet(net, {"x": X, "w": W}, ignore=["y"])
    assert not checker.CheckNet(net.Proto(), {"x": X, "w": W})
    assert "'y' on device 1" in caplog.text


class TestOperators(hu.HypothesisTestCase):
    @settings(max_examples=5, database=None, derandomize=True)
    @given(pair=hu.tensors(2, max_dim=2), lengths=hu.lengths(7), **hu.gcs_cpu_only)
    def test_assertions_hold(self, pair, lengths, gc, dc):
        op = core.CreateOperator("Mul", ["a", "b"], "c")
        gradients = {"output_to_grad": "c", "grad_reference": lambda dc, _, ab: (dc * ab[1], dc * ab[0])}
        self.assertReferenceChecks(gc, op, pair, lambda a, b: [a * b], **gradients)
        self.assertDeviceChecks(dc, op, pair, [0])
        self.assertGradientChecks(gc, op, pair, 1, [0])
        self.assertValidationChecks(gc, op, pair, lambda a, b, c: self.assertEqual(a.shape, c.shape))
        assert lengths.sum() == 7

    def test_a_reference_may_give_outputs_that_are_not_checked(self):
        op = core.CreateOperator("Dropout", "x", ["y", "mask"], is_test=1)
        assert len(self.assertReferenceChecks(hu.cpu_do, op, [X], lambda x: (x, None), outputs_to_check=[0])) == 1

    def test_assertions_fail(self):
        self.assertRunOpRaises(hu.cpu_do, SIN, [i32([1])], regexp="must be float32")
        with pytest.raises(AssertionError):
            self.assertReferenceChecks(hu.cpu_do, SIN, [X], lambda x: [x])
        with pytest.raises(AssertionError):
            self.assertGradientChecks(hu.cpu_do, core.CreateOperator("NegateGradient", "x", "y"), [X], 0, [0])

    def test_random_blobs(self):
        with hu.temp_workspace():
            test_util.randBlobsFloat32(["a"], 2, 3, offset=5)
            assert workspace.FetchBlob("a").min() >= 5
        assert workspace.Blobs() == []


def test_a_net_checker_reads_the_current_workspace_and_leaves_it_as_it_is():
    with hu.temp_workspace():
        workspace.blobs.update(w=W, x=X)
        net = core.Net("net")
        net.Mul(["x", net.Negative("w", "w")], "y")
        gradient_checker.NetGradientChecker.Check(net, ["y"], {}, "x", step_size=0.01)
        assert workspace.Blobs() == ["w", "x"]
        np.testing.assert_array_equal(workspace.FetchBlob("w"), W)


def test_outputs_that_must_be_inferred():
    case, unique = hu.HypothesisTestCase(), core.CreateOperator("Unique", "x", "y")
    case.assertGradientChecks(hu.cpu_do, SIN, [X], 0, [0], ensure_outputs_are_inferred=True)
    with pytest.raises(AssertionError, match="was inferred as unknown"):
        case.assertReferenceChecks(
            hu.cpu_do, unique, [i32([1, 1])], lambda x: [x[:1]], ensure_outputs_are_inferred=True
        )


@settings(max_examples=10, derandomize=True)
@given(
    hu.segmented_tensor(max_dim=2, allow_empty=True),
    hu.lengths_tensor(max_dim=2),
    hu.sparse_segmented_tensor(max_dim=2, is_sorted=False, allow_empty=True),
    hu.sparse_lengths_tensor(max_dim=2, allow_empty=True),
)
def test_the_segment_strategies_give_what_their_operators_take(by_ids, by_lengths, sparse_by_ids, sparse_by_lengths):
    kinds = ["SortedSegmentSum", "LengthsSum", "SparseUnsortedSegmentSum", "SparseLengthsSum"]
    for kind, inputs in zip(kinds, [by_ids, by_lengths, sparse_by_ids, sparse_by_lengths]):
        (sums,) = hu.runOpOnInput(hu.cpu_do, core.CreateOperator(kind, list("abc"[: len(inputs)]), "y"), inputs)
        rows = inputs[0][inputs[1]] if len(inputs) == 3 else inputs[0]
        np.testing.assert_allclose(sums.sum(0), rows.sum(0), atol=1e-5)
