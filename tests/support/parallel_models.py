"""A small model with batch norm and a table, trained by `data_parallel_model` on shares of the same batches."""

import numpy as np

from caffe_lite.python import brew, core, data_parallel_model, model_helper, optimizer, workspace

BATCH = 8


def forward(model, loss_scale, is_test=False):
    x = brew.conv(model, "image", "conv", 3, 4, kernel=3, no_bias=True)
    x = brew.spatial_bn(model, x, "bn", 4, is_test=is_test, momentum=0.8)
    table = core.ScopedBlobReference("table")
    if model.init_params:
        model.param_init_net.GaussianFill([], table, shape=[9, 4])
    model.AddParameter(table)
    x = brew.fc(model, brew.tanh(model, x, x), "hidden", 4, 4)
    x = brew.fc(model, model.net.Add([x, model.net.Gather([table, "ids"], "rows")], "both"), "fc", 4, 3)
    loss = model.net.SoftmaxWithLoss([x, "label"], ["softmax", "loss"])[1]
    return [model.net.Scale(loss, "scaled_loss", scale=loss_scale)]


def sgd(model):
    return optimizer.build_sgd(model, 0.5, momentum=0.9, sparse_dedup_aggregator="sum")


def adam(model):
    return optimizer.build_adam(model, 0.05, sparse_dedup_aggregator="sum", policy="step", stepsize=2, gamma=0.5)


def built(devices, parallelize=data_parallel_model.Parallelize_CPU, **options):
    """In a new workspace, after its init net. Each device, and each rank, would draw other weights."""
    workspace.ResetWorkspace()
    optimizer.reset_optimizer_instance_count()
    model = model_helper.ModelHelper("model")
    parallelize(model, lambda model: None, forward, devices=devices, **options)
    fills = [operator for operator in model.InitProto().op if operator.type != "CreateCommonWorld"]
    for seed, fill in enumerate(fills, 1000 * options.get("rendezvous", {}).get("shard_id", 0)):
        fill.device_option.random_seed = seed
    feed(model, 0)
    data_parallel_model.RunInitNet(model)
    return model


def feed(model, step):
    """The devices' statistics differ."""
    rng, devices = np.random.default_rng(step), model.GetDevices()
    images = rng.normal(np.arange(BATCH)[:, None, None, None], 1, (BATCH, 3, 3, 3)).astype(np.float32)
    batch = {"image": images, "ids": rng.integers(9, size=BATCH), "label": rng.integers(3, size=BATCH, dtype=np.int32)}
    meeting = model._rendezvous or {"shard_id": 0, "num_shards": 1}
    for name, values in batch.items():
        own = np.split(values, meeting["num_shards"])[meeting["shard_id"]]
        for device, share in zip(devices, np.split(own, len(devices))):
            option = core.DeviceOption(model._device_type, device)
            workspace.FeedBlob(f"{model._device_prefix}_{device}/{name}", share, option)


def train(model, steps=range(3), block=1):
    for step in steps:
        feed(model, step)
        data_parallel_model.RunNet(model, block)
    return parameters(model)


def parameters(model, place=0):
    prefix = f"{model._device_prefix}_{model.GetDevices()[place]}/"
    return {data_parallel_model.stripBlobName(blob): workspace.FetchBlob(blob) for blob in model.GetAllParams(prefix)}


def assert_alike(found, expected, exactly=False):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        tolerances = {"rtol": 0} if exactly else {"rtol": 1e-4, "atol": 1e-5}
        np.testing.assert_allclose(found[name], values, err_msg=name, **tolerances)
