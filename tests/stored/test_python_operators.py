import traceback

import numpy as np
import pytest
from harness import assert_same, floats

from caffe_lite.python import core, workspace

X = floats(2, 3)


@pytest.fixture(autouse=True)
def _fed(_in_a_new_folder_and_workspace):
    workspace.FeedBlob("x", X)


def test_tensor_methods():
    kept = []

    def function(inputs, outputs):
        kept.append(inputs[0].data)
        outputs[0].reshape(inputs[0].shape)
        outputs[0].data[0] = 1
        outputs[1].init([2], core.DataType.INT64)
        outputs[2].feed(np.array(["text"]))
        outputs[3].reshape([6])
        outputs[3].feed(np.tile(inputs[0].fetch(), 1000))

    workspace.RunOperatorOnce(core.CreatePythonOperator(function, "x", ["a", "b", "c", "x"]))
    assert_same(workspace.FetchBlob("a"), np.float32([[1, 1, 1], [0, 0, 0]]))
    assert_same(workspace.FetchBlob("b"), np.int64([0, 0]))
    assert workspace.FetchBlob("c").tolist() == [b"text"]
    assert_same(workspace.FetchBlob("x"), np.tile(X.ravel(), 1000))
    assert_same(kept[0], X)


def test_gradients_of_chosen_blobs():
    def forward(inputs, outputs):
        outputs[0].feed(inputs[0].data)
        outputs[1].feed(inputs[0].data * inputs[1].data)

    def backward(inputs, outputs):
        scale, _, _, _, gradient = inputs
        (result,) = outputs
        result.feed(scale.data * gradient.data)

    workspace.FeedBlob("scale", 2 * X)
    net = core.Net("net")
    _, y = net.Python(forward, backward, grad_input_indices=[1], grad_output_indices=[1])(["scale", "x"], 2)
    gradients = net.AddGradientOperators([y])
    workspace.RunNetOnce(net)
    assert "scale" not in gradients
    assert_same(workspace.FetchBlob(gradients["x"]), 2 * X)


def test_objects_builders_and_the_workspace():
    class Scaling:
        def __init__(self, factor):
            self.factor = factor

        def forward(self, inputs, outputs, ws):
            outputs[0].feed(self.factor * ws.blobs["x"].fetch())

        def backward(self, inputs, outputs, ws):
            outputs[0].feed(self.factor * inputs[2].data)

    net = core.Net("net")
    net.AddGradientOperators([net.Python(3, python_func_type=Scaling, pass_workspace=True)("x", "y")])
    net.Python((lambda factor: Scaling(factor).forward, [], {"factor": 5}), pass_workspace=True)([], "z")
    workspace.RunNetOnce(net)
    for name, want in {"y": 3 * X, "z": 5 * X, "x_grad": np.full_like(X, 3)}.items():
        assert_same(workspace.FetchBlob(name), want)


def test_an_exception_keeps_its_type_and_traceback_through_nested_nets():
    def failing(inputs, outputs):
        raise KeyError("mine")

    inner, outer = core.Net("inner"), core.Net("outer")
    inner.Python(failing)("x", [])
    outer.If(outer.Const(True), [], then_net=inner.Proto())
    with pytest.raises(KeyError, match="mine") as caught:
        workspace.RunPlan(core.execution_step("step", outer))
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "failing"


def test_a_function_without_a_gradient_says_so():
    net = core.Net("net")
    with pytest.raises(RuntimeError, match="give it grad_f"):
        net.AddGradientOperators([net.Python(print)("x", "y")])
