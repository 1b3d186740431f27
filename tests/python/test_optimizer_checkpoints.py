"""What a checkpoint keeps of an optimizer's state."""

import numpy as np
import pytest
from harness import assert_same
from linear_models import GRADIENTS, begin, linear_model, step

from caffe_lite.python import core, model_helper, optimizer, workspace
from caffe_lite.python.modeling.initializers import Initializer


@pytest.mark.parametrize("sparse", [False, True])
def test_a_checkpoint_between_two_updates_resumes_exactly(sparse, tmp_path):
    def started():
        with optimizer.accumulate_gradients(model := linear_model(sparse), 2):
            with optimizer.lookahead(model, 2):
                optimizer.build_adam(model, 0.1)
            optimizer.add_model_averaging(model)
        begin(model)
        return model

    def finish(model):
        for g in GRADIENTS[3:]:
            step(model, g)
        return np.array(workspace.FetchBlobs(["w", "w_average"]))

    database, model = {"db": str(tmp_path / "state"), "db_type": "minidb", "absolute_path": 1}, started()
    for g in GRADIENTS[:3]:
        step(model, g)
    workspace.RunOperatorOnce(core.CreateOperator("Save", model.GetTrainingState(), [], **database))
    unbroken, model = finish(model), started()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], model.GetTrainingState(), **database))
    assert_same(finish(model), unbroken, 0)


def overlapping(*owns):
    """Models that each train `w` and a parameter of their own, with gradients of 1."""
    workspace.ResetWorkspace()
    models = {}
    for own in owns:
        model = models[own] = model_helper.ModelHelper(own)
        params = [model.create_param(name, [1], Initializer("ConstantFill"), "WEIGHT") for name in ("w", own)]
        model.AddGradientOperators([model.Add(params, "loss")])
        optimizer.build_sgd(model, 1, momentum=0.5, nesterov=False)
        workspace.RunNetOnce(model.param_init_net)
    return models


def step_of(model):
    before = workspace.FetchBlob("w")
    workspace.RunNetOnce(model.net)
    return (before - workspace.FetchBlob("w")).item()


def on_checkpoint(op_type, folder, models, **arguments):
    state = [] if arguments else list(dict.fromkeys(blob for model in models for blob in model.GetTrainingState()))
    blobs = (state, []) if op_type == "Save" else ([], state)
    database = {"db": str(folder / "checkpoint"), "db_type": "minidb", "absolute_path": 1}
    workspace.RunOperatorOnce(core.CreateOperator(op_type, *blobs, **database, **arguments))


@pytest.mark.parametrize("arguments", [{}, {"load_all": 1}])
@pytest.mark.parametrize("resumed", ["ab", "ba", "a", "b"])
def test_models_with_some_parameters_in_common_keep_their_own_momentum(tmp_path, resumed, arguments):
    models = overlapping("a", "b")
    assert [step_of(models[name]) for name in "aab"] == [1, 1.5, 1]
    on_checkpoint("Save", tmp_path, models.values())
    models = overlapping(*resumed)
    on_checkpoint("Load", tmp_path, models.values(), **arguments)
    assert [step_of(model) for model in models.values()] == [{"a": 1.75, "b": 1.5}[name] for name in resumed]


@pytest.mark.parametrize("arguments", [{}, {"load_all": 1}])
def test_one_models_checkpoint_leaves_anothers_momentum(tmp_path, arguments):
    a, b = overlapping("a", "b").values()
    step_of(a)
    on_checkpoint("Save", tmp_path, [a])
    on_checkpoint("Load", tmp_path, [a], **arguments)
    assert step_of(b) == 1


@pytest.mark.parametrize("arguments", [{}, {"load_all": 1}])
def test_a_checkpoint_restores_only_the_constants_that_were_changed(tmp_path, arguments):
    def started(value):
        optimizer.build_sgd(model := linear_model(), 0.1, allow_lr_injection=True)
        for name in ("kept", "fed"):
            model.param_init_net.ConstantFill([], name, shape=[1], value=value)
        model.param_init_net.Const([f"text {value}"], "text")
        begin(model)
        return model

    model = started(1.0)
    workspace.FeedBlob("fed", np.float32([7]))
    optimizer.set_lr_injection(0.5)
    for value in (2.0, 3.0):
        on_checkpoint("Save", tmp_path, [model])
        on_checkpoint("Load", tmp_path, [model := started(value)], **arguments)
        assert [workspace.FetchBlob(name).item() for name in ("kept", "fed", "lr_injection")] == [value, 7, 0.5]
        assert workspace.FetchBlob("text") == f"text {value}".encode()
