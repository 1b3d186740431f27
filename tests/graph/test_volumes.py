"""Nets of three spatial dimensions stay channels-last, and unfold their depth a band at a time."""

import numpy as np
import pytest
from harness import assert_alike, assert_same
from nets import Model
from windows import convolve

import caffe_lite


def conv(m, x, inputs, outputs, kernels, group=1, **arguments):
    limit = np.sqrt(3 * group / inputs / np.prod(kernels))
    w = m.weight(outputs, inputs // group, *kernels, low=-limit, high=limit)
    arguments.setdefault("pads", [kernel // 2 for kernel in kernels] * 2)
    return m.Conv(x, w, m.weight(outputs), kernels=kernels, group=group, **arguments)


def test_a_u_net_is_transposed_only_at_its_ends():
    m = Model()
    skip = m.Relu(m.norm(conv(m, m.input(2, 5, 6, 8, 10), 5, 16, [3, 3, 3]), 16))
    x = m.InstanceNorm(conv(m, m.MaxPool(skip, kernel=2, stride=2), 16, 24, [3, 3, 3]), m.weight(24), m.weight(24))
    x = m.ConvTranspose(m.LeakyRelu(x), m.weight(24, 16, 2, 2, 2), kernels=[2] * 3, strides=[2] * 3)
    x = m.Concat(x, skip, axis=1)
    steps = m.steps(m.Add(conv(m, x, 32, 32, [3, 3, 3]), x))
    assert steps.count("Transpose") == 2
    assert sum(step.startswith("Unfolding+Convolution") for step in steps) == 3
    assert not {"Add", "Concat", "Relu", "SpatialBN", "MaxPool"} & set(steps)


@pytest.mark.parametrize("seed", range(40))
def test_a_convolution_in_thin_bands(seed, monkeypatch):
    for name in ("BAND_PIXELS", "UNFOLDED_PIXELS"):
        monkeypatch.setattr(f"caffe_lite.ops.engines.layers.base.{name}", [1, 30, 100][seed % 3])
    m = Model(seed)
    group, channels, outputs = [(1, 1, 20), (1, 32, 32), (2, 6, 10), (20, 1, 1), (1, 17, 3)][seed % 5]
    x = m.input(2, group * channels, *m.rng.integers(5, 15, 3))
    kernels = [3, 3, 3] if seed % 2 else m.rng.integers(1, 4, 3).tolist()
    w = m.rng.uniform(-1, 1, (group * outputs, channels, *kernels)).astype(np.float32)
    settings = {"pads": m.rng.integers(0, 3, 6).tolist(), "group": group}
    settings |= {name: m.rng.choice([1, 1, 1, 2], 3).tolist() for name in ("strides", "dilations")}
    predictor = m.predictor(m.Conv(x, m.given(w), kernels=kernels, **settings))
    results = []
    for threads in (1, 3):
        caffe_lite.set_num_threads(threads)
        results += predictor.run(m.feeds)
    terms = convolve(abs(m.feeds[x]), abs(w), **settings)
    assert_same(results[0], convolve(m.feeds[x].astype(float), w, **settings), scale=np.maximum(terms, terms.mean()))
    np.testing.assert_array_equal(*results)


def random_step(m, x, channels):
    """Gives its result and the channels of that."""
    kernels, outputs = m.rng.choice([1, 3], 3).tolist(), int(m.rng.choice([3, 16, 24]))
    window = {"kernels": kernels, "pads": [kernel // 2 for kernel in kernels] * 2}
    window["strides"] = m.rng.choice([1, 1, 2], 3).tolist()
    match m.rng.integers(10):
        case 0 | 1:
            return conv(m, x, channels, outputs, **window), outputs
        case 2:
            return conv(m, x, channels, channels, group=channels, **window), channels
        case 3:
            return m.Add(conv(m, x, channels, channels, kernels), x), channels
        case 4:
            return m.Concat(x, conv(m, x, channels, outputs, kernels), axis=1), channels + outputs
        case 5:
            return m.MaxPool(x, **window), channels
        case 6:
            return m.AveragePool(x, count_include_pad=int(m.rng.integers(2)), **window), channels
        case 7:
            return m.Mul(x, m.Sigmoid(m.AveragePool(x, global_pooling=True))), channels
        case 8:
            return m.LRN(m.norm(x, channels), size=3, alpha=0.1, beta=0.75), channels
    return m.Swish(x) if m.rng.integers(2) else m.Relu(x), channels


@pytest.mark.parametrize("seed", range(60))
def test_optimizing_changes_no_result(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("caffe_lite.graph.lowering.cpu.bands.SMALLEST_IMAGE", 0)
    m = Model(seed)
    x, channels = conv(m, m.input(1, 2, 1, 1, 1), 2, 8, [1, 3, 3]), 8
    for _ in range(6):
        x, channels = random_step(m, x, channels)
    fast, plain = m.predictor(x), m.predictor(x, optimize=False)
    for shape in [(1, 2, 6, 6, 6), (2, 2, *m.rng.integers(1, 10, 3))]:
        feeds = [m.rng.uniform(-1, 1, shape).astype(np.float32)]
        assert_alike(fast.run(feeds)[0], plain.run(feeds)[0], 1e-4)
