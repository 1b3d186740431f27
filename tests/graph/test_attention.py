"""Attention and the row norms, as exporters spell them."""

import numpy as np
import pytest
from harness import assert_alike, floats
from nets import Model, label

import caffe_lite

LOWEST = np.finfo(np.float32).min


def number(m, value):
    return m.ConstantFill(shape=[], value=float(value))


def sizes(m, *values):
    return m.GivenTensorInt64Fill(shape=[len(values)], values=values)


def attention(m, depth, *, groups, masked, zeroes_nan):
    """On four heads of queries, and on keys and values that lie side by side in one tensor."""

    def heads(x, count=4 // groups):
        return m.Transpose(m.Reshape(x, shape=[0, 0, count, depth]), axes=[0, 2, 1, 3])

    def repeated(x):
        copies = m.Expand(m.ExpandDims(x, dims=[2]), sizes(m, 1, 1, groups, 1, 1))
        return m.Reshape(copies, shape=[0, 4, -1, depth])

    m.net.external_input.extend(["q", "kv", "mask"][: 2 + masked])
    m.Split("kv", axis=2, split=[4 // groups * depth] * 2, to=["k", "v"])
    k = m.Mul(m.Transpose(repeated(heads("k")), axes=[0, 1, 3, 2]), number(m, 0.7))
    scores = m.Div(m.BatchMatMul(heads("q", 4), k), number(m, np.sqrt(depth)))
    weights = m.Softmax(m.Add(scores, "mask") if masked else scores, axis=-1)
    if zeroes_nan:
        weights = m.Where(m.NE(weights, weights), m.Expand(number(m, 0), m.Shape(weights)), weights)
    return m.Transpose(m.BatchMatMul(weights, repeated(heads("v"))), axes=[0, 2, 1, 3])


@pytest.mark.parametrize("seed", range(24))
def test_attention_is_one_step_at_any_size(seed, flags):
    m = Model(seed)
    depth, groups, masked = [8, 5, 64, 70][seed % 4], [1, 2, 4][seed % 3], seed % 8 < 6
    y = attention(m, depth, groups=groups, masked=masked, zeroes_nan=seed % 5 < 2)
    fast, plain = m.predictor(y), m.predictor(y, optimize=False)
    for batch, queries, keys in [(2, 7, 9), (1, 1, 40), (1, 2, 1), (3, 53, 100), (1, 130, 130)]:
        feeds = {"q": floats(batch, queries, 4 * depth), "kv": floats(batch, keys, 8 // groups * depth, seed=1)}
        if masked:
            seen = np.arange(keys) <= np.arange(keys - queries, keys)[:, None] - m.rng.integers(
                3, size=(batch, 1, 1, 1)
            )
            feeds["mask"] = np.where(seen, floats(keys), [-np.inf, LOWEST][seed % 2]).astype(np.float32)
        caffe_lite.set_num_threads(1)
        (got,) = fast.run(feeds)
        assert [label(node) for node in fast.stages()[0].graph.nodes] == ["Attention"]
        assert_alike(got, plain.run(feeds)[0], 1e-4)
        caffe_lite.set_num_threads(3)
        np.testing.assert_array_equal(fast.run(feeds)[0], got)


def test_attention_keeps_no_scores():
    m = Model()
    predictor = m.predictor(attention(m, 8, groups=1, masked=False, zeroes_nan=False))
    predictor.run([floats(1, 2000, 32), floats(1, 2000, 64)])
    assert predictor.stages()[0].frame.nbytes == 0


def test_huge_scores_pick_one_value():
    m = Model()
    q, v = m.input(2, 3, 50, 8), m.input(2, 3, 50, 8, name="v")
    weights = m.Softmax(m.Scale(m.BatchMatMul(q, q, trans_b=1), scale=7.7e14), axis=3)
    assert m.steps(m.BatchMatMul(weights, v)) == ["Attention"]


def test_scores_that_are_read_stay():
    m = Model()
    q = m.input(2, 3, 5, 4)
    weights = m.Softmax(m.BatchMatMul(q, q, trans_b=1), axis=3)
    assert "Attention" not in m.steps(m.BatchMatMul(weights, q), weights)


def mean(m, x):
    return m.ReduceMean(x, axes=[-1])


@pytest.mark.parametrize("affine", [1, 2])
@pytest.mark.parametrize("centred", [False, True])
def test_a_row_norm_is_one_step(centred, affine):
    m = Model()
    x = m.input(2, 5, 24)
    x = m.Sub(x, mean(m, x)) if centred else x
    root = m.Sqrt(m.Add(mean(m, m.Pow(x, exponent=2.0) if centred else m.Mul(x, x)), number(m, 1e-3)))
    y = m.Div(x, root) if centred else m.Mul(x, m.Div(number(m, 1), root))
    for kind in (m.Mul, m.Add)[:affine]:
        y = kind(m.weight(24), y)
    assert m.steps(y) == ["LayerNorm" if centred else "RMSNorm"]


def test_a_norm_along_another_axis_is_left_alone():
    m = Model()
    x = m.input(2, 5, 5)
    y = m.Div(x, m.Sqrt(m.Add(m.ReduceMean(m.Mul(x, x), axes=[1]), number(m, 1e-3))))
    assert "RMSNorm" not in m.steps(y)


CUBICS = [
    lambda m, x, rate: m.Add(x, m.Mul(m.Pow(x, exponent=3.0), rate)),
    lambda m, x, rate: m.Add(x, m.Mul(m.Mul(m.Mul(x, x), x), rate)),
    lambda m, x, rate: m.Mul(x, m.Add(m.Mul(m.Mul(rate, x), x), number(m, 1))),
    lambda m, x, rate: m.Mul(m.Add(number(m, 1), m.Mul(m.Sqr(x), rate)), x),
]


@pytest.mark.parametrize("rate", [0.044715, 0.0447])
@pytest.mark.parametrize("cubic", CUBICS)
def test_only_the_true_gelu_by_a_tanh_is_one_step(cubic, rate):
    m = Model()
    x = m.input(3, 40)
    curve = m.Tanh(m.Mul(cubic(m, x, number(m, rate)), number(m, np.sqrt(2 / np.pi))))
    steps = m.steps(m.Mul(m.Mul(x, number(m, 0.5)), m.Add(curve, number(m, 1))))
    assert (steps == ["Gelu"]) == (rate == 0.044715)


def test_a_mask_that_each_layer_rebuilds_is_made_once():
    m = Model()
    x, kept = m.input(2, 5, 5), m.GT(m.input(2, 5, 5, name="mask"), number(m, -0.5))
    for _ in range(3):
        kept_here, low = (m.Expand(each, m.Shape(x)) for each in (kept, number(m, -9)))
        scores = m.Add(m.BatchMatMul(x, x, trans_b=1), m.Where(kept_here, m.Expand(number(m, 0), m.Shape(x)), low))
        x = m.BatchMatMul(m.Softmax(scores, axis=-1), x)
    steps = m.steps(x)
    assert (steps.count("Where"), steps.count("Attention")) == (1, 3)


def half(m, x, start, end):
    return m.StridedSlice(x, sizes(m, start), sizes(m, end), sizes(m, -1))


@pytest.mark.parametrize("by_split", [False, True])
@pytest.mark.parametrize(("batch", "tokens", "depth"), [(1, 1, 64), (2, 7, 6), (3, 40, 32)])
def test_a_rotary_embedding_is_one_step(batch, tokens, depth, by_split):
    m = Model()
    x = m.Transpose(m.input(batch, tokens, 3, depth), axes=[0, 2, 1, 3])
    cos, sin = (m.ExpandDims(m.input(batch, tokens, depth, name=name), dims=[1]) for name in ("cos", "sin"))
    first, second = half(m, x, 0, depth // 2), half(m, x, depth // 2, depth)
    if by_split:
        first, second = m.Split(x, axis=3, split=[depth // 2] * 2, to=["first", "second"]), "second"
    turned = m.Concat(m.Negative(second), first, axis=3, to=["turned", "widths"])
    assert m.steps(m.Add(m.Mul(sin, turned), m.Mul(x, cos))) == ["Rotary"]


def test_halves_in_the_other_order_are_no_rotary_embedding():
    m = Model()
    x, cos, sin = (m.input(2, 3, 8, name=name) for name in ("x", "cos", "sin"))
    turned = m.Concat(m.Negative(half(m, x, 0, 4)), half(m, x, 4, 8), axis=2, to=["turned", "widths"])
    assert "Rotary" not in m.steps(m.Add(m.Mul(x, cos), m.Mul(turned, sin)))


def filled(m, scores, condition, value, where=True):
    condition, value = (m.Expand(each, m.Shape(scores)) for each in (condition, number(m, value)))
    return m.Where(condition, value, scores) if where else m.Where(condition, scores, value)


MASKINGS = {
    "minus infinity": lambda m, s: filled(m, s, "hidden", -np.inf),
    "lowest": lambda m, s: filled(m, s, m.Not("hidden"), LOWEST, where=False),
    "a modest number": lambda m, s: filled(m, m.Scale(s, scale=0.3), "hidden", -1e4),
    "bias, then fill": lambda m, s: filled(m, m.Add(s, "bias"), "hidden", LOWEST),
    "fill, then bias": lambda m, s: m.Add("bias", filled(m, s, "hidden", LOWEST)),
    "two biases, scaled after": lambda m, s: m.Div(m.Add(m.Add(s, "bias"), m.Abs("draws")), number(m, 3)),
}


@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("masking", MASKINGS)
def test_masks_in_other_spellings(masking, joined):
    """`joined` has one axis for the samples and the heads in its products. The keys come transposed."""
    m = Model()
    q, k, v = m.input(2, 3, 30, 8, name="q"), m.input(2, 3, 8, 21, name="k"), m.input(2, 3, 21, 8, name="v")
    k, v = (m.Add(x, m.ReduceMean(q, axes=[2, 3])) for x in (k, v))  # so that all have the same samples and heads
    m.input(1, 3, 30, 21, name="bias")
    m.GT(m.input(2, 1, 30, 21, name="draws"), number(m, 0.3), to="hidden")
    m.feeds["draws"][0, 0, 4] = 1  # a query that sees no key

    def join(x):
        return (
            m.Reshape(x, m.Concat(sizes(m, -1), m.Shape(x, axes=[2, 3]), axis=0, to=[f"{x}_sizes", "_"]))
            if joined
            else x
        )

    scores = m.BatchMatMul(join(q), join(k))
    if joined:
        scores = m.Reshape(scores, m.Concat(m.Shape(q, axes=[0, 1, 2]), m.Shape(k, axes=[3]), axis=0, to=["all", "_"]))
    steps = m.steps(m.BatchMatMul(m.Softmax(join(MASKINGS[masking](m, scores)), axis=-1), join(v)))
    assert steps[-1] == "Attention"
    assert "Softmax" not in steps


def test_a_bias_before_the_heads_are_parted_and_a_mask_after():
    m = Model()
    q = m.Reshape(m.input(2, 3, 30, 8), shape=[6, 30, 8])
    scores = m.Reshape(m.Add(m.BatchMatMul(q, q, trans_b=1), m.weight(6, 1, 30)), shape=[2, 3, 30, 30])
    weights = m.Reshape(m.Softmax(m.Add(scores, m.weight(2, 1, 30, 30)), axis=3), shape=[6, 30, 30])
    assert m.steps(m.BatchMatMul(weights, q))[-1] == "Attention"


@pytest.mark.parametrize("images", [1, 3])
def test_shifted_windows_with_a_temperature_for_each_head(images):
    m = Model()
    q = m.Reshape(m.Reshape(m.input(images, 576), shape=[0, 4, 144]), shape=[-1, 2, 9, 8])
    scores = m.Add(m.Mul(m.BatchMatMul(q, q, trans_b=1), m.weight(2, 1, 1)), m.weight(1, 2, 9, 9))
    scores = m.Add(m.Reshape(scores, shape=[-1, 4, 2, 9, 9]), m.weight(1, 4, 1, 9, 9))
    assert m.steps(m.BatchMatMul(m.Softmax(m.Reshape(scores, shape=[-1, 2, 9, 9]), axis=3), q))[-1] == "Attention"


def test_a_factor_for_each_key_is_left_alone():
    m = Model()
    q = m.input(2, 3, 8, 8)
    scores = m.Mul(m.BatchMatMul(q, q, trans_b=1), m.weight(3, 1, 8))
    assert "Attention" not in m.steps(m.BatchMatMul(m.Softmax(scores, axis=3), q))


def test_a_modest_fill_and_a_bias_are_left_alone():
    m = Model()
    q = m.input(2, 5, 5)
    scores = m.Add(filled(m, m.BatchMatMul(q, q), m.GT(q, number(m, -0.8)), -3), q)
    assert "Attention" not in m.steps(m.BatchMatMul(m.Softmax(scores, axis=-1), q))


@pytest.mark.parametrize("depth", [64, 32, 21])
@pytest.mark.parametrize(("query_size", "key_size", "outlier"), [(1, 1, 1), (300, 0.01, 1), (1, 1, 8), (1, 1, 1e6)])
def test_paired_scores_are_as_good_as_plain_ones(query_size, key_size, outlier, depth, monkeypatch, flags):
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.attention.MAY_PAIR", True)
    m = Model()
    predictor = m.predictor(attention(m, depth, groups=2, masked=False, zeroes_nan=False))
    q, kv = floats(1, 203, 4 * depth) * query_size, floats(1, 330, 4 * depth, seed=1)
    kv[..., : 2 * depth] *= key_size
    q[0, 5] *= outlier
    q[0, 6] = 0
    keys, values = (half.reshape(330, 2, depth).repeat(2, 1) for half in np.split(kv.astype(float), 2, 2))
    scores = np.einsum("qhd,khd->hqk", q.reshape(203, 4, depth), keys) * 0.7 / np.sqrt(depth)
    weights = np.exp(scores - scores.max(2, keepdims=True))
    want = np.einsum("hqk,khd->qhd", weights / weights.sum(2, keepdims=True), values)
    caffe_lite.set_num_threads(1)
    (got,) = predictor.run([q, kv])
    assert_alike(got[0], want, 5e-5)
    caffe_lite.set_num_threads(3)
    np.testing.assert_array_equal(predictor.run([q, kv])[0], got)
