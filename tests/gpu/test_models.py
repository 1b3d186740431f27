"""Whole models on a GPU: their results, and by the stand-in's counts what crosses between the host and the card."""

import numpy as np
import pytest
from cards import workspace_on
from harness import assert_alike, floats, integers
from nets import Model

from caffe_lite.ops.execution.devices import move_net, option_for
from caffe_lite.python import brew, core, model_helper, optimizer, workspace


def squeezenet(size):
    """Version 1.1, with its 26 convolutions."""
    m = Model()

    def layer(x, inputs, outputs, kernel=1, **arguments):
        y = m.conv(x, inputs, outputs, kernel, **arguments)
        return m.Relu(y, to=y)

    x, channels = layer(m.input(1, 3, size, size), 3, 64, 3, stride=2, pad=0), 64
    for index, width in enumerate([16, 16, 32, 32, 48, 48, 64, 64]):
        if index in (0, 2, 4):
            x = m.MaxPool(x, kernel=3, stride=2, legacy_pad=3)
        x = layer(x, channels, width)
        x = m.Concat(layer(x, width, 4 * width), layer(x, width, 4 * width, 3), to=[f"fire{index}", f"sizes{index}"])
        channels = 8 * width
    x = m.Dropout(x, ratio=0.5, is_test=1, to=[x, "mask"])
    m.Softmax(m.AveragePool(layer(x, channels, 1000), global_pooling=1), to="scores")
    return m


def test_squeezenets_layers_copy_nothing_to_the_host(device, request):
    m = squeezenet(35)
    (expected,) = m.predictor("scores").run(m.feeds)
    move_net(m.net, device)
    predictor = m.predictor("scores")
    space = workspace_on(device, **m.feeds, **predictor.weights())
    net = space.make_net(m.net)
    net.run()
    assert_alike(space.fetch("scores"), expected, 1e-4)
    assert_alike(predictor.run(m.feeds)[0], expected, 1e-4)

    stand_in = request.getfixturevalue("stand_in")
    with stand_in.counting() as counts:
        space.make_net(m.net).run()
    assert (counts["download"], counts["wait"]) == (0, 0)
    assert counts["launch"] >= 26 + 26 + 3 + 2  # convolutions, Relus, MaxPools, and the head
    with stand_in.counting() as fused:
        predictor.run(m.feeds)
    assert (fused["upload"], fused["download"], fused["wait"]) == (1, 1, 1)  # the image, and the scores
    assert 26 <= fused["launch"] <= counts["launch"] - 26


def trained(device, build_optimizer, initial):
    """The losses of five steps. The first call fills `initial` with the parameters that later ones start from."""
    workspace.ResetWorkspace()
    with core.DeviceScope(option_for(device)):
        model = model_helper.ModelHelper("train")
        x = brew.conv(model, "data", "conv", 2, 4, kernel=3, no_bias=True)
        x = brew.spatial_bn(model, x, "norm", 4, is_test=False)
        x = brew.max_pool(model, brew.relu(model, x, x), "pool", kernel=2, stride=2)
        _, loss = model.SoftmaxWithLoss([brew.fc(model, x, "fc", 36, 5), "label"], ["softmax", "loss"])
        model.AddGradientOperators([loss])
        build_optimizer(model)
        workspace.RunNetOnce(model.param_init_net)
        for name in map(str, model.params):
            workspace.FeedBlob(name, initial.setdefault(name, workspace.FetchBlob(name)))
        workspace.FeedBlob("data", floats(6, 2, 8, 8))
        workspace.FeedBlob("label", integers(6, below=5))
    workspace.CreateNet(model.net)
    losses = [workspace.RunNet(model.net) and workspace.FetchBlob(loss) for _ in range(5)]
    workspace.ResetWorkspace()
    return np.array(losses)


@pytest.mark.parametrize(
    "build_optimizer",
    [lambda model: optimizer.build_sgd(model, 0.05, momentum=0.9), lambda model: optimizer.build_adam(model, 0.01)],
    ids=["sgd", "adam"],
)
def test_training_follows_the_cpu_without_a_fallback(device, build_optimizer):
    initial = {}
    expected = trained("cpu", build_optimizer, initial)
    assert expected[-1] < expected[0]
    assert_alike(trained(device, build_optimizer, initial), expected, 1e-4)
