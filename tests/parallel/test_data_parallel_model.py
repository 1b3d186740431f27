"""The ranks of an MPI job run this file as a script."""

import numpy as np
import pytest
from parallel_models import adam, assert_alike, built, feed, forward, parameters, sgd, train
from ranks import mpiexec

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew, core, model_helper, optimizer, rnn_cell, workspace
from caffe_lite.python import data_parallel_model as dpm
from caffe_lite.python.predictor import predictor_exporter, predictor_py_utils
from caffe_lite.python.predictor_constants import predictor_constants


def clipped(model):
    return optimizer.build_sgd(model, 0.5, max_gradient_norm=0.1)


def on_one_device(update):
    return train(built([0], optimizer_builder_fun=update))


@pytest.mark.parametrize("update", [sgd, adam, clipped])
@pytest.mark.parametrize("builder", ["optimizer_builder_fun", "param_update_builder_fun"])
@pytest.mark.parametrize(
    ("devices", "options"),
    [
        ([3, 1], {"use_nccl": True, "optimize_gradient_memory": True}),
        ([0, 1, 2, 3], {"dynamic_memory_management": True}),
        ([0, 1], {"shared_model": True}),
    ],
)
def test_several_devices_give_the_weights_of_one(devices, options, builder, update):
    model = built(devices, combine_spatial_bn=True, **options, **{builder: update})
    found = train(model)
    if options.get("shared_model"):
        assert not workspace.HasBlob("cpu_1/conv_w")
    else:
        assert_alike(parameters(model, -1), found, exactly=True)
    assert_alike(found, on_one_device(update))


@pytest.mark.parametrize("broadcast", [False, True])
def test_the_running_statistics_of_separate_batch_norms(broadcast):
    model = built([0, 1], optimizer_builder_fun=sgd, broadcast_computed_params=broadcast)
    first, second = train(model), parameters(model, 1)
    assert {name for name in first if (first[name] != second[name]).any()} == (
        set() if broadcast else {"bn_rm", "bn_riv"}
    )


def test_a_parameter_from_outside_the_devices_is_updated_once():
    def trained(devices):
        workspace.ResetWorkspace()
        model = model_helper.ModelHelper()
        w = model.param_init_net.ConstantFill([], "w", shape=[1], value=3.0)
        model.AddParameter(w)
        losses = lambda model, scale: [model.net.Scale(model.net.Sqr(w, "square"), "loss", scale=scale)]  # noqa: E731
        dpm.Parallelize_CPU(model, id, losses, lambda model: optimizer.build_sgd(model, 0.25), devices=devices)
        dpm.RunInitNet(model)
        dpm.RunNet(model, 2)
        assert "w" in dpm.GetCheckpointParams(model)
        return workspace.FetchBlob("w").tolist()

    assert trained([0]) == trained([0, 1]) == [0.75]


def test_a_shared_model_reaches_into_step_nets():
    def losses(model, scale):
        states = [model.net.ConstantFill([], name, shape=[1, 2, 3]) for name in "hc"]
        lengths = model.net.ConstantFill([], "lengths", shape=[2], value=4, dtype=core.DataType.INT32)
        x = model.net.ConstantFill([], "x", shape=[4, 2, 3], value=0.5)
        y = rnn_cell.LSTM(model, x, lengths, states, 3, 3, "lstm")[0]
        return [model.net.Scale(model.net.SumElements(y, "sum"), "loss", scale=scale)]

    found = []
    for devices in ([0], [0, 1]):
        workspace.ResetWorkspace()
        model = model_helper.ModelHelper()
        dpm.Parallelize_CPU(model, id, losses, optimizer_builder_fun=sgd, devices=devices, shared_model=True)
        model.param_init_net.set_rand_seed(0)
        dpm.RunInitNet(model)
        dpm.RunNet(model, 2)
        found.append(parameters(model))
    assert_alike(*found)


@pytest.mark.parametrize("shared", [False, True])
def test_a_test_model_reads_the_trained_parameters(shared):
    train(built([0, 1], optimizer_builder_fun=sgd, shared_model=shared))
    model = model_helper.ModelHelper(init_params=False)
    dpm.Parallelize_CPU(model, id, lambda *arguments: forward(*arguments, is_test=True), devices=[0, 1])
    workspace.RunNetOnce(model.net)
    expected = workspace.FetchBlob("cpu_1/fc")
    net, weights = dpm.ExtractPredictorNet(model, ["image", "ids"], ["fc"], core.DeviceOption(caffe2_pb2.CPU))
    for name in ("image", "ids"):
        workspace.FeedBlob(name, workspace.FetchBlob(f"cpu_1/{name}"))
    workspace.RunNetOnce(net)
    assert "cpu_0/conv_w" in weights
    np.testing.assert_array_equal(workspace.FetchBlob("fc"), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer_builder_fun": adam},
        {"optimizer_builder_fun": adam, "shared_model": True},
        {"param_update_builder_fun": adam},
        {"param_update_builder_fun": clipped, "parallelize": dpm.Parallelize_CPU_BMUF, "add_blobs_to_sync": ["bn_rm"]},
    ],
)
def test_a_checkpoint_resumes_training(options, tmp_path):
    model = built([0, 1], **options)
    train(model, range(3))
    saved = dpm.GetCheckpointParams(model)
    assert not any(str(blob).startswith("cpu_1/") for blob in saved)
    meta = predictor_exporter.PredictorExportMeta(model.Proto(), saved, ["cpu_0/image"], ["cpu_0/softmax"])
    predictor_exporter.save_to_db("minidb", tmp_path / "saved", meta)
    expected = train(model, range(3, 6))

    model = built([0, 1], **options)
    described = predictor_exporter.load_from_db(tmp_path / "saved", "minidb")
    for kind in (predictor_constants.PREDICT_INIT_NET_TYPE, predictor_constants.GLOBAL_INIT_NET_TYPE):
        net = core.Net(predictor_py_utils.GetNet(described, kind))
        net.RunAllOnGPU()  # as Caffe2's trainers do, whatever their devices
        workspace.RunNetOnce(net)
    dpm.FinalizeAfterCheckpoint(model)
    assert_alike(train(model, range(3, 6)), expected, exactly=True)


@pytest.mark.parametrize("nesterov", [False, True])
def test_bmuf_follows_its_rule(nesterov):
    options = {"block_learning_rate": 0.8, "nesterov": nesterov, "warmup_iterations": 2, "reset_momentum_sgd": True}
    model = built([0, 1], dpm.Parallelize_CPU_BMUF, param_update_builder_fun=sgd, **options)
    assert_alike(parameters(model, 1), parameters(model), exactly=True)
    dpm.RunWarmup(model)
    common, velocity = workspace.FetchBlob("cpu_0/fc_w"), 0
    for step in range(3):
        feed(model, step)
        workspace.RunNet(model.net, 2)
        apart = workspace.FetchBlobs(["cpu_0/fc_w", "cpu_1/fc_w"])
        dpm.RunNet(model, 0)
        former, velocity = velocity, 0.5 * velocity + 0.8 * (np.mean(apart, 0) - common)
        common = common + velocity - nesterov * 0.5 * (velocity - former)
        assert not np.allclose(*apart)
        assert not workspace.FetchBlob("cpu_1/fc_w_momentum").any()
        for device in range(2):
            np.testing.assert_allclose(workspace.FetchBlob(f"cpu_{device}/fc_w"), common, rtol=1e-5, atol=1e-6)


def test_a_converted_net_joins_each_device():
    other, model = model_helper.ModelHelper(), model_helper.ModelHelper()
    brew.fc(other, other.net.ConstantFill([], "x", shape=[1, 2], value=1.0), "y", 2, 3)

    def append(model, scale):
        model.param_init_net.AppendNet(dpm.ConvertNetForDevice(other.param_init_net))
        model.net.AppendNet(dpm.ConvertNetForDevice(other.net))

    workspace.ResetWorkspace()
    dpm.Parallelize_CPU(model, id, append, devices=[0, 5])
    dpm.AddBlobSync(model, ["y"])
    dpm.RunInitNet(model)
    dpm.RunNet(model, 1)
    np.testing.assert_allclose(workspace.FetchBlob("cpu_5/y")[0], workspace.FetchBlob("cpu_0/y_w").sum(1), 1e-6)


def test_the_learning_rate_can_be_fetched():
    model = built([0, 1], optimizer_builder_fun=adam)
    train(model, range(1))
    assert workspace.FetchBlobs(dpm.GetLearningRateBlobNames(model)) == [np.float32(-0.05)]


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"devices": [0, 0]}, "all different"),
        ({"devices": [0], "param_update_builder_fun": sgd}, "not both"),
        ({"devices": [0], "cpu_device": False, "shared_model": True}, "only CPU devices"),
        ({"devices": [0], "rendezvous": {"num_shards": 2, "shard_id": 1, "engine": "GLOO"}}, "`mpiexec -n 2 "),
    ],
)
def test_refusals(options, pattern):
    with pytest.raises((AssertionError, ValueError, RuntimeError), match=pattern):
        built(optimizer_builder_fun=sgd, **options)


def bmuf(devices, **options):
    return train(built(devices, dpm.Parallelize_CPU_BMUF, param_update_builder_fun=sgd, **options), block=2)


def on_each_rank():
    from caffe_lite import distributed

    rank = distributed.rank()
    meeting = {"kv_handler": "store", "shard_id": rank, "num_shards": 2, "engine": "GLOO"}
    model = built([0, 1], optimizer_builder_fun=adam, combine_spatial_bn=True, rendezvous=meeting)
    np.savez(f"synchronous{rank}", **train(model))
    dpm.Synchronize(model)
    workspace.FeedBlob("cpu_0/fc_b", np.full(3, rank + 1, np.float32))
    dpm.FinalizeAfterCheckpoint(model)
    assert workspace.FetchBlob("cpu_1/fc_b").tolist() == [1, 1, 1]
    np.savez(
        f"separate{rank}", **train(built([0, 1], optimizer_builder_fun=sgd, shared_model=True, rendezvous=meeting))
    )
    np.savez(f"bmuf{rank}", **bmuf([0, 1], rendezvous=meeting, add_blobs_to_sync=["bn_rm", "bn_riv"]))


def test_two_ranks_of_two_devices(tmp_path):
    done = mpiexec(2, __file__, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    expected = {
        "synchronous": on_one_device(adam),
        "separate": train(built(range(4), optimizer_builder_fun=sgd)),
        "bmuf": bmuf(range(4)),
    }
    for name, weights in expected.items():
        first, second = (dict(np.load(tmp_path / f"{name}{rank}.npz")) for rank in range(2))
        assert_alike(second, first, exactly=True)
        assert_alike(first, weights)


if __name__ == "__main__":
    on_each_rank()
