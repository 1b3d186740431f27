import numpy as np
import pytest
from harness import assert_alike, floats

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, gru_cell, model_helper, rnn_cell, workspace


def trained(layer, option):
    workspace.ResetWorkspace()
    with core.DeviceScope(option):
        model = model_helper.ModelHelper("rnn")
        outputs = layer(model, "x", "lengths", None, 5, [6, 4], "net")
        model.AddGradientOperators([model.net.AveragedLoss(blob, blob + "_mean") for blob in outputs[:2]])
        workspace.RunNetOnce(model.param_init_net)
        for seed, name in enumerate(model.params):
            workspace.FeedBlob(name, floats(*workspace.FetchBlob(name).shape, seed=seed))
        workspace.FeedBlob("x", floats(3, 2, 5))
        workspace.FeedBlob("lengths", np.array([3, 2], np.int32))
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 2)
    return [workspace.FetchBlob(blob) for blob in (*outputs, *model.param_to_grad.values())]


@pytest.mark.parametrize("layer", [rnn_cell.LSTM, gru_cell.GRU])
def test_a_recurrent_network_trains_as_on_the_cpu(device, layer):
    kind = getattr(caffe2_pb2, device.partition(":")[0].upper())
    found, expected = (trained(layer, core.DeviceOption(each)) for each in (kind, caffe2_pb2.CPU))
    for got, want in zip(found, expected, strict=True):
        assert_alike(got, want, 1e-4)
