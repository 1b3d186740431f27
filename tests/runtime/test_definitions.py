"""Names that occur twice in an operator's definition."""

import pytest
from harness import assert_same, floats
from training_nets import net_of, op

from caffe_lite.graph.autodiff import backward_pass
from caffe_lite.graph.inference import infer_specs
from caffe_lite.ops import Spec
from caffe_lite.proto.arguments import make_argument
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

X = floats(2, 6)
SPLIT = op("Split", "x", "_ y _", axis=1, split=[1, 2, 3])


def run(*operators):
    workspace = Workspace()
    workspace.feed("x", X)
    workspace.feed("yes", True)
    workspace.run_net_once(net_of(*operators))
    return workspace


@pytest.mark.parametrize("operator", [SPLIT, op("If", "yes", "y y", then_net=net_of(SPLIT))])
def test_the_last_output_of_a_name_gets_the_blob(operator):
    workspace = run(operator)
    assert_same(workspace.fetch("y"), X[:, 1:3])
    assert_same(workspace.fetch("_"), X[:, 3:])


def test_a_predictor_and_inference_agree_with_that():
    net = net_of(SPLIT)
    net.external_output.extend(["y", "_"])
    for got, want in zip(Predictor(b"", net).run({"x": X}), [X[:, 1:3], X[:, 3:]], strict=True):
        assert_same(got, want)
    assert infer_specs([net], {"x": Spec(X.shape)})["_"].shape == (2, 3)


def test_a_gradient_and_an_operator_on_blobs_need_distinct_outputs():
    with pytest.raises(RuntimeError, match=r"Split .*two outputs have the same name"):
        backward_pass([SPLIT], {"y": None})
    with pytest.raises(RuntimeError, match=r"Load .*two outputs have the same name"):
        run(op("Load", "", "a a", db="db", db_type="minidb"))


def test_an_argument_may_be_repeated_but_not_contradicted():
    scale = op("Scale", "x", "y", scale=2.0)
    scale.arg.append(make_argument("scale", 2.0))
    assert_same(run(scale).fetch("y"), 2 * X)
    scale.arg.append(make_argument("scale", 3.0))
    with pytest.raises(RuntimeError, match="argument 'scale' is given twice"):
        run(scale)
