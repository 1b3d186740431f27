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

from caffe_lite.python import optimizer, workspace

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
