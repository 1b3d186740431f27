"""Fused attention, across the edges of its tiles, against NumPy."""

import numpy as np
import pytest
from harness import assert_alike, floats
from nets import Model, label

from caffe_lite.ops.execution.devices import move_net

LOWEST = np.finfo(np.float32).min


def number(m, value):
    return m.ConstantFill(shape=[], value=float(value))


def attention(device, groups, depth, width, *, masked, zeroes_nan, **options):
    """Four heads of queries share the heads of keys and values, which lie side by side in one tensor."""
    m, shared = Model(), 4 // groups

    def heads(x, count, size):
        x = m.Transpose(m.Reshape(x, shape=[0, 0, count, size]), axes=[0, 2, 1, 3])
        repeats = m.GivenTensorInt64Fill(shape=[5], values=[1, 1, 4 // count, 1, 1])
        return m.Reshape(m.Expand(m.ExpandDims(x, dims=[2]), repeats), shape=[0, 4, -1, size])

    m.net.external_input.extend(["q", "kv", "mask"][: 2 + masked])
    m.Split("kv", axis=2, split=[shared * depth, shared * width], to=["k", "v"])
    scores = m.Mul(m.BatchMatMul(heads("q", 4, depth), heads("k", shared, depth), trans_b=1), number(m, 0.75))
    weights = m.Softmax(m.Add(scores, "mask") if masked else scores, axis=-1)
    if zeroes_nan:
        weights = m.Where(m.NE(weights, weights), m.Expand(number(m, 0), m.Shape(weights)), weights)
    y = m.Transpose(m.BatchMatMul(weights, heads("v", shared, width)), axes=[0, 2, 1, 3])
    move_net(m.net, device)
    return m.predictor(y, **options)


@np.errstate(invalid="ignore")
def reference(q, kv, mask, groups, depth, *, zeroes_nan):
    k, v = (x.reshape(*x.shape[:2], 4 // groups, -1).repeat(groups, 2) for x in np.split(kv, [4 // groups * depth], 2))
    scores = np.einsum("bqhd,bkhd->bhqk", q.reshape(*q.shape[:2], 4, depth).astype(float), k) * 0.75 + mask
    weights = np.exp(scores - scores.max(3, keepdims=True))
    weights /= weights.sum(3, keepdims=True)
    return np.einsum("bhqk,bkhd->bqhd", np.nan_to_num(weights) if zeroes_nan else weights, v)


@pytest.mark.parametrize("seed", range(10))
def test_attention_is_one_launch_at_any_size(device, seed):
    depth, width = [(8, 8), (5, 3), (64, 64), (70, 128), (17, 131)][seed % 5]
    groups, masked, zeroes_nan = [1, 2, 4][seed % 3], seed < 8, seed % 4 < 2
    predictor = attention(device, groups, depth, width, masked=masked, zeroes_nan=zeroes_nan)
    for batch, queries, keys in [(2, 7, 9), (2, 1, 300), (1, 3, 2), (1, 70, 130), (1, 66, 64)]:
        q, kv = floats(batch, queries, 4 * depth), floats(batch, keys, 4 // groups * (depth + width), seed=1)
        places = np.arange(keys - queries, keys)[:, None]  # a query before the first key sees none
        seen = (np.arange(keys) <= places) & (np.arange(keys) > places - 40)
        mask = np.where(seen, floats(batch, 1, 1, keys), [-np.inf, LOWEST][seed % 3 == 2]).astype(np.float32)
        (got,) = predictor.run([q, kv, mask][: 2 + masked])
        assert [label(node) for node in predictor.stages()[0].graph.nodes] == ["Attention"]
        assert_alike(got, reference(q, kv, mask if masked else 0, groups, depth, zeroes_nan=zeroes_nan), 1e-4)


@pytest.mark.parametrize("queries", [1, 65])
@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_narrow_operands_have_float32_sums(device, precision, queries):
    """Sixteenths are exact in both formats."""
    predictor = attention(device, 2, 22, 9, masked=False, zeroes_nan=False, precision=precision)
    q, kv = np.round(floats(1, queries, 88) * 16) / 16, np.round(floats(1, 70, 62, seed=1) * 16) / 16
    assert_alike(predictor.run([q, kv])[0], reference(q, kv, 0, 2, 22, zeroes_nan=False), 1e-4)
    assert [label(node) for node in predictor.stages()[0].graph.nodes] == ["Narrow", "Narrow", "Attention"]


def test_two_attentions_on_one_input_keep_their_own_scales(device):
    m = Model()
    q = m.input(2, 3, 6, 4)
    first, second = (m.Softmax(m.Scale(m.BatchMatMul(q, q, trans_b=1), scale=scale), axis=3) for scale in (0.5, 3.0))
    y = m.Sub(m.BatchMatMul(first, q), m.BatchMatMul(second, q))
    (expected,) = m.predictor(y, optimize=False).run(m.feeds)
    move_net(m.net, device)
    assert_alike(m.predictor(y).run(m.feeds)[0], expected, 1e-4)
