"""Building a model takes work in proportion to its layers. The work is counted in lines of Python, not timed."""

import sys

import pytest

from caffe_lite.python import brew, core, model_helper, optimizer, rnn_cell
from caffe_lite.python.modeling.parameter_sharing import ParameterSharing
from caffe_lite.python.net_builder import NetBuilder, ops


def trained(layers):
    model, x = model_helper.ModelHelper(), "x"
    for layer in range(layers):
        x = brew.fc(model, x, f"fc{layer}", 2, 2)
    model.AddGradientOperators([x])
    optimizer.add_weight_decay(model, 0.1)
    with optimizer.accumulate_gradients(model, 2), optimizer.lookahead(model):
        optimizer.build_sgd(model, 0.1, max_gradient_norm=1)


def undeclared_shapes(layers):
    model, adagrad = model_helper.ModelHelper(), optimizer.AdagradOptimizer(weight_decay=0.1)
    for layer in range(layers):
        w = model.param_init_net.XavierFill([], f"w{layer}", shape=[2, 2])
        adagrad(model.net, model.param_init_net, w, w + "_grad")


def piece_by_piece(layers):
    net = core.Net("net")
    for layer in range(layers):
        assert not net.UsesBlob(f"w{layer}")
        net.AddGradientOperators([net.Mul(["x", f"w{layer}"])], skip=3 * layer)


def shared(layers):
    model = model_helper.ModelHelper()
    with ParameterSharing({f"s{layer}": "first" for layer in range(layers)}):
        for layer in range(layers):
            with core.NameScope(f"s{layer}"):
                brew.fc(model, "x", "fc", 2, 2)


def stacked(layers):
    rnn_cell.LSTM(model_helper.ModelHelper(), "x", None, None, 2, [2] * layers, "lstm")


def branching(layers):
    with NetBuilder(_use_control_ops=True):
        x = ops.Const(1.0)
        for _ in range(layers):
            x = ops.Relu(x)
            with ops.IfNet("yes"):
                ops.Relu(x, x)


def lines_of(build, layers):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        build(layers)
    finally:
        sys.settrace(outer)
    return count


@pytest.mark.parametrize("build", [trained, undeclared_shapes, piece_by_piece, shared, stacked, branching])
def test_five_times_the_layers_take_five_times_the_work(build):
    build(2)  # for the imports
    assert lines_of(build, 100) < 5.3 * lines_of(build, 20)


def test_a_branch_sees_a_blob_that_an_earlier_net_gains_later():
    with NetBuilder(_use_control_ops=True):
        first = ops.net()
        for _ in range(3):
            with ops.IfNet("yes"):
                ops.Const(1.0)
        first.Const(0.0, "late")
        with ops.IfNet("yes") as branch:
            ops.Const(1.0, "late")
    assert "late" in branch.net.Proto().op[-1].output
