"""How models divide among more threads than this machine has, by the kernels' own estimates of their work."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from nets import Model

from caffe_lite._ext import cpu, kernel

LEAST_SHARE = 20_000  # estimated nanoseconds; a thread is not woken for much less


def residual_stages(model):
    x = model.Relu(model.conv(model.input(1, 3, 224, 224), 3, 64, 7, stride=2))
    x, inputs = model.MaxPool(x, kernel=3, stride=2, pad=1), 64
    for width, stride in ((64, 1), (128, 2), (128, 2), (160, 2)):
        y = model.Relu(model.conv(x, inputs, width))
        y = model.conv(model.Relu(model.conv(y, width, width, 3, stride=stride)), width, 3 * width)
        x, inputs = model.Relu(model.Sum(y, model.conv(x, inputs, 3 * width, stride=stride))), 3 * width
    return x


def large_first_filters(model):
    x = model.Relu(model.conv(model.input(1, 3, 227, 227), 3, 96, 11, stride=4, pad=0))
    return model.conv(model.MaxPool(x, kernel=3, stride=2), 96, 96, 3)


def inverted_residuals(model):
    x, inputs = model.input(1, 16, 112, 112), 16
    for outputs, stride in ((24, 2), (24, 1), (32, 2), (64, 2)):
        x = model.Relu(model.conv(x, inputs, 6 * inputs))
        x = model.Relu(model.conv(x, 6 * inputs, 6 * inputs, 3, group=6 * inputs, stride=stride))
        x, inputs = model.conv(x, 6 * inputs, outputs), outputs
    return x


def attention(model):
    q, k, v = (model.input(1, 6, 577, 64, name=name) for name in "qkv")
    return model.BatchMatMul(model.Softmax(model.BatchMatMul(q, k, trans_b=1), axis=3), v)


def feed_forward(model):
    x = model.FC(model.input(257, 384), model.weight(768, 384), model.weight(768))
    return model.FC(model.Gelu(x), model.weight(384, 768), model.weight(384))


def product_of_inputs(model):
    return model.MatMul(model.input(300, 1000, name="a"), model.input(1000, 256, name="b"))


def long_rows(model):
    """As in a vocoder, whose maps, pools and depthwise windows have one row and few channels."""
    x = model.Conv(model.input(1, 8, 200_000), model.weight(24, 8, 1), kernels=[1])
    for taps, stride, dilation in ((3, 1, 2), (4, 2, 1), (7, 1, 1)):
        window = {"kernels": [taps], "strides": [stride], "pads": [taps // 2, taps - 1]}
        y = model.Conv(x, model.weight(24, 1, taps), group=24, dilations=[dilation], **window)
        y = model.AveragePool(model.MaxPool(y, **window), **window) if stride == 1 else y
        x = model.Add(model.LeakyRelu(y), y)
    return x


@cache
def prepared(build):
    model = Model()
    predictor = model.predictor(build(model), threads=1)
    return predictor, model.feeds, predictor.run(model.feeds)[0]


@contextmanager
def divisions():
    """Gathers each job's work, and that of its busiest thread."""
    jobs = []
    cpu.record_divisions(jobs), kernel.record_splits(jobs)
    try:
        yield jobs
    finally:
        cpu.record_divisions(None), kernel.record_splits(None)


@pytest.mark.parametrize("threads", [8, 16, 64])
@pytest.mark.parametrize(
    "build",
    [residual_stages, large_first_filters, inverted_residuals, attention, feed_forward, product_of_inputs, long_rows],
)
def test_work_divides_evenly_and_gives_the_same_bits(build, threads):
    predictor, feeds, alone = prepared(build)
    predictor.threads = threads
    predictor.run(feeds)
    with divisions() as jobs:
        np.testing.assert_array_equal(predictor.run(feeds)[0], alone)
    work, busiest = np.array(jobs).T
    fair = np.minimum(busiest, np.maximum(work / threads, LEAST_SHARE))
    assert work.sum() > 8 * LEAST_SHARE
    assert fair.sum() >= 0.75 * busiest.sum()
