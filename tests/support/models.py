"""Small models on disk, for the tests of `load` and of the command line."""

from pathlib import Path

import numpy as np
from harness import floats

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

EXAMPLE = Path(__file__).parents[2] / "examples" / "fashion_mnist"
WEIGHT, BIAS, X = floats(6, 20), floats(6, seed=1), floats(2, 20, seed=2)


def fill(name, values):
    return make_operator("GivenTensorFill", [], [name], {"shape": values.shape, "values": values})


def stand_in(name, shape):
    return make_operator("ConstantFill", [], [name], {"shape": shape})


def nets(fills, operators, inputs, outputs):
    predict = caffe2_pb2.NetDef(name="predict", op=operators, external_input=inputs, external_output=outputs)
    return caffe2_pb2.NetDef(name="init", op=fills), predict


def linear():
    """y = x @ WEIGHT.T + BIAS."""
    layer = make_operator("FC", ["x", "w", "b"], ["y"])
    return nets([fill("w", WEIGHT), fill("b", BIAS)], [layer], ["x", "w", "b"], ["y"])


def pass_through(channels=3, order="NCHW"):
    """A convolution that leaves an image as it is."""
    weight = np.eye(channels, dtype=np.float32).reshape(
        (channels, -1, 1, 1) if order == "NCHW" else (channels, 1, 1, -1)
    )
    layer = make_operator("Conv", ["data", "w"], ["y"], {"kernel": 1, "order": order})
    return nets([fill("w", weight)], [layer], ["data", "w"], ["y"])


def write(folder, pair, names=("init_net.pb", "predict_net.pb")):
    folder.mkdir(exist_ok=True)
    for net, name in zip(pair, names):
        (folder / name).write_bytes(net.SerializeToString() if name.endswith(".pb") else str(net).encode())
    return folder
