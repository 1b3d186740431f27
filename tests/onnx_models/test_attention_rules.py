"""ONNX's Attention and RotaryEmbedding on free sizes. Its node tests cover the settings."""

import numpy as np
import pytest
from harness import assert_alike, floats, i64
from nets import label
from onnx_tools import onnx, parse, saved

import caffe_lite

pytestmark = pytest.mark.skipif(not onnx.defs.has("Attention"), reason="this onnx package has no Attention")
reference = pytest.importorskip("onnx.reference")

DECODER = """(float[B, S, 32] q, float[B, S, 16] k, float[B, S, 16] v, float[B, 2, P, 8] past_k,
              float[B, 2, P, 8] past_v, int64[B, S] places, bool[B, 1, S, T] flags, float[S, T] bias)
    => (float[B, S, 32] y, float[B, 2, T, 8] present_k, float[B, 2, T, 8] present_v) {
    a = RotaryEmbedding<num_heads = 4>(q, cos, sin, places)  b = RotaryEmbedding<num_heads = 2>(k, cos, sin, places)
    y, present_k, present_v = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>(a, b, v, MASK, past_k, past_v)
}"""


def feed(batch, tokens, past):
    shapes = {"q": (batch, tokens, 32), "bias": (tokens, past + tokens), "flags": (batch, 1, tokens, past + tokens)}
    shapes |= dict.fromkeys("kv", (batch, tokens, 16)) | dict.fromkeys(("past_k", "past_v"), (batch, 2, past, 8))
    feeds = {name: floats(*shape, seed=seed) for seed, (name, shape) in enumerate(shapes.items())}
    return feeds | {"flags": feeds["flags"] > 0, "places": i64([range(past, past + tokens)] * batch)}


@pytest.mark.parametrize("mask", ['""', "flags", "bias"])
def test_a_decoders_attention_is_one_step(mask, tmp_path):
    model = parse(DECODER.replace("MASK", mask), 23, cos=floats(20, 4), sin=floats(20, 4, seed=1))
    loaded = caffe_lite.load(saved(model, tmp_path))
    for sizes in [(2, 5, 0), (2, 1, 5), (1, 1, 1), (3, 4, 9)]:
        feeds = feed(*sizes)
        for got, want in zip(loaded.run(feeds), reference.ReferenceEvaluator(model).run(None, feeds), strict=True):
            assert_alike(got, want, 1e-4)
    steps = [label(node) for stage in loaded.stages() for node in stage.graph.nodes]
    assert "Attention" in steps
    assert "Softmax" not in steps


def test_only_a_query_that_sees_no_key_gives_zeros(tmp_path):
    graph = """(float[1, 1, 3, 4] q, float[1, 1, 3, 4] k, bool[3, 3] m) => (float[1, 1, 3, 4] y) {
        y = Attention(q, k, k, m) }"""
    q = floats(1, 1, 3, 4)
    q[0, 0, 1] = np.nan
    (y,) = caffe_lite.load(saved(parse(graph, 23), tmp_path)).run([q, floats(1, 1, 3, 4), np.tri(3, k=-1, dtype=bool)])
    assert not y[0, 0, 0].any()
    assert np.isnan(y[0, 0, 1]).all()
    assert np.isfinite(y[0, 0, 2]).all()
