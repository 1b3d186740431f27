import numpy as np
import pytest
from harness import assert_same, floats
from training_nets import INDICES, SHAPE, check_net, net_of, op

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core
from caffe_lite.python.core import GradientRegistry, GradientSlice
from caffe_lite.runtime.workspace import Workspace

X, W = floats(*SHAPE), floats(*SHAPE, seed=1)
FEEDS = {"x": X, "w": W, "i": INDICES, "j": INDICES[::-1]}
GPU = core.DeviceOption(caffe2_pb2.CUDA, 1)


def lines(operators):
    return [f"{each.type} {' '.join(each.input)} > {' '.join(each.output)}" for each in operators]


def run(operators, **feeds):
    workspace = Workspace()
    for name, value in feeds.items():
        workspace.feed(name, value)
    workspace.make_net(net_of(*operators)).run()
    return workspace


def test_blobs_have_caffe2s_names():
    forward = [op("Sin", "x", "a"), op("Cos", "x", "b"), op("Mul", "a b", "y")]
    operators, gradients = GradientRegistry.GetBackwardPass(forward, ["y"])
    assert lines(operators) == [
        "ConstantFill y > y_autogen_grad",
        "MulGradient y_autogen_grad a b > a_grad b_grad",
        "CosGradient x b_grad > x_grad",
        "SinGradient x a_grad > _x_grad_autosplit_0",
        "Sum x_grad _x_grad_autosplit_0 > x_grad",
    ]
    assert [each.is_gradient_op for each in operators] == [False, True, True, True, False]
    assert gradients == {"y": "y_autogen_grad", "a": "a_grad", "b": "b_grad", "x": "x_grad"}
    assert all(isinstance(name, core.BlobReference) for pair in gradients.items() for name in pair)


def test_in_place_operators_have_in_place_gradients():
    forward = [op("Add", "x w", "x"), op("Scale", "x", "y"), op("Negative", "y", "y")]
    assert lines(GradientRegistry.GetBackwardPass(forward, {"y": "y_grad"})[0]) == [
        "Negative y_grad > y_grad",
        "Scale y_grad > x_grad",
        "AddGradient x_grad x w > x_grad w_grad",
    ]


@pytest.mark.parametrize(
    "operators",
    [
        [op("Mul", "x x", "y")],
        [op("Sum", "x w x", "a"), op("Sum", "a x", "y")],
        [op("Sin", "x", "a"), op("Mul", "a w", "a"), op("Copy", "a", "y")],
        [op("Negative", "x", "a"), op("Sum", "a w", "a"), op("Negative", "a", "a"), op("Sum", "a w", "y")],
        [op("Gather", "x i", "a"), op("Mul", "a x", "y")],
        [op("Mul", "x w", "a"), op("Gather", "a i", "y")],
        [op("Sin", "x", "x_grad"), op("Mul", "x_grad w", "a"), op("Mul", "a x", "y")],
    ],
)
def test_shared_and_overwritten_values(operators):
    check_net(operators, FEEDS, ["y"], ["x", "w"])


def test_an_output_that_is_also_read_gets_both_gradients_and_keeps_the_given_one():
    forward = [op("Scale", "x", "a", scale=2.0), op("Scale", "a", "b", scale=3.0)]
    operators, _ = GradientRegistry.GetBackwardPass(forward, {"a": "da", "b": "db"})
    workspace = run(forward + operators, x=X, da=X, db=W)
    assert_same(workspace.fetch("x_grad"), 2 * X + 6 * W)
    assert_same(workspace.fetch("da"), X)


def test_sparse_gradients_stay_sparse():
    forward = [op("Gather", "x i", "a"), op("Gather", "x j", "b"), op("Sub", "a b", "y")]
    operators, gradients = GradientRegistry.GetBackwardPass(forward, {"y": "w"})
    assert gradients["x"] == GradientSlice("x_grad_indices_concat", "x_grad_values_concat")
    net = core.Net(net_of(*forward, *operators))
    indices, values = net.DeduplicateGradientSlices(gradients["x"])
    workspace = run(net.Proto().op, **FEEDS)
    assert_same(workspace.fetch(str(indices)), np.array([0, 2], np.int32))
    np.testing.assert_allclose(workspace.fetch(str(values)), np.zeros((2, 2)), atol=1e-6)


def test_two_parameters_never_share_a_gradient_blob():
    forward = [op("Gather", "t i", "a"), op("Sum", "x w a", "y")]
    operators, gradients = GradientRegistry.GetBackwardPass(forward, {"y": "dy"})
    blobs = [str(name) for name in (gradients["x"], gradients["w"], gradients["t"].values)]
    assert len(set(blobs)) == 3
    workspace = run(forward + operators, **FEEDS, t=X, dy=W)
    for name in blobs:
        assert_same(workspace.fetch(name), W)


def test_an_output_of_split_without_a_gradient_counts_as_zeros():
    net = core.Net(net_of(op("Split", "x", "a b", axis=1)))
    net.AddGradientOperators(["b"])
    assert_same(run(net.Proto().op, x=X).fetch("x_grad"), np.tile(np.float32([0, 1]), (3, 1)))


def test_stop_gradient_and_zero_gradient():
    net = core.Net(net_of(op("Sin", "x", "a"), op("StopGradient", "a", "a"), op("Mul", "a w", "y")))
    assert set(net.Clone("stopped").AddGradientOperators(["y"])) == {"y", "w"}
    net.ZeroGradient("x", [])
    assert_same(
        run([*net.Proto().op, *GradientRegistry.GetBackwardPass(net.Proto().op, ["y"])[0]], x=X, w=W).fetch("x_grad"),
        0 * X,
    )
    with pytest.raises(ValueError, match="'b' is an orphan"):
        GradientRegistry.GetBackwardPass([op("StopGradient", "x", "b"), op("Sin", "x", "y")], ["y"])


def test_negate_gradient_and_skip():
    net = core.Net(net_of(op("Sin", "w", "x"), op("NegateGradient", "x", "y")))
    assert set(net.AddGradientOperators(["y"], skip=1)) == {"x", "y"}
    assert_same(run(net.Proto().op, w=W).fetch("x_grad"), -np.ones(SHAPE, np.float32))


def test_every_operator_is_on_its_forward_ones_device():
    net = core.Net("placed")
    with core.DeviceScope(GPU):
        net.Mul([net.Sin("x", "a"), "x"], "a")
    net.AddGradientOperators(["a"])
    assert [each.device_option for each in net.Proto().op] == [GPU] * 7


@pytest.mark.parametrize(
    ("operators", "cause"),
    [
        ([op("Exp", "x", "y"), op("Negative", "y", "y")], r"Exp \(operator 0.*needs 'y', but Negative \(operator 1"),
        ([op("Sin", "x", "y"), op("Copy", "w", "x")], r"Sin .*needs 'x', but Copy"),
        ([op("Sin", "y", "y")], "needs 'y', but it overwrites"),
        ([op("UnsafeCoalesce", "x", "y all")], "UnsafeCoalesce .* has no gradient"),
        ([op("While", "c", "", loop_net=net_of(op("Sin", "y", "y")))], "must be a single Do"),
    ],
)
def test_refusals(operators, cause):
    with pytest.raises(RuntimeError, match=f"cannot differentiate.*{cause}"):
        GradientRegistry.GetBackwardPass(operators, ["y"])


def test_a_refused_net_is_left_as_it_was():
    net = core.Net(net_of(op("UnsafeCoalesce", "x", "y all"), op("Sin", "y", "z"), op("Sin", "z", "z")))
    before = net.Proto().SerializeToString()
    for ys, error in [(["z"], RuntimeError), (["missing"], AssertionError), ("z", TypeError)]:
        with pytest.raises(error):
            net.AddGradientOperators(ys)
    assert net.Proto().SerializeToString() == before


def test_a_registered_function_takes_the_place_of_a_rule(monkeypatch):
    monkeypatch.setattr(GradientRegistry, "gradient_registry_", {})

    @GradientRegistry.RegisterGradient("Mul")
    def gradient(operator, g_output):
        names = [f"{name}_grad" for name in operator.input]
        return core.CreateOperator("ScaleBlobs", g_output * 2, names, scale=5.0), names

    assert GradientRegistry.GetGradientForOp(op("Mul", "x w", "y"), ["dy"])[1] == ["x_grad", "w_grad"]
    forward = [op("Mul", "x x", "y")]
    operators, _ = GradientRegistry.GetBackwardPass(forward, {"y": "w"})
    assert_same(run(forward + operators, x=X, w=W).fetch("x_grad"), 10 * W)


@pytest.mark.parametrize("condition", [True, False])
def test_an_if_is_differentiated_without_editing_it(condition):
    branches = {"then_net": net_of(op("Mul", "x w", "y")), "else_net": net_of(op("Sin", "x", "y"))}
    forward = op("If", "c x w", "y", **branches)
    operators, gradients = GradientRegistry.GetGradientForOp(forward, ["dy"])
    assert gradients == [None, "x_grad", "w_grad"]
    workspace = run([forward, *operators], c=np.array(condition), x=X, w=W, dy=W)
    assert_same(workspace.fetch("x_grad"), W * (W if condition else np.cos(X)))
    assert_same(workspace.fetch("w_grad"), W * X * condition)


@pytest.mark.parametrize("turns", [0, 1, 4])
def test_a_loop_carries_its_state_and_adds_up_its_weights(turns):
    test = net_of(op("LT", "turn turns", "c"))
    body = net_of(op("Mul", "y w", "t"), op("Sin", "t", "y"), op("Add", "turn one", "turn"))
    feeds = {**FEEDS, "turn": np.array(0), "one": np.array(1), "turns": np.array(turns), "c": np.array(True)}
    check_net([op("Copy", "x", "y"), op("While", "c", "y", loop_net=body, cond_net=test)], feeds, ["y"], ["x", "w"])


def test_a_gradient_do_sees_the_outputs_that_each_run_left():
    """As in the nets that Caffe2 saves, whose forward passes save nothing themselves."""
    names = {"inner_blobs": ["v"], "outer_blobs_idx": [0]}
    forward = op("Do", "x s", "x s", net=net_of(op("Exp", "v", "v")), copy_external_blobs=1, **names)
    names = {"inner_blobs": ["v", "dv"], "outer_blobs_idx": [0, 1]}
    backward = op("Do", "x w s", "w s", net=net_of(op("Mul", "v dv", "dv")), **names)
    backward.is_gradient_op = True
    operators = [op("CreateScope", "", "s"), forward, forward, backward, backward]
    assert_same(run(operators, x=X, w=W).fetch("w"), W * np.exp(X) * np.exp(np.exp(X)))
    with pytest.raises(RuntimeError, match="its scope is empty"):
        run([*operators, backward], x=X, w=W)


def test_looking_at_the_netdef_does_not_make_building_quadratic(monkeypatch):
    index, items = core.Net("probe")._index.__class__, []
    read = index.read
    monkeypatch.setattr(index, "read", lambda self, net: (items.append(len(net.op)), read(self, net)))
    net, count = core.Net("long"), 3000
    blob = "x"
    for step in range(count):
        blob = net.Add([blob, f"w{step}"])
        net.Proto().op[-1].output[0] = blob = f"renamed{step}"
    assert sum(items) < 100_000 + 20 * count
    assert len(net.Proto().external_input) == count + 1
    assert len(net.AddGradientOperators([blob])) == 2 * count + 1
