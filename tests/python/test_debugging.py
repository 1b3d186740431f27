"""Immediate mode, the lines that added operators, made-up inputs, and looking into and editing nets."""

import inspect

import numpy as np
import pytest

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, control_ops_grad, core, model_helper, workspace


@pytest.fixture(autouse=True)
def _clean():
    workspace.ResetWorkspace()
    yield
    workspace.StopImmediate()
    workspace.ResetWorkspace()


@pytest.fixture
def doubling(monkeypatch):
    """Gives Relu a gradient function of the program's own."""

    def gradient(op, given):
        return core.CreateOperator("Scale", given, "x_grad", scale=2.0), ["x_grad"]

    monkeypatch.setitem(core.GradientRegistry.gradient_registry_, "Relu", gradient)


def test_immediate_mode_runs_operators_and_gradients_apart(doubling):
    workspace.StartImmediate(i_know=True)
    workspace.FeedImmediate("x", np.float32([1, 3]))
    net = core.Net("net")
    y = net.Relu("x", "h").Sqr([], "y")
    assert workspace.FetchImmediate(y).tolist() == [1, 9]
    net.AddGradientOperators([y])
    assert workspace.FetchImmediate("x_grad").tolist() == [4, 12]
    with pytest.raises(RuntimeError, match="'absent' does not exist"):
        net.Relu("absent")
    assert (workspace.IsImmediate(), workspace.Blobs()) == (True, [])
    workspace.StopImmediate()
    net.Relu("absent")
    assert (workspace.IsImmediate(), workspace.ImmediateBlobs()) == (False, [])


def test_a_programs_gradient_operators_are_marked_only_in_a_net(doubling):
    net = core.Net("net")
    net.Relu("x", "y")
    operators, _ = core.IR(net.Proto().op).GetBackwardPass({"y": "dy"})
    assert operators == [core.CreateOperator("Scale", "dy", "x_grad", scale=2.0)]
    net.AddGradientOperators({"y": "dy"})
    assert net.Proto().op[-1].is_gradient_op


def test_ir_counts_versions():
    ir = core.IR(
        [core.CreateOperator("Add", *blobs) for blobs in [(["x", "x"], "y"), (["x", "y"], "y"), (["y", "x"], "x")]]
    )
    assert [(each.in_versions, each.out_versions) for each in ir.ssa] == [
        ({"x": 0}, {"y": 0}),
        ({"x": 0, "y": 0}, {"y": 1}),
        ({"y": 1, "x": 0}, {"x": 1}),
    ]
    assert (ir.frontier, ir.input_usages["x"][0]) == ({"x": 1, "y": 1}, [0, 0, 1, 2])


def test_operators_are_named_for_the_programs_lines():
    model, line = model_helper.ModelHelper(), inspect.currentframe().f_lineno
    brew.relu(model, "x", "x")
    model.net.Relu("x", "x")
    model.net.insert_op_at_idx(core.CreateOperator("Abs", "x", "x"), 0)
    model.net.PopulateProtoWithFileName()
    names = [f"{__file__}:{line + at}:test_operators_are_named_for_the_programs_lines" for at in (1, 2)]
    assert [op.name for op in model.Proto().op] == ["", *names]


def test_rerouting_changes_the_chosen_readers_and_the_outputs():
    net = core.Net("net")
    net.AddExternalOutput(net.Abs("x", "h"))
    net.Sqr("h", "a")
    net.Exp("h", "b")
    assert net.reroute_tensor("h", core.CreateOperator("Relu", "h", "r"), [net.Proto().op[2]]) == 1
    assert [(op.type, *op.input) for op in net.Proto().op] == [("Abs", "x"), ("Relu", "h"), ("Sqr", "h"), ("Exp", "r")]
    assert net.external_outputs == ["r"]
    with pytest.raises(AssertionError, match="before all inputs"):
        net.reroute_tensor("h", core.CreateOperator("Add", ["h", "b"], "late"), [net.Proto().op[2]])


def test_renaming_an_output_of_an_if_keeps_what_its_branch_reads_first():
    branch = core.Net("branch")
    branch.Sqr(branch.Abs("g", "g"), "g")
    op = core.CreateOperator("If", ["yes", "g"], "g", then_net=branch.Proto())
    control_ops_grad.disambiguate_grad_if_op_output(op, 0, "new")
    workspace.blobs.update(yes=np.array(True), g=np.float32([-3]))
    workspace.RunOperatorOnce(op)
    assert np.ravel(workspace.FetchBlobs(["g", "new"])).tolist() == [-3, 9]


def test_made_up_inputs_fit_an_embedding_bag():
    net = core.Net("net")
    net.SparseLengthsSum(["table", "ids", "counts"], "sums").Relu([], "y")
    shapes = [[(5, 3), (40,), (7,)], [(7, 3)]]
    workspace.FillRandomNetworkInputs(net, shapes, [["float", "int64_t", "int"], ["float"]])
    assert workspace.Blobs() == ["counts", "ids", "table"]
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("y").shape == (7, 3)
    with pytest.raises(RuntimeError, match="but not text"):
        workspace.FillRandomNetworkInputs(net, shapes, [["float", "text", "int"], ["float"]])


def test_the_shapes_of_gradients_follow_from_the_sizes_that_operators_note():
    net = core.Net("net")
    joined, _ = net.Concat(["a", "b"], 2, axis=1)
    gradients = net.AddGradientOperators([net.Reshape(joined, 2, shape=[-1])[0]])
    shapes, _ = workspace.InferShapesAndTypes([net], {"a": [2, 3], "b": [2, 5]})
    assert [shapes[gradients[name]] for name in "ab"] == [[2, 3], [2, 5]]


def test_devices_reach_step_nets_and_nodes():
    step, net = core.Net("step"), core.Net("net")
    with core.DeviceScope(caffe2_pb2.CPU, node_name="trainer"):
        net.RecurrentNetwork("items", "rows", step_net=step.Proto())
    net.RunAllOnGPU(2)
    (op,) = net.Proto().op
    assert (op.device_option.node_name, op.arg[0].n.device_option.device_id) == ("trainer", 2)


def test_references_sort_among_names():
    assert sorted([core.BlobReference("c"), "b", core.BlobReference("a")]) == ["a", "b", "c"]
