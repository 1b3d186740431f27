"""Transformers, and training steps of DLRM and an LSTM, stay on the card: any fallback is an error here."""

import numpy as np
import pytest
from harness import assert_alike, floats, i32, integers
from nets import label

import caffe_lite
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.python import brew, core, model_helper, optimizer, rnn_cell, workspace
from caffe_lite.python.modeling import initializers

transformers = pytest.importorskip("onnx_transformers")


def on_both(build, device, tmp_path, **options):
    (path := tmp_path / "model.onnx").write_bytes(build().SerializeToString())
    return caffe_lite.load(path), caffe_lite.load(path, device=device, **options)


def compare(models, *inputs):
    expected, found = (model.run(list(inputs)) for model in models)
    for got, want in zip(found, expected, strict=True):
        assert_alike(got, want, 1e-4)
    return found


def attentions(model):
    return sum(label(node) == "Attention" for stage in model.stages() for node in stage.graph.nodes)


def sentences(batch, tokens, seed=0):
    ids = integers(batch, tokens, below=transformers.WORDS, dtype=np.int64, seed=seed)
    return ids, (np.arange(tokens) < tokens - 2 * np.arange(batch)[:, None]).astype(np.int64)


def test_an_encoder(device, tmp_path, request):
    models = on_both(transformers.encoder, device, tmp_path)
    for seed, sizes in enumerate([(2, 9), (1, 67), *[(3, 7)] * 4]):  # the last ones are replayed
        compare(models, *sentences(*sizes, seed))
    assert attentions(models[1]) == 2
    with request.getfixturevalue("stand_in").counting() as counts:
        models[1].run(list(sentences(3, 7)))
    assert (counts["upload"], counts["wait"]) == (2, 1)


def test_a_steady_call_of_an_encoder_is_one_graph_and_one_wait(device, stand_in, tmp_path):
    models = on_both(transformers.encoder, device, tmp_path)
    for _ in range(3):
        compare(models, *sentences(2, 9))
    with stand_in.counting("submission", "replay") as counts:
        compare(models, *(np.roll(each, 1, 0) for each in sentences(2, 9)))
    assert (counts["submission"], counts["replay"], counts["wait"]) == (1, 1, 1)


@pytest.mark.parametrize("precision, step", [("float16", 2.0**-11), ("bfloat16", 2.0**-8)])
def test_an_encoder_in_16_bits(device, tmp_path, precision, step):
    """Its 14 products and attentions each add about one rounding error."""
    models = on_both(transformers.encoder, device, tmp_path, precision=precision)
    (want,), (got,) = (model.run(list(sentences(2, 9))) for model in models)
    assert step / 20 < np.linalg.norm(got - want) / np.linalg.norm(want) < np.sqrt(14) * step


def test_a_decoder(device, tmp_path):
    models = on_both(transformers.decoder, device, tmp_path)
    ids, cache = sentences(2, 6)[0], [np.zeros((2, 2, 0, transformers.DEPTH), np.float32)] * 2
    for _ in range(3):
        _, words, *cache = compare(models, ids, *cache)
        ids = words[:, -1, :1].copy()
    assert attentions(models[1])


def test_a_vision_transformer(device, tmp_path):
    models = on_both(transformers.vision, device, tmp_path)
    for shape in [(2, 3, 14, 18), (1, 3, 6, 10)]:
        compare(models, floats(*shape))
    assert attentions(models[1]) == 2


def assert_trains_as_on_cpu(device, request, build, feeds, waits=0):
    """`build` gives a model's loss, and adds its optimizer."""
    initial, results = {}, []
    for each in ("cpu", device):
        workspace.ResetWorkspace()
        with core.DeviceScope(option_for(each)):
            model = model_helper.ModelHelper("train")
            for name, array in feeds.items():
                workspace.FeedBlob(name, array)
            loss = build(model)
            workspace.RunNetOnce(model.param_init_net)
            for name in map(str, model.params):
                workspace.FeedBlob(name, initial.setdefault(name, workspace.FetchBlob(name)))
        workspace.CreateNet(model.net)
        losses = np.array([workspace.RunNet(model.net) and workspace.FetchBlob(loss) for _ in range(4)])
        assert losses[-1] < losses[0]
        results.append([losses, *map(workspace.FetchBlob, initial)])
    for want, got in zip(*results, strict=True):
        assert_alike(got, want, 1e-4)
    with request.getfixturevalue("stand_in").counting() as counts:
        workspace.RunNet(model.net)
    workspace.ResetWorkspace()
    assert counts["upload"] <= 1  # the iteration, which is counted on the CPU
    assert counts["wait"] == waits


OPTIMIZERS = {
    "sgd": lambda model: optimizer.build_sgd(model, 0.1),
    "momentum": lambda model: optimizer.build_sgd(model, 0.1, momentum=0.5, sparse_dedup_aggregator="sum"),
    "adagrad": lambda model: optimizer.build_adagrad(model, 0.02, epsilon=0.01),
    "row-wise adagrad": lambda model: optimizer.build_adagrad(model, 0.02, epsilon=0.01, rowWise=True),
    "adam": lambda model: optimizer.build_adam(model, 0.01, epsilon=0.01),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_dlrm_trains(device, request, name):
    """Two tables, of which the second has learnt weights, and the dot products of all pairs of features."""

    def build(model):
        def parameter(name, *shape):
            return model.create_param(name, shape, initializers.Initializer("UniformFill", min=-0.5, max=0.5))

        net, bottom = model.net, brew.relu(model, brew.fc(model, "dense", "bottom", 5, 8), "features")
        plain = net.SparseLengthsSum([parameter("first", 20, 8), "ids", "lengths"], "plain")
        weights = net.Gather([parameter("pooling", 20), "ids"], "weights")
        inputs = [parameter("second", 20, 8), weights, "ids", "lengths"]
        weighted = net.SparseLengthsWeightedSum(inputs, "weighted", grad_on_weights=1)
        stacked, _ = net.Concat([bottom, plain, weighted], ["stacked", "counts"], axis=1, add_axis=1)
        products = net.Flatten(net.BatchMatMul([stacked, stacked], "products", trans_b=1), "flat", axis=1)
        both, _ = net.Concat([bottom, net.BatchGather([products, "pairs"], "taken")], ["both", "widths"], axis=1)
        click = net.Sigmoid(brew.fc(model, both, "top", 11, 1), "click")
        loss = net.AveragedLoss(net.SquaredL2Distance([click, "target"], "errors"), "loss")
        model.AddGradientOperators([loss])
        OPTIMIZERS[name](model)
        return loss

    feeds = {"dense": floats(4, 5), "ids": integers(12, below=9), "lengths": i32([3, 0, 5, 4]), "pairs": i32([3, 6, 7])}
    waits = 6 if name == "momentum" else 0  # merging each table's repeated rows has two sizes that depend on the data
    assert_trains_as_on_cpu(device, request, build, {**feeds, "target": np.float32([[0], [1], [1], [0]])}, waits)


@pytest.mark.parametrize("layer", ["LSTM", "cudnn_LSTM"])
def test_an_lstm_trains(device, request, layer):
    def build(model):
        table = model.create_param("table", [9, 5], initializers.Initializer("UniformFill", min=-1.0, max=1.0))
        x = model.net.Gather([table, "words"], "x")
        if layer == "LSTM":
            y, *_ = rnn_cell.LSTM(model, x, "lengths", None, 5, [6, 6], "lstm")
        else:
            y, *_ = rnn_cell.cudnn_LSTM(model, x, [core.BlobReference("state")] * 2, 5, 6, "lstm", num_layers=2)
        scores = brew.fc(model, y, "scores", 6, 9, axis=2)
        _, loss = model.SoftmaxWithLoss([scores, "next"], ["shares", "loss"], axis=2)
        model.AddGradientOperators([loss])
        optimizer.build_sgd(model, 0.5)
        return loss

    feeds = {"words": integers(4, 3, below=9), "next": integers(12, below=9, seed=1), "lengths": i32([4, 2, 3])}
    assert_trains_as_on_cpu(device, request, build, {**feeds, "state": floats(2, 3, 6)})
