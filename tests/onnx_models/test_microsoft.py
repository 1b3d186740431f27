"""ONNX Runtime's own operators, against ONNX Runtime."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from harness import assert_alike, i32, i64
from nets import label
from onnx_tools import in_onnx_runtime, one_node, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError
from caffe_lite.onnx.importing.microsoft import EXTENSIONS

HEADS, DEPTH, WIDTH = 4, 16, 64
SIZES = [(2, 5, 0), (1, 1, 6), (3, 1, 2), (1, 4, 3)]  # the batch, the new tokens and the past ones


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape).astype(np.float32)


@pytest.fixture
def agree(tmp_path):
    """Gives the steps of the last run."""

    def check(kind, inputs, outputs, feeds, weights=None, tolerance=1e-4, **attributes):
        model = one_node(kind, inputs, outputs, feeds, weights or {}, **attributes)
        path = saved(model, tmp_path)
        plain, fast = caffe_lite.load(path, optimize=False), caffe_lite.load(path)
        for each in feeds:
            given = {x.name: each[x.name] for x in model.graph.input}
            wanted = in_onnx_runtime(model, given)
            for loaded in (plain, fast):
                for got, want in zip(loaded.run(given), wanted, strict=True):
                    assert_alike(got, want, tolerance)
        return [label(node) for stage in fast.stages() for node in stage.graph.nodes]

    return check


def is_fused(steps):
    return "Attention" in steps and "Softmax" not in steps


def test_the_page_lists_them():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    section = page.partition("### ONNX Runtime's operators")[2].partition("\n#")[0]
    listed = {kind for row in re.findall(r"^\| (?!Operators)(.+?) \|", section, re.M) for kind in row.split(", ")}
    assert listed == {kind.removeprefix("com.microsoft.") for kind in EXTENSIONS}


@pytest.mark.parametrize(
    ("kind", "inputs", "attributes"),
    [
        ("Gelu", "x", {}),
        ("BiasGelu", "x bias", {}),
        ("FastGelu", "x", {}),
        ("FastGelu", "x bias", {}),
        ("QuickGelu", "x", {}),
        ("QuickGelu", "x", {"alpha": 1.0}),
        ("SimplifiedLayerNormalization", "x scale", {"domain": "", "epsilon": 0.1}),
        ("SimplifiedLayerNormalization", "x both", {"domain": "", "axis": 1}),
        ("SkipLayerNormalization", "x skip scale", {}),
        ("SkipLayerNormalization", "x shared scale shift bias", {"epsilon": 0.1}),
        ("SkipSimplifiedLayerNormalization", "x skip scale", {}),
        ("SkipSimplifiedLayerNormalization", "x skip scale bias", {"epsilon": 0.1}),
    ],
)
def test_activations_and_norms(kind, inputs, attributes, agree, draw):
    feeds = [{"x": draw(n, 3, 8), "skip": draw(n, 3, 8)} for n in (2, 1)]
    weights = {"bias": draw(8), "scale": draw(8), "shift": draw(8), "both": draw(3, 8), "shared": draw(3, 8)}
    outputs = "y - - sum" if "Skip" in kind else "y inverse" if "Simplified" in kind else "y"
    agree(kind, inputs, outputs, feeds, weights, **attributes)


def test_float16_stays_float16(agree, draw):
    feeds, weights = [{"x": draw(2, 3, 8).astype(np.float16)}], {"scale": draw(8).astype(np.float16)}
    agree("SkipSimplifiedLayerNormalization", "x x scale", "y - - sum", feeds, weights, 2e-3)


@pytest.mark.parametrize("turned", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul(turned, agree, draw):
    settings = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], turned))
    agree("FusedMatMul", "a b", "y", [{"a": draw(3, 3, 3, 3), "b": draw(3, 3, 3, 3)}], alpha=0.3, **settings)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", {}), ("Tanh", {}), ("LeakyRelu", {"alpha": 0.2}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4})],
)
def test_fused_gemm(activation, parameters, agree, draw):
    settings = {f"activation_{name}": value for name, value in parameters.items()}
    feeds, weights = [{"x": draw(3, 5)}], {"w": draw(4, 5), "c": draw(4)}
    agree("FusedGemm", "x w c", "y", feeds, weights, activation=activation, transB=1, beta=0.5, **settings)


@pytest.mark.parametrize("inputs", ["x w", "x w bias z"])
@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Sigmoid", []), ("LeakyRelu", [0.2]), ("Clip", [-0.5, 2.0]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(inputs, activation, parameters, agree, draw):
    feeds, weights = [{"x": draw(2, 4, 5, 6), "z": draw(2, 6, 3, 3)}], {"w": draw(6, 2, 3, 3), "bias": draw(6)}
    settings = {"activation": activation, "activation_params": parameters or None}
    agree("FusedConv", inputs, "y", feeds, weights, group=2, pads=[1] * 4, strides=[2, 2], **settings)


@pytest.mark.parametrize(
    "inputs", ["ids - words places - scale shift", "ids kinds words places segments scale shift mask order"]
)
def test_embed_layer_normalization(inputs, agree, draw):
    def feed(batch, tokens):
        ids = i32(np.abs(draw(batch, tokens)) * 10 % 9)
        return {"ids": ids, "kinds": ids % 2, "order": ids[:, ::-1] % 7, "mask": i32(np.tri(batch, tokens, 1))}

    weights = {"words": draw(9, 8), "places": draw(7, 8), "segments": draw(2, 8), "scale": draw(8), "shift": draw(8)}
    agree("EmbedLayerNormalization", inputs, "y lengths sum", [feed(2, 5), feed(3, 7)], weights)


def masks(batch, tokens, keys):
    ends = keys - np.arange(batch) % keys
    by_key = i32(np.arange(keys) < ends[:, None])
    by_score = by_key[:, None] * i32(np.arange(keys) != np.arange(tokens)[:, None] + 1)
    return {"ends": i32(ends), "spans": i32([*ends, *ends // 2]), "by_key": by_key, "by_score": by_score}


MASKS = ["-", "ends", "spans", "by_key", "by_score"]


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("rest", ["", "past", "- bias"])
@pytest.mark.parametrize("mask", MASKS)
def test_attention(mask, rest, causal, agree, draw):
    def feed(batch, tokens, past):
        keys = tokens + past * (rest == "past")
        found = {"x": draw(batch, tokens, 24), "past": draw(2, batch, HEADS, past, DEPTH)}
        return found | {"bias": draw(1, HEADS, tokens, keys)} | masks(batch, tokens, keys)

    weights = {"w": draw(24, 3 * WIDTH) / 5, "shift": draw(3 * WIDTH)}
    outputs, feeds = "y present" if rest == "past" else "y", [feed(*sizes) for sizes in SIZES]
    # A query before its span sees only masked keys, whose scores would lose most of their digits beside -10000.
    settings = {"num_heads": 4, "unidirectional": causal, "mask_filter_value": -30.0 if mask == "spans" else None}
    assert is_fused(agree("Attention", f"x w shift {mask} {rest}", outputs, feeds, weights, **settings))


def test_attention_with_settings(agree, draw):
    feeds = [{"x": draw(2, 5, 24), **masks(2, 5, 5)}]
    settings = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "scale": 0.2, "mask_filter_value": -1.5}
    agree("Attention", "x w shift by_key", "y", feeds, {"w": draw(24, 28) / 5, "shift": draw(28)}, **settings)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("rest", ["", "bias past_k past_v"])
@pytest.mark.parametrize("mask", ["-", "ends", "by_key", "by_score"])
def test_multi_head_attention(mask, rest, causal, agree, draw):
    def feed(batch, tokens, past):
        keys = tokens + past * bool(rest)
        found = {name: draw(batch, tokens, WIDTH) for name in "qkv"} | {"bias": draw(batch, 1, tokens, keys)}
        found |= {name: draw(batch, HEADS, past, DEPTH) for name in ("past_k", "past_v")}
        return found | masks(batch, tokens, keys)

    inputs, outputs = f"q k v shift {mask} {rest}", "y present_k present_v" if rest else "y"
    feeds, weights = [feed(*sizes) for sizes in SIZES], {"shift": draw(3 * WIDTH)}
    assert is_fused(agree("MultiHeadAttention", inputs, outputs, feeds, weights, num_heads=4, unidirectional=causal))


@pytest.mark.parametrize("cached", [False, True])
def test_cross_attention(cached, agree, draw):
    def feed(batch, tokens, keys):
        shape = (batch, HEADS, keys, DEPTH) if cached else (batch, keys, WIDTH)
        return {"q": draw(batch, tokens, WIDTH), "k": draw(*shape), "v": draw(*shape)}

    feeds, weights = [feed(2, 3, 7), feed(1, 1, 4)], {"shift": draw(3 * WIDTH)}
    assert is_fused(agree("MultiHeadAttention", "q k v shift", "y", feeds, weights, num_heads=4))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("places", ["first", "each"])
@pytest.mark.parametrize(("x", "width"), [("merged", 0), ("merged", 8), ("heads", 0), ("heads", 8)])
def test_rotary_embedding(x, width, places, interleaved, agree, draw):
    def feed(batch, tokens, past):
        found = {"merged": draw(batch, tokens, WIDTH), "heads": draw(batch, HEADS, tokens, DEPTH)}
        return found | {"first": i64([past]), "each": i64(np.abs(draw(batch, tokens)) * 9 % 20)}

    weights = {name: draw(20, (width or DEPTH) // 2) for name in ("cos", "sin")}
    settings = {"interleaved": interleaved, "rotary_embedding_dim": width, "num_heads": HEADS if width else 0}
    agree("RotaryEmbedding", f"{x} {places} cos sin", "y", [feed(*sizes) for sizes in SIZES], weights, **settings)


GROUPED = "q k v past_k past_v last longest"


@pytest.mark.parametrize(
    ("inputs", "settings"),
    [
        (GROUPED, {}),
        (GROUPED, {"local_window_size": 3, "scale": 0.1}),
        (GROUPED, {"softcap": 2.0}),
        (GROUPED, {"smooth_softmax": 1}),
        (f"{GROUPED} - - - - sink", {}),
        (f"{GROUPED} - - - bias", {}),
        (f"{GROUPED} cos sin", {"do_rotary": 1}),
        (f"{GROUPED} cos sin places", {"do_rotary": 1}),
        ("packed - - past_k past_v last longest cos sin", {"do_rotary": 1, "rotary_interleaved": 1}),
    ],
)
def test_group_query_attention(inputs, settings, agree, draw):
    def feed(tokens, room, lengths):
        batch, last = len(lengths), i32(lengths) - 1
        found = {"q": draw(batch, tokens, WIDTH), "k": draw(batch, tokens, 32), "v": draw(batch, tokens, 32)}
        is_past = np.arange(room)[:, None] <= last[:, None, None, None] - tokens
        found |= {name: draw(batch, 2, room, DEPTH) * is_past for name in ("past_k", "past_v")}
        found |= {"packed": draw(batch, tokens, 128), "bias": draw(1, HEADS, tokens, max(lengths))}
        places = i64(np.arange(batch)[:, None] + np.arange(tokens) * 2 + 3)
        return found | {"last": last, "longest": i32(max(lengths)), "places": places}

    prompts = [feed(5, 0, [5, 5]), feed(4, 9, [4]), feed(3, 4, [7])]
    feeds = [*prompts, feed(1, 6, [7]), feed(1, 6, [7, 3, 5]), feed(1, 12, [4, 8])]
    weights = {"cos": draw(20, 8), "sin": draw(20, 8), "sink": draw(HEADS)}
    steps = agree("GroupQueryAttention", inputs, "y k2 v2", feeds, weights, num_heads=4, kv_num_heads=2, **settings)
    assert is_fused(steps) or "sink" in inputs or {"softcap", "smooth_softmax"} & set(settings)


@pytest.mark.parametrize("last", [-1, 7])
def test_a_length_that_doesnt_suit_the_cache_is_refused(last, draw, tmp_path):
    feed = {name: draw(1, 1, WIDTH) for name in "qkv"} | {name: draw(1, 4, 6, DEPTH) for name in ("past_k", "past_v")}
    feed |= {"last": i32([last]), "longest": i32(7)}
    model = one_node("GroupQueryAttention", GROUPED, "y k2 v2", [feed], {}, num_heads=4, kv_num_heads=4)
    with pytest.raises(RuntimeError, match=f"index {last}"):
        caffe_lite.load(saved(model, tmp_path)).run(feed)


def test_a_padded_first_prompt_without_a_cache(agree, draw):
    feeds = [{name: draw(2, 5, WIDTH) for name in "qkv"} | {"last": i32([4, 2]), "longest": i32(5)}]
    agree("GroupQueryAttention", "q k v - - last longest", "y k2 v2", feeds, num_heads=4, kv_num_heads=4)


@pytest.mark.parametrize(
    ("kind", "inputs", "settings", "words"),
    [
        ("Gelu", "x x", {}, "its input 1 is unsupported"),
        ("BiasGelu", "x", {}, "it lacks its input 1"),
        ("Gelu", "x", {"colour": 1}, "unsupported attribute 'colour'"),
        ("Attention", "x x", {}, "it lacks the attribute 'num_heads'"),
        ("Attention", "x x", {"num_heads": 1, "do_rotary": 1}, "attribute 'do_rotary' must be 0"),
        ("FusedGemm", "x x", {"activation": "Wish"}, "unsupported activation 'Wish'"),
        ("QMoE", "x x", {}, "unsupported operator"),
    ],
)
def test_what_is_refused(kind, inputs, settings, words, draw, tmp_path):
    with pytest.raises(UnsupportedError, match=f"com.microsoft.{kind}: {words}"):
        caffe_lite.load(saved(one_node(kind, inputs, "y", [{"x": draw(3, 3)}], {}, **settings), tmp_path))
