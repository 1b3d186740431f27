import numpy as np
import pytest
from harness import assert_same
from resumed_models import (
    RELEASED,
    SAVED_AFTER,
    begin,
    everything,
    load,
    rms_prop,
    save,
    state_of,
    train,
    with_gradients,
)

from caffe_lite.python import model_helper, optimizer, workspace
from caffe_lite.python.modeling.initializers import Initializer

CHANGES = [{"decay": 0.7}, {"own_decay": 0.7}, {"clip": 0.1}, {"alpha": 0.9}, {"start": 3}]


def learnt(name):
    blobs = [f"{name}_w", f"{name}_b", f"{name}_w_average"]
    return np.concatenate([workspace.FetchBlob(blob).ravel() for blob in blobs if workspace.HasBlob(blob)])


def alone(model, name, runs):
    train(begin(model), runs)
    return learnt(name)


@pytest.mark.parametrize("load_all", [False, True])
@pytest.mark.parametrize("build", [everything, rms_prop])
def test_a_checkpoint_of_the_released_version_resumes(build, load_all):
    expected, models = alone(build("a"), "a", SAVED_AFTER + 6), begin(build("a"))
    load(RELEASED / f"{build.__name__}.minidb", [] if load_all else state_of(*models))
    train(models, 6)
    assert_same(learnt("a"), expected)


def test_it_also_resumes_with_a_weight_decay_that_was_dropped():
    optimizer.build_adam(model := with_gradients("a"), 0.1, weight_decay=0.5)
    load(RELEASED / "everything.minidb", state_of(*begin(model)))
    assert workspace.FetchBlob("optimizer_iteration") == SAVED_AFTER // 2


@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize("released", [False, True])
def test_the_settings_of_the_program_win(released, change, tmp_path):
    train(old := begin(everything("a")), SAVED_AFTER)
    save(tmp_path / "state", state_of(*old))
    train([everything("a", **change)], 6)
    expected = learnt("a")
    assert abs(expected - alone(everything("a"), "a", SAVED_AFTER + 6)).max() > 1e-4

    models = begin(everything("a", **change))
    load(RELEASED / "everything.minidb" if released else tmp_path / "state")
    train(models, 6)
    assert_same(learnt("a"), expected)


def counted(model):
    """The count that a model's next update uses."""
    train([model], 1)
    return workspace.FetchBlob("optimizer_iteration").item()


@pytest.mark.parametrize("build", [everything, rms_prop])
def test_models_that_take_turns_train_as_each_does_alone(build):
    a, b = build("a"), build("b")
    expected = alone(a, "a", 9), alone(b, "b", 18)
    begin(a, b)
    train([a, b, b], 9)
    assert_same(np.array([learnt("a"), learnt("b")]), np.array(expected), 0)


def test_each_model_has_its_own_settings():
    changes = {name: value for change in CHANGES for name, value in change.items()}
    a, b = everything("a"), everything("b", **changes)
    expected = alone(a, "a", 12), alone(b, "b", 12)
    train(begin(a, b), 12)
    assert_same(np.array([learnt("a"), learnt("b")]), np.array(expected), 0)


def test_models_with_one_trunk_accumulate_apart():
    def with_head(name):
        model = model_helper.ModelHelper()
        ones = Initializer("ConstantFill", value=1.0)
        model.AddGradientOperators([model.Add([model.create_param(each, [1], ones) for each in ("trunk", name)])])
        with optimizer.accumulate_gradients(model, 2):
            optimizer.build_sgd(model, 0.25 if name == "a" else 0.5)
        return model

    train(begin(with_head("a"), with_head("b")), 2)
    assert workspace.FetchBlobs(["trunk", "a", "b"]) == [0.25, 0.75, 0.5]


@pytest.mark.parametrize("load_all", [False, True])
def test_two_models_resume_from_their_own_files_in_any_order(load_all, tmp_path):
    a, b = begin(everything("a"), everything("b"))
    train([a, b, b], 5)
    save(tmp_path / "a", state_of(a))
    save(tmp_path / "b", state_of(b))
    train([a, b], 6)
    expected = np.array([learnt("a"), learnt("b")])

    b, a = begin(everything("b"), everything("a"))
    for name, model in (("a", a), ("b", b)):
        load(tmp_path / name, [] if load_all else state_of(model))
    train([a, b], 6)
    assert_same(np.array([learnt("a"), learnt("b")]), expected, 0)


@pytest.mark.parametrize("how", ["state", "all", "names"])
def test_two_models_both_go_on_from_the_counts_that_they_shared_in_the_released_version(how):
    a, b = begin(everything("a"), everything("b"))
    blobs = {"state": state_of(a, b), "all": [], "names": ["optimizer_iteration", "accumulation"]}[how]
    load(RELEASED / "two_models.minidb", blobs)
    counts = [workspace.FetchBlob(blob) for blob in state_of(a, b) if str(blob).startswith("accumulation@")]
    assert counts == [2 * SAVED_AFTER] * 2
    assert [counted(model) for model in (a, a, b, b)][1::2] == [SAVED_AFTER + 1] * 2


@pytest.mark.parametrize("load_all", [False, True])
def test_the_count_goes_on_when_fewer_parameters_are_trained(load_all, tmp_path):
    train(old := begin(rms_prop("a")), 5)
    save(tmp_path / "state", state_of(*old))
    optimizer.build_sgd(model := with_gradients("a"), 0.1, parameters=["a_b"])
    begin(model)
    for _ in range(2):
        load(tmp_path / "state", [] if load_all else state_of(model))
        assert counted(model) == 6


def test_feeding_the_iteration_sets_the_count():
    (model,) = begin(rms_prop("a"))
    for count in (100, 0):
        workspace.FeedBlob("optimizer_iteration", np.int64([count]))
        assert [counted(model), counted(model)] == [count + 1, count + 2]


@pytest.mark.parametrize("periodic", [optimizer.accumulate_gradients, optimizer.lookahead])
def test_a_new_period_starts_whole(periodic, tmp_path):
    def build(period):
        with periodic(model := with_gradients("a"), period):
            optimizer.build_sgd(model, 0.01)
        return model

    train(old := begin(build(2)), 4)
    save(tmp_path / "state", state_of(*old))
    results = []
    for blobs in (old[0].params, []):
        models = begin(build(3))
        load(tmp_path / "state", blobs)
        train(models, 3)
        results.append(learnt("a"))
    assert_same(*results, 0)
