"""training.py's models as a Caffe2 program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from caffe2.python import brew, model_helper, optimizer, rnn_cell, workspace

from suites import training_data as data


def lenet(model: Any) -> None:
    x = brew.conv(model, "data", "conv1", 1, 20, kernel=5, no_gradient_to_input=1)
    x = brew.max_pool(model, x, "pool1", kernel=2, stride=2)
    x = brew.max_pool(model, brew.conv(model, x, "conv2", 20, 50, kernel=5), "pool2", kernel=2, stride=2)
    x = brew.relu(model, brew.fc(model, x, "fc3", 800, 500), "fc3")
    model.SoftmaxWithLoss([brew.fc(model, x, "fc4", 500, 10), "label"], ["softmax", "loss"])


def resnet18(model: Any) -> None:
    def normed(x: Any, name: str, inputs: int, outputs: int, kernel: int, stride: int, **more: int) -> Any:
        x = brew.conv(model, x, name, inputs, outputs, kernel, stride=stride, pad=kernel // 2, no_bias=1, **more)
        return brew.spatial_bn(model, x, f"{name}_bn", outputs, is_test=False)

    x = normed("data", "stem", 3, 64, 7, 2, no_gradient_to_input=1)
    x, inputs = brew.max_pool(model, brew.relu(model, x, x), "pool", kernel=3, stride=2, pad=1), 64
    for outputs in data.RESNET_STAGES:
        for name in (f"a{outputs}", f"b{outputs}"):
            stride = outputs // inputs
            y = normed(x, f"{name}_1", inputs, outputs, 3, stride)
            y = normed(brew.relu(model, y, y), f"{name}_2", outputs, outputs, 3, 1)
            y = brew.sum(model, [y, normed(x, f"{name}_0", inputs, outputs, 1, stride) if stride > 1 else x], name)
            x, inputs = brew.relu(model, y, y), outputs
    x = brew.average_pool(model, x, "mean", global_pooling=True)
    model.SoftmaxWithLoss([brew.fc(model, x, "fc", inputs, 1000), "label"], ["softmax", "loss"])


def dlrm(model: Any) -> None:
    def mlp(x: Any, name: str, sizes: Sequence[int]) -> Any:
        for at in range(1, len(sizes)):
            x = brew.fc(model, x, f"{name}{at}", sizes[at - 1], sizes[at])
            x = brew.relu(model, x, x) if sizes[at] > 1 else x
        return x

    features = [mlp("data", "bottom", data.BOTTOM)]
    for at in range(data.TABLES):
        table = model.param_init_net.ConstantFill([], f"table{at}", shape=[data.TABLE_ROWS, data.ROW_WIDTH])
        model.AddParameter(table)
        features.append(model.net.SparseLengthsSum([table, f"ids{at}", "lengths"], f"bag{at}"))
    stacked, _ = model.net.Concat(features, ["stacked", "stacked_sizes"], axis=1, add_axis=1)
    dots = model.net.Flatten(model.net.BatchMatMul([stacked, stacked], "dots", trans_b=1), "flat")
    x, _ = model.net.Concat([features[0], model.net.BatchGather([dots, "pairs"], "picked")], ["x", "x_sizes"], axis=1)
    model.net.AveragedLoss(model.net.SigmoidCrossEntropyWithLogits([mlp(x, "top", data.TOP), "label"], "each"), "loss")


def lstm(model: Any) -> None:
    x = rnn_cell.LSTM(model, "data", "lengths", ("hidden", "cell"), data.LSTM_INPUTS, data.LSTM_UNITS, scope="lstm")[0]
    x = brew.fc(model, x, "fc", data.LSTM_UNITS, data.LSTM_CLASSES, axis=2)
    x, _ = model.net.Reshape(x, ["logits", "old_shape"], shape=[-1, data.LSTM_CLASSES])
    model.SoftmaxWithLoss([x, "label"], ["softmax", "loss"])


def transformer(model: Any) -> None:
    net, width, depth = model.net, data.WIDTH, data.WIDTH // data.HEADS

    def normed(x: Any, name: str) -> Any:
        scale, shift = (model.param_init_net.ConstantFill([], f"{name}_{kind}", shape=[width]) for kind in "sb")
        model.AddParameter(scale)
        model.AddParameter(shift)
        return net.LayerNorm([x, scale, shift], 3, axis=1, epsilon=1e-5, elementwise_affine=True)[0]

    def heads(x: Any, name: str) -> Any:
        x, _ = net.Reshape(brew.fc(model, x, name, width, width), 2, shape=[-1, data.TOKENS, data.HEADS, depth])
        return net.Transpose(x, axes=[0, 2, 1, 3])

    x = "data"
    for at in range(data.BLOCKS):
        y = normed(x, f"first{at}")
        query, key, value = (heads(y, f"{name}{at}") for name in ("query", "key", "value"))
        weights = net.Softmax(net.Scale(net.BatchMatMul([query, key], trans_b=1), scale=depth**-0.5), axis=3)
        y, _ = net.Reshape(net.Transpose(net.BatchMatMul([weights, value]), axes=[0, 2, 1, 3]), 2, shape=[-1, width])
        x = net.Sum([x, brew.fc(model, y, f"out{at}", width, width)], 1)
        y = net.Gelu(brew.fc(model, normed(x, f"second{at}"), f"up{at}", width, 4 * width))
        x = net.Sum([x, brew.fc(model, y, f"down{at}", 4 * width, width)], 1)
    model.SoftmaxWithLoss([brew.fc(model, x, "fc", width, data.VOCABULARY), "label"], ["softmax", "loss"])


MODELS = {"lenet": lenet, "resnet18": resnet18, "dlrm": dlrm, "lstm": lstm, "transformer": transformer}


def forward(name: str) -> Any:
    model = model_helper.ModelHelper(name=name, arg_scope={"order": "NCHW", "use_cudnn": False})
    MODELS[name](model)
    return model


def trainer(name: str) -> Any:
    model = forward(name)
    model.AddGradientOperators(["loss"])
    if name == "dlrm":
        optimizer.build_adagrad(model, data.RATE / 10, epsilon=data.EPSILON)
    else:
        optimizer.build_sgd(model, data.RATE, policy="fixed", momentum=data.MOMENTUM, nesterov=0)
    return model


def prepare(name: str) -> Callable[[], float]:
    """Gives the function that takes one step and returns its loss."""
    workspace.ResetWorkspace()
    model = trainer(name)
    workspace.RunNetOnce(model.param_init_net)
    for parameter in map(str, model.GetParams()):
        workspace.FeedBlob(parameter, data.initial(parameter, workspace.FetchBlob(parameter).shape))
    for blob, array in data.batch_for(name).items():
        workspace.FeedBlob(blob, array)
    workspace.CreateNet(model.net)

    def step() -> float:
        workspace.RunNet(model.net.Name())
        return float(workspace.FetchBlob("loss"))

    return step
