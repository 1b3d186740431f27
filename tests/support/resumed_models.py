"""Small models to checkpoint. Run as a script with the released version (38c2745), it wrote python/released/."""

import sys
from pathlib import Path

import numpy as np

from caffe_lite.python import brew, core, model_helper, optimizer, workspace

RELEASED = Path(__file__).parent.parent / "python" / "released"
SAVED_AFTER = 7  # runs: in the middle of an accumulation, and of a Lookahead stretch


def with_gradients(name):
    model = model_helper.ModelHelper()
    y = brew.fc(model, "x", name, 2, 1, weight_init=("ConstantFill", {"value": 1.0}))
    model.AddGradientOperators([model.AveragedLoss(model.Sqr(y, f"{name}_square"), f"{name}_loss")])
    return model


def everything(name, decay=0.1, own_decay=0.2, clip=2.0, alpha=0.5, start=1):
    model = with_gradients(name)
    brew.add_weight_decay(model, own_decay)
    with optimizer.accumulate_gradients(model, 2):
        optimizer.add_weight_decay(model, decay)
        with optimizer.lookahead(model, 2, alpha):
            optimizer.build_adam(model, 0.1, max_gradient_norm=clip, policy="step", stepsize=2, gamma=0.5)
        optimizer.add_model_averaging(model, 1, start)
    return model


def rms_prop(name):
    optimizer.build_rms_prop(model := with_gradients(name), 0.1, policy="exp", gamma=0.9)
    return model


def begin(*models):
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", np.float32([[1, 2]]))
    for model in models:
        workspace.RunNetOnce(model.param_init_net)
    return models


def train(models, runs):
    for _ in range(runs):
        for model in models:
            workspace.RunNetOnce(model.net)


def state_of(*models):
    return list(dict.fromkeys(blob for model in models for blob in model.GetTrainingState()))


def save(path, blobs):
    workspace.RunOperatorOnce(core.CreateOperator("Save", blobs, [], db=str(path), db_type="minidb", absolute_path=1))


def load(path, blobs=(), **options):
    arguments = {"db": str(path), "db_type": "minidb", "absolute_path": 1, "load_all": not blobs, **options}
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], blobs, **arguments))


if __name__ == "__main__":
    for file, models in {
        "everything": [everything("a")],
        "rms_prop": [rms_prop("a")],
        "two_models": [everything("a"), everything("b")],
    }.items():
        train(begin(*models), SAVED_AFTER)
        save(Path(sys.argv[1]) / f"{file}.minidb", state_of(*models))
