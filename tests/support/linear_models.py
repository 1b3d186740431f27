"""A model whose gradient is what it is fed, for the optimizers' tests."""

import numpy as np
from harness import floats

from caffe_lite.python import model_helper, workspace
from caffe_lite.python.modeling.initializers import Initializer

START, GRADIENTS = floats(4, 3), floats(6, 4, 3)
ALL_ROWS = np.int32([2, 0, 3, 1])


def linear_model(sparse=False):
    workspace.ResetWorkspace()
    model = model_helper.ModelHelper()
    w = model.create_param("w", START.shape, Initializer("ConstantFill"), "WEIGHT")
    product = model.Mul([model.Gather([w, "ids"], "rows") if sparse else w, "x"], "product")
    model.AddGradientOperators([model.SumElements(product, "loss")])
    return model


def begin(model):
    workspace.RunNetOnce(model.param_init_net)
    workspace.FeedBlob("w", START)
    workspace.CreateNet(model.net, overwrite=True, input_blobs=["x", "ids"])


def step(model, x, ids=ALL_ROWS):
    workspace.FeedBlob("x", x)
    workspace.FeedBlob("ids", ids)
    workspace.RunNet(model.net)
    return workspace.FetchBlob("w")


def history(model, sparse=False, gradients=GRADIENTS):
    begin(model)
    return np.array([step(model, g[ALL_ROWS] if sparse else g) for g in gradients])
