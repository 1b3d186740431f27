"""Ranking losses on a batch of sessions, and hierarchical softmax over a vocabulary."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator

import numpy as np

Case = tuple[str, str, list[np.ndarray], int, dict[str, object]]


def pairwise(scale: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for length in (8, 100):
        lengths, count = np.full(16 * scale, length, np.int32), 16 * scale * length
        scores, labels = rng.standard_normal(count, np.float32), rng.integers(0, 4, count).astype(np.float32)
        dloss = np.ones(len(lengths), np.float32)
        yield f"PairWiseLoss, {length} items", "PairWiseLoss", [scores, labels, lengths], 1, {}
        yield f"PairWiseLossGradient, {length} items", "PairWiseLossGradient", [scores, labels, dloss, lengths], 1, {}
        yield f"LambdaRankNdcg, {length} items", "LambdaRankNdcg", [scores, labels, lengths], 2, {}
    p, q = rng.random((2, 2000 * scale), np.float32)
    yield "BernoulliJSD", "BernoulliJSD", [p, q], 1, {}
    yield "BernoulliJSDGradient", "BernoulliJSDGradient", [p, p, q], 1, {}
    shape = 64, 8 * scale
    yield "APMeter", "APMeter", [rng.random(shape, np.float32), rng.integers(0, 2, shape, np.int32)], 1, {}


def hierarchical(scale: int) -> Iterator[Case]:
    package = "caffe_lite" if "caffe_lite" in sys.modules else "caffe2"
    hsm_util, hsm_pb2 = map(importlib.import_module, (f"{package}.python.hsm_util", f"{package}.proto.hsm_pb2"))
    rng, batch = np.random.default_rng(0), 32 * scale
    for ways, levels in (2, 10), (64, 2):
        nodes = [hsm_util.create_node_with_words(range(at, at + ways)) for at in range(0, ways**levels, ways)]
        while len(nodes) > 1:
            nodes = [hsm_util.create_node_with_nodes(nodes[at : at + ways]) for at in range(0, len(nodes), ways)]
        tree = hsm_pb2.TreeProto(root_node=nodes[0])
        hierarchy = hsm_util.create_hierarchy(tree)
        layer = [rng.random(shape, np.float32) - 0.5 for shape in ((batch, 128), (hierarchy.size, 128), hierarchy.size)]
        inputs = [*layer, rng.integers(0, ways**levels, batch, np.int32)]
        backward = [*inputs, rng.random(2 * batch * ways * levels, np.float32), np.ones(batch, np.float32)]
        arguments: dict[str, object] = {"hierarchy": hierarchy.SerializeToString()}
        yield f"HSoftmax, {ways} ways", "HSoftmax", inputs, 2, arguments
        yield f"HSoftmaxGradient, {ways} ways", "HSoftmaxGradient", backward, 4, arguments
        yield (
            f"HSoftmaxSearch, {ways} ways",
            "HSoftmaxSearch",
            layer,
            2,
            {"tree": tree.SerializeToString(), "beam": 3.0},
        )


def cases(scale: int) -> Iterator[Case]:
    yield from pairwise(scale)
    yield from hierarchical(scale)
