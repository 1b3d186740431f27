"""Winograd along rows, for 1-D convolutions and kernels of one row."""

import numpy as np
import pytest
from harness import assert_same, floats, run
from nets import Model
from windows import convolve

import caffe_lite
from caffe_lite.ops.engines.layers.convolution import Form


def force(monkeypatch, segment):
    monkeypatch.setattr("caffe_lite.ops.engines.layers.convolution.Convolution._form", Form(segment=segment))


def terms(x, w, **settings):
    return np.sqrt(convolve(np.square(x, dtype=float), np.square(w, dtype=float), **settings))


@pytest.mark.parametrize("seed", range(40))
def test_any_kernel_dilation_and_padding(seed, monkeypatch, flags):
    rng = np.random.default_rng(seed)
    kernel, dilation = int(rng.choice([2, 3, 4, 5, 7, 11])), int(rng.choice([1, 1, 2, 3, 12]))
    force(monkeypatch, int(rng.integers(2, min(kernel, 5) + 1)))
    inputs, outputs = rng.choice([16, 21, 32, 70]), rng.choice([1, 17, 32, 150])
    before, after = rng.integers(kernel * dilation, size=2).tolist()
    length = max(1, (kernel - 1) * dilation + 1 - before - after) + rng.choice([0, 4, 61, 700])
    x, w, bias = floats(2, inputs, 1 + seed % 2, length), floats(outputs, inputs, 1, kernel), floats(outputs)
    settings = {"dilations": [1, dilation], "pads": [0, before, 0, after]}
    caffe_lite.set_num_threads(1)
    (y,) = run("Conv", [x, w, bias], **settings)
    want = convolve(x.astype(float), w, **settings) + bias[:, None, None]
    assert_same(y, want, 2e-5, np.sqrt(inputs * kernel))
    caffe_lite.set_num_threads(3)
    np.testing.assert_array_equal(run("Conv", [x, w, bias], **settings)[0], y)


@pytest.mark.parametrize("mark", [-9999.0, 1e9, -1e20, float(np.finfo(np.float32).min), np.inf, np.nan])
@pytest.mark.parametrize(("kernel", "segment", "dilation"), [(2, 2, 1), (3, 3, 2), (7, 4, 1), (7, 4, 5), (5, 5, 3)])
def test_a_mark_changes_only_the_outputs_whose_window_holds_it(kernel, segment, dilation, mark, monkeypatch):
    force(monkeypatch, segment)
    clean, w, settings = floats(12, 20, 90), floats(33, 20, kernel), {"dilations": [dilation], "pads": [1, 1]}
    x, holds = clean.copy(), np.zeros((12, 1, 90))
    for image in range(12):
        x[image, image, 8 * image], holds[image, 0, 8 * image] = mark, 1
    (y,) = run("Conv", [x, w], **settings)
    away = np.broadcast_to(convolve(holds, np.ones((1, 1, kernel)), **settings) == 0, y.shape)
    assert_same(y[away], convolve(clean.astype(float), w, **settings)[away], 3e-4, terms(clean, w, **settings)[away])
    assert (np.isfinite(y[~away]) == np.isfinite(mark)).all() or abs(mark) > 1e38


@pytest.mark.parametrize("mark", [1.0, 1e6])
def test_it_takes_a_prologue_a_residual_and_an_activation(mark, monkeypatch):
    m = Model()
    x = m.input(2, 32, 300)
    m.feeds[x][:, 3, 100] *= mark

    def conv(x, kernel, dilation):
        weights = m.weight(32, 32, kernel, low=-0.1, high=0.1), m.weight(32)
        return m.Conv(x, *weights, kernels=[kernel], dilations=[dilation], pads=[kernel // 2 * dilation] * 2)

    x = conv(x, 3, 1)
    y = m.Relu(m.Add(conv(m.LeakyRelu(x, alpha=0.1), 7, 3), x))
    (fast,) = m.predictor(y).run(m.feeds)
    assert "Scale+Conv1x7+Add+Relu" in [node.kind for node in m.check(y).graph.nodes]
    force(monkeypatch, 0)
    (direct,) = m.predictor(y, optimize=False).run(m.feeds)
    assert_same(fast, direct, 1e-4, 1 + np.abs(direct).max(1, keepdims=True))


def test_an_image_of_one_column_is_taken_as_a_row():
    m = Model()
    x = m.ExpandDims(m.input(4, 32, 900), dims=[3])
    y = m.Conv(x, m.weight(64, 32, 5, 1, low=-0.1, high=0.1), m.weight(64), pads=[2, 0, 1, 0])
    kinds = [node.kind for node in m.check(m.MaxPool(m.Swish(y), kernels=[2, 1]), tolerance=1e-4).graph.nodes]
    assert "Conv1x5+Swish" in kinds
