import traceback

import numpy as np
import pytest
from harness import Case, floats

from caffe_lite import FunctionSchema, custom_operator, functional
from caffe_lite.ops import Spec
from caffe_lite.python import core, workspace


def define_power():
    @custom_operator
    def Power(X, shift=None, *, exponent: int = 3):
        """X to a whole power."""
        return X**exponent + (0 if shift is None else shift)

    @Power.gradient(outputs="dX")
    def _(X, dY, *, exponent):
        return exponent * X ** (exponent - 1) * dY

    return Power


@pytest.mark.parametrize("with_shapes", [False, True])
def test_it_passes_the_harness_like_a_built_in_operator(with_shapes):
    power = define_power()
    if with_shapes:
        power.infer(lambda x, *_: x)
    Case("Power", [floats(4, 5)], lambda x: x**4, exponent=4).check()
    assert power(2, 1) == 9
    assert str(FunctionSchema("Power")) == "Power(Tensor X, Tensor? shift=None, *, int exponent=3) -> (Tensor Y)"
    assert functional.Power.__doc__.startswith("X to a whole power.")


def test_shapes_and_flops_are_inferred():
    @custom_operator(outputs="low high")
    def Bounds(X, *, axes: list[int]):
        return X.min(axes), X.max(axes)

    Bounds.infer(lambda x, *, axes: [Spec([n for at, n in enumerate(x.shape) if at not in axes])] * 2)
    Bounds.flops(lambda x: 2 * x.size)
    net = core.Net("bounds")
    net.Bounds("x", ["low", "high"], axes=[0, 2])
    workspace.FeedBlob("x", floats(2, 3, 4))
    assert workspace.InferShapesAndTypes([net])[0]["high"] == [3]
    assert workspace.GetOperatorCost(net.Proto().op[0], ["x"])[0] == 48


def test_a_new_definition_replaces_the_old_one_and_its_gradient():
    define_power()
    assert functional.Power([2.0]).numpy() == 8
    custom_operator(name="Power")(lambda X: -X)
    assert functional.Power([2.0]).numpy() == -2
    net = core.Net("again")
    with pytest.raises(RuntimeError, match=r"Power.*no gradient"):
        net.AddGradientOperators([net.Power("x", "y")])


def test_its_exception_keeps_its_traceback():
    @custom_operator
    def Broken(X):
        return {}["missing"]

    with pytest.raises(RuntimeError, match=r"Broken.*KeyError") as caught:
        functional.Broken([1.0])
    assert 'return {}["missing"]' in "".join(traceback.format_exception(caught.value))


def test_it_cannot_write_to_its_inputs():
    custom_operator(name="Vandal")(lambda X: X.fill(0))
    x = np.ones(3, np.float32)
    with pytest.raises(RuntimeError, match="read-only"):
        functional.Vandal(x)
    assert x.all()


def test_results_are_held_to_what_was_inferred():
    liar = custom_operator(name="Liar")(lambda X: X[1:])
    liar.infer(lambda x: x)
    with pytest.raises(RuntimeError, match=r"returned float32\[2\], but its infer function gave .*float32\[3\]"):
        functional.Liar([1.0, 2.0, 3.0])
    custom_operator(name="Short", outputs="A B")(lambda X: X)
    with pytest.raises(RuntimeError, match="returned 1 arrays, not 2"):
        functional.Short([1.0])


def test_float64_stays_only_where_an_input_has_it():
    custom_operator(name="Average")(lambda X: X.astype(float).mean())
    assert [functional.Average(np.ones(2, dtype)).dtype for dtype in ("f4", "f8")] == [np.float32, np.float64]


def test_bad_definitions_are_refused():
    with pytest.raises(ValueError, match="Relu is a built-in operator"):
        custom_operator(name="Relu")(lambda X: X)
    with pytest.raises(TypeError, match="arguments go after a"):
        custom_operator(name="Scaled")(lambda X, scale=2: X)
    with pytest.raises(TypeError, match="annotate argument 'scale'"):
        custom_operator(name="Scaled")(lambda X, *, scale: X)
    with pytest.raises(ValueError, match="'grad' is not one of X, Y, dY, shift"):
        define_power().gradient(lambda X, grad: X)


def test_a_net_for_a_newer_version_is_refused():
    custom_operator(name="Smooth", changes={2: "Takes `width`.", 3: "Keeps the edges."})(lambda X: X)
    saved = core.CreateOperator("Smooth", "x", "y")
    assert saved.op_version == 3
    workspace.FeedBlob("x", floats(2))
    workspace.RunOperatorOnce(saved)
    custom_operator(name="Smooth", changes={2: "Takes `width`."})(lambda X: X)
    with pytest.raises(RuntimeError, match=r"Smooth.*needs version 3 of the operator, but this is 2"):
        workspace.RunOperatorOnce(saved.SerializeToString())


def test_built_in_operators_record_versions_above_the_first():
    assert not core.CreateOperator("Relu", "x", "y").HasField("op_version")
    assert (
        core.CreateOperator("ConvTranspose", ["x", "w"], "y").op_version == FunctionSchema("ConvTranspose").version == 2
    )
