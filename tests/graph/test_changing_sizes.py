"""A net is compiled once. Other sizes give the right results, the same bits as ever, and cost no Python."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_alike, floats, i64, integers
from nets import Model, Python
from random_nets import RandomNet

from caffe_lite import flags as limits
from caffe_lite.python import brew, model_helper, optimizer, workspace
from caffe_lite.runtime.session import SMALL_CALLS


def outcome(predictor, feeds):
    try:
        return predictor.run(feeds)
    except RuntimeError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_NETS", 60))))
def test_random_nets_at_changing_sizes(seed):
    net = RandomNet(1000 + seed)
    outputs = [list(net.blobs)[-1], net.pick(*net.blobs)]
    fast, plain = net.m.predictor(*outputs), net.m.predictor(*outputs, optimize=False)
    for _ in range(8):
        shape = net.shape(net.pick(0, 1, 1, 2, 5), net.pick(0, 1, 2, 6, 13, 30, 41), net.pick(1, 3, 7, 16, 29))
        feeds = {"data": net.m.rng.uniform(-1, 1, shape).astype(np.float32)}
        got, want = outcome(fast, feeds), outcome(net.m.predictor(*outputs, optimize=False), feeds)
        if isinstance(want, str):  # an operator that no output needs may be the one that refuses
            assert isinstance(outcome(plain, feeds), str)
            assert 0 in shape
            continue
        for y, right, first_time, rebound in zip(got, want, net.m.predictor(*outputs).run(feeds), plain.run(feeds)):
            assert_alike(y, right, 1e-4)
            np.testing.assert_array_equal(y, first_time)
            np.testing.assert_array_equal(rebound, right)


def sequence_model():
    """Its heads are split by computed shapes, and it appends to a cache."""
    m = Model()
    x, past = m.input(2, 5, 16), m.input(2, 4, 3, 4, name="past")
    batch, length = m.Shape(x, axes=[0]), m.Shape(x, axes=[1])
    heads = m.Concat(batch, length, m.GivenTensorInt64Fill(shape=[2], values=[-1, 4]), axis=0)
    keys = m.Transpose(m.Reshape(m.FC(x, m.weight(16, 16), m.weight(16), axis=2), heads), axes=[0, 2, 1, 3])
    cache = m.Concat(past, keys, axis=2)
    weights = m.Softmax(m.BatchMatMul(keys, cache, trans_b=1), axis=3)
    positions = m.Cast(m.Range(m.Shape(past, axes=[2]), m.Shape(cache, axes=[2])))
    mixed = m.Reshape(m.Transpose(m.BatchMatMul(weights, cache), axes=[0, 2, 1, 3]), m.Shape(x))
    return m, [m.LayerNorm(m.Add(mixed, m.ExpandDims(positions, dims=[1])), axis=2), cache, m.Shape(cache)]


def test_new_sizes_need_no_python(monkeypatch):
    m, outputs = sequence_model()
    fast, plain = m.predictor(*outputs), m.predictor(*outputs, optimize=False)
    fast.run(m.feeds)
    calls = [{"data": floats(b, n, 16), "past": floats(b, 4, p, 4)} for b, n, p in [(1, 1, 0), (3, 40, 1), (1, 7, 90)]]
    expected = [plain.run(feeds) for feeds in calls]
    python = Python(monkeypatch)
    for feeds, wanted in zip(calls, expected):
        for got, want in zip(fast.run(feeds), wanted, strict=True):
            assert_alike(got, want)
    assert python.calls == []


def test_a_size_that_fails_a_guard_gives_the_operators_error():
    m, outputs = sequence_model()
    fast, plain = m.predictor(*outputs), m.predictor(*outputs, optimize=False)
    first = fast.run(m.feeds)
    for wrong in ({"data": floats(2, 5, 15)}, {"past": floats(3, 4, 3, 4)}, {"past": floats(2, 4, 3)}):
        assert outcome(fast, m.feeds | wrong) == outcome(plain, m.feeds | wrong)
    np.testing.assert_array_equal(fast.run(m.feeds)[0], first[0])


def test_threads_share_one_graph(monkeypatch):
    m, outputs = sequence_model()
    fast, plain = m.predictor(*outputs), m.predictor(*outputs, optimize=False)
    calls = [{"data": floats(1 + n % 3, n, 16), "past": floats(1 + n % 3, 4, n // 2, 4)} for n in range(1, 60)]
    python = Python(monkeypatch)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(fast.run, calls))
    assert python.calls.count("compile") == 1
    for feeds, got in zip(calls, found):
        assert_alike(got[0], plain.run(feeds)[0], 1e-4)


def test_sizes_that_data_gives_are_symbols_too(monkeypatch):
    m = Model()
    x, shape = m.input(6, 8), "shape"
    kept = m.BooleanMask(x, m.GT(m.ReduceSum(x, axes=[1], keepdims=0), m.ConstantFill(shape=[], value=0.0)))
    y = m.Reshape(m.Relu(m.FC(kept, m.weight(12, 8), m.weight(12))), m.Negative(shape))
    fast, plain = m.predictor(y), m.predictor(y, optimize=False)
    calls = [{x: floats(6 + n, 8, seed=n), shape: i64([1, -width])} for n, width in enumerate([2, 3, 4, 6])]
    expected = [plain.run(feeds)[0] for feeds in calls]
    fast.run(calls[0])
    python = Python(monkeypatch)
    for feeds, want in zip(calls, expected):
        assert_alike(fast.run(feeds)[0], want)
    assert python.calls == []


def test_the_arena_gives_memory_back():
    m = Model()
    predictor = m.predictor(m.Sigmoid(m.Tanh(m.input(1, 8))))
    predictor.run(m.feeds)
    before = limits.memory_in_use
    predictor.run([np.zeros((1000, 1000), np.float32)])
    assert limits.memory_in_use >= before + 3_900_000
    for _ in range(SMALL_CALLS):
        predictor.run(m.feeds)
    assert limits.memory_in_use < before + 100_000


def perceptron(model):
    hidden = brew.relu(model, brew.fc(model, "x", "hidden", 8, 16), "hidden")
    distances = model.net.SquaredL2Distance([brew.fc(model, hidden, "y", 16, 3), "t"])
    model.AddGradientOperators([model.AveragedLoss(distances)])
    optimizer.build_sgd(model, 0.01)
    return lambda batch: {"x": floats(batch, 8), "t": floats(batch, 3)}


def classify(model, features, width):
    softmax, loss = model.SoftmaxWithLoss([brew.fc(model, features, "logits", width, 4), "label"], 2)
    model.Accuracy([softmax, "label"])
    model.AddGradientOperators([loss])


def convnet(model):
    y = brew.conv(model, "x", "conv1", 3, 8, kernel=3, pad=1)
    y = brew.relu(model, brew.spatial_bn(model, y, "normed", 8, is_test=False), "active")
    y = brew.lrn(model, brew.max_pool(model, y, "pooled", kernel=2, stride=2), "local", size=3)
    y = brew.conv(model, y, "conv2", 8, 6, kernel=3, stride=2)
    y = brew.average_pool(model, y, "mean", global_pooling=True)
    classify(model, brew.dropout(model, y, "dropped", is_test=False), 6)
    optimizer.build_sgd(model, 0.01, momentum=0.9, max_gradient_norm=1)
    return lambda batch: {"x": floats(batch, 3, 12, 12), "label": integers(batch, below=4)}


def convolution_over_time(model):
    y = brew.conv_nd(model, "x", "conv", 6, 8, kernel=[3])
    classify(model, model.net.ReduceBackMean(brew.relu(model, y, y)), 8)
    optimizer.build_adam(model, 0.01)
    return lambda length: {"x": floats(2, 6, length), "label": integers(2, below=4)}


def embeddings(model):
    bags, rows = (model.param_init_net.UniformFill([], name, shape=[50, 8]) for name in ("bags", "rows"))
    model.params += [bags, rows]
    summed = model.net.SparseLengthsSum([bags, "ids", "lengths"])
    classify(model, model.net.Concat([summed, model.net.Gather([rows, "label"])], 2, axis=1)[0], 16)
    optimizer.build_adagrad(model, 0.01)

    def feeds(batch):
        lengths = integers(batch, below=5)
        return {"ids": integers(lengths.sum(), below=50), "lengths": lengths, "label": integers(batch, below=4)}

    return feeds


@pytest.mark.parametrize("build", [perceptron, convnet, convolution_over_time, embeddings])
def test_a_training_step_stays_in_c_when_its_size_changes(build, monkeypatch):
    workspace.ResetWorkspace()
    feeds = build(model := model_helper.ModelHelper("train"))
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net, input_blobs=list(feeds(3)))

    def step(size):
        for name, array in feeds(size).items():
            workspace.FeedBlob(name, array)
        workspace.RunNet(model.net)

    for size in (40, 41, 42):
        step(size)
    python = Python(monkeypatch)
    for size in (33, 64, 130):
        step(size)
    assert python.calls == []
