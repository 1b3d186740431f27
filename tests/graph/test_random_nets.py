"""Optimized against unoptimized runs of random nets, with in-place operators, reused names and inner outputs."""

import os

import numpy as np
import pytest
from harness import assert_alike
from random_nets import RandomNet

import caffe_lite


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_NETS", 250))))
def test_optimizing_changes_no_result(seed, flags, monkeypatch):
    if seed % 2:  # chain small images too, in thin bands
        monkeypatch.setattr("caffe_lite.graph.lowering.cpu.bands.SMALLEST_IMAGE", 0)
        monkeypatch.setattr("caffe_lite.ops.engines.layers.base.BAND_PIXELS", 24)
    net = RandomNet(seed)
    outputs = [list(net.blobs)[-1], *(net.pick(*net.blobs) for _ in range(net.pick(0, 0, 2)))]
    fast, plain = net.m.predictor(*outputs), net.m.predictor(*outputs, optimize=False)
    for _ in range(2):
        shape = net.shape(net.pick(1, 1, 2, 5), net.pick(1, 6, 13, 30), net.pick(1, 7, 16, 29))
        feeds = {"data": net.m.rng.uniform(-1, 1, shape).astype(np.float32)}
        caffe_lite.set_num_threads(1)
        alone = fast.run(feeds)
        caffe_lite.set_num_threads(3)
        for got, again, want in zip(alone, fast.run(feeds), plain.run(feeds), strict=True):
            assert_alike(got, want, 1e-4)
            np.testing.assert_array_equal(got, again)
