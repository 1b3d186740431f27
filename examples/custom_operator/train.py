"""Compiles the SoftShrink operator beside this file, and fits sparse weights through it."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

import caffe_lite
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, model_helper, optimizer, workspace

HERE = Path(__file__).parent
TRUTH = np.array([[2, 0, 0, -1, 0, 0]], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda", "hip"], default="cpu")
    device = core.DeviceOption(getattr(caffe2_pb2, parser.parse_args().device.upper()))

    caffe_lite.load_source(HERE / "soft_shrink.c", kernels=HERE / "soft_shrink.cu")

    with core.DeviceScope(device):
        x = np.random.default_rng(0).standard_normal((64, TRUTH.size), np.float32)
        workspace.FeedBlob("x", x)
        workspace.FeedBlob("y", x @ TRUTH.T)
        model = model_helper.ModelHelper("sparse_regression")
        raw = model.param_init_net.GivenTensorFill([], "raw", shape=TRUTH.shape, values=np.where(TRUTH < 0, -1.0, 1.0))
        model.AddParameter(raw)
        weights = model.net.SoftShrink(raw, "weights", threshold=0.25)
        guess = model.net.MatMul(["x", weights], "guess", trans_b=True)
        loss = model.net.SquaredL2Distance([guess, "y"], "distance").AveragedLoss([], "loss")
        model.AddGradientOperators([loss])
        optimizer.build_sgd(model, base_learning_rate=0.1)

    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 200)
    print("weights:", (workspace.FetchBlob(weights)[0].round(1) + 0.0).tolist())


if __name__ == "__main__":
    main()
