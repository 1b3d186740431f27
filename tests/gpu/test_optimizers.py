import numpy as np
from harness import assert_alike, floats

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, core, model_helper, optimizer, workspace


def trained(option):
    workspace.ResetWorkspace()
    with core.DeviceScope(option):
        model = model_helper.ModelHelper()
        y = brew.fc(model, "x", "y", 3, 2, weight_init=("GivenTensorFill", {"values": floats(2, 3)}))
        model.AddGradientOperators([model.SoftmaxWithLoss([y, "label"], ["softmax", "loss"])[1]])
        workspace.FeedBlob("x", floats(4, 3))
        workspace.FeedBlob("label", np.int32([0, 1, 1, 0]))
    with optimizer.accumulate_gradients(model, 2):
        with optimizer.lookahead(model, 2):
            optimizer.add_weight_decay(model, 0.1)
            optimizer.build_adam(model, 0.1, max_gradient_norm=0.1)
        averages = optimizer.add_model_averaging(model)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)
    workspace.RunNet(model.net, 6)
    with averages.applied():
        return workspace.FetchBlob("y_w"), workspace.C.Workspace.current.runtime.get_blob("y_w").get().device


def test_a_model_trains_as_on_the_cpu(device):
    kind = caffe2_pb2.CUDA if device.startswith("cuda") else caffe2_pb2.HIP
    weights, place = trained(core.DeviceOption(kind))
    assert place == device
    assert_alike(weights, trained(core.DeviceOption(caffe2_pb2.CPU))[0], 1e-4)
