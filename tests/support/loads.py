"""Heavy uses at any size: the suite runs them small, and scripts/check_load.py at full size."""

import gc
import os
import sys

import numpy as np
import pytest
from harness import assert_alike, assert_same, floats
from nets import Model

import caffe_lite
from caffe_lite import Tensor, functional
from caffe_lite.python import core
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

WIDTH = 1024

forks_beside_a_thread = pytest.mark.skipif(
    not hasattr(os, "fork") or bool({"ASAN_OPTIONS", "TSAN_OPTIONS"} & os.environ.keys()),
    reason="needs fork, and no sanitizer, whose own allocator may stay locked in the child",
)


def _view(tensor, *shape):
    view = Tensor(shape)
    view.share_data(tensor)
    return view


def check_floats(rows):
    """Each engine on [rows, WIDTH] floats, of which the last row is special. Yields what it has checked."""
    last, ends = floats(WIDTH, low=-3, high=3), [0, rows - 2, rows - 1]
    table = functional.ConstantFill(shape=[rows, WIDTH], value=1.0)
    table.numpy()[-1] = last
    want = np.stack([np.ones(WIDTH, np.float32)] * 2 + [last])

    def same(tensor, expected, tolerance=1e-4):
        assert_alike(tensor.numpy(writable=False)[ends], expected.astype(np.float32), tolerance)

    same(table, want)
    yield "fill"
    same(functional.Relu(table, out=table), want := np.maximum(want, 0))
    yield "map"
    same(functional.Add(table, last, out=table), want := want + last)
    yield "broadcast"
    same(functional.ReduceSum(table, axes=[1], keepdims=0), want.sum(1, float))
    assert_same(functional.ReduceMax(table, axes=[0], keepdims=0).numpy(), want.max(0))
    assert functional.ArgMax(_view(table, rows * WIDTH)).numpy().item() == (rows - 1) * WIDTH + want[2].argmax()
    yield "reductions"
    assert_same(functional.Gather(table, np.int32(ends)).numpy(), want)
    assert_alike(functional.SparseLengthsSum(table, np.int32(ends), np.int32([3])).numpy(), want.sum(0)[None])
    yield "lookups"
    weight, bias = floats(2, WIDTH), floats(2)
    same(functional.FC(table, weight, bias), product := want.astype(float) @ weight.T + bias, 1e-3)
    yield "matrix product"
    image = _view(table, 1, rows // 8, 8, WIDTH)
    convolved = functional.Conv(image, weight.reshape(2, 1, 1, -1), bias, kernel=1, order="NHWC")
    same(_view(convolved, rows, 2), product, 1e-3)
    pooled = functional.MaxPool(image, kernel=8, stride_h=rows // 8 - 8, stride_w=8, order="NHWC")
    assert_same(pooled.numpy()[0, :, 0], np.stack([want[0], want.max(0)]))
    yield "layers"
    same(functional.Softmax(table, out=table), np.exp(want) / np.exp(want).sum(1, keepdims=True))
    yield "softmax"


def check_bytes(rows):
    """The engines that need a second tensor as large, on [rows, WIDTH] bytes."""
    table = np.zeros((rows, WIDTH), np.uint8)
    table[-1] = last = np.arange(WIDTH).astype(np.uint8)
    assert (functional.Concat(table[:1], table, axis=0, num_output=2)[0].numpy()[-2:] == table[-2:]).all()
    yield "join"
    assert (functional.Slice(table, starts=[0, 1], ends=[-1, -1]).numpy()[-1] == last[1:]).all()
    assert (functional.Transpose(table.reshape(2, -1, WIDTH), axes=[1, 0, 2]).numpy()[-1, 1] == last).all()
    yield "strided copies"
    assert (functional.Cast(table, to=core.DataType.BOOL).numpy()[-1] == (last != 0)).all()
    yield "cast"


def _small_net():
    model = Model()
    model.Relu(model.conv(model.input(1, 2, 4, 4), 2, 4), to="y")
    return model


def in_a_workspace():
    model, workspace = _small_net(), Workspace()
    workspace.run_net_once(model.init)
    workspace.feed("data", model.feeds["data"])
    net = workspace.make_net(model.net)
    return lambda x: (workspace.feed("data", x), net.run(), workspace.fetch("y"))[-1]


def in_a_predictor():
    predictor = _small_net().predictor("y")
    return lambda x: predictor.run({"data": x})[0]


def in_functional():
    """The arguments change too."""
    weight = floats(4, 2, 1, 1)

    def run(x):
        return functional.Scale(functional.Conv(x, weight, kernel=1), scale=1 / x.size).numpy()

    return run


RUNNERS = (in_a_workspace, in_a_predictor, in_functional)


def growth_with_changing_shapes(run, runs, start=50):
    """The bytes and the Python objects that are gained over so many new shapes, once every cache is full."""
    items = floats(50 * 2 * 50 * 50)

    def measure(first, count):
        for at in range(first, first + count):
            shape = at % 50 + 1, 2, at // 50 % 50 + 1, at // 2500 % 50 + 1
            assert len(run(items[: np.prod(shape)].reshape(shape))) == shape[0]
        for at in range(200):  # so that the caches hold the same at each measure
            run(items[: 2 * at + 2].reshape(1, 2, 1, -1))
        run(items.reshape(50, 2, 50, 50))
        gc.collect()
        return np.array([caffe_lite.flags.memory_in_use, sys.getallocatedblocks()])

    before = measure(0, 50)
    return tuple((measure(start, runs) - before).tolist())


def chain(net, count):
    x = "x"
    for _ in range(count):
        x = net.Sin(x)
    return x


def in_place(net, count):
    y = net.Copy("x", "y")
    for _ in range(count):
        net.Negative(y, y)
    return y


def shared_weight(net, count):
    x = "x"
    for _ in range(count):
        x = net.Add([x, "w"])
    return x


def overwritten_inputs(net, count):
    """Each Mul overwrites what its gradient needs, so AddGradientOperators inserts a Copy before it."""
    x = net.Copy("x")
    for _ in range(count // 2):
        x = net.Copy(net.Mul([x, "w"], x))
    return x


def wide(net, count):
    """Every value is live at once."""
    return net.Sum([net.Scale("x", scale=0.5) for _ in range(count)])


def aliased(net, count):
    """Every value is on one memory."""
    y = net.Copy("x", "y")
    return net.Sum([net.Alias(y) for _ in range(count)])


FORMS = (chain, in_place, shared_weight, overwritten_inputs, wide, aliased)


def large_net(form, count):
    """Builds a net of so many operators, predicts with it, differentiates it and runs it. Yields after each."""
    net, feeds = core.Net("large"), {"x": floats(2), "w": np.ones(2, np.float32)}
    net.AddExternalInput(*feeds)
    net.AddExternalOutput(y := form(net, count))
    yield "build"
    (predicted,) = Predictor(b"", net.Proto()).run(feeds)
    yield "predict"
    gradients = net.AddGradientOperators([y])
    yield "differentiate"
    workspace = Workspace()
    for name, array in feeds.items():
        workspace.feed(name, array)
    workspace.run_net_once(net.Proto())
    assert_alike(workspace.fetch(str(y)), predicted, 1e-3)
    assert np.isfinite(workspace.fetch(str(gradients["x"]))).all()
    yield "run"
