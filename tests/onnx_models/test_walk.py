"""The order in which nodes are imported, and what the error for a refused model names."""

import re

import numpy as np
import pytest
from harness import assert_same, floats
from onnx_tools import in_onnx_runtime, parse, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError


def shuffle(nodes, rng):
    copies = [type(node).FromString(node.SerializeToString()) for node in nodes]
    del nodes[:]
    nodes.extend(copies[at] for at in rng.permutation(len(copies)))


@pytest.mark.parametrize("seed", range(8))
def test_nodes_may_come_in_any_order(seed, tmp_path):
    graph = """(float[4] x, bool c) => (float[4] y) {
        a = Abs(x)  b = Neg(a)  d, e = Split<num_outputs = 2>(b)  f = Concat<axis = 0>(e, d)
        g = If(c) <then_branch = one () => (float[4] p) { q = Relu(a)  p = Add(q, f) },
                   else_branch = two () => (float[4] r) { r = Identity(b) }>
        y = own.Twice(g) }"""
    function = '<domain: "own", opset_import: ["": 18]> Twice(u) => (w) { v = Identity(u)  w = Add(u, v) }'
    model, feeds = parse(graph, functions=function), {"x": floats(4), "c": np.array(True)}
    (want,) = in_onnx_runtime(model, feeds)
    for nodes in (model.graph.node[4].attribute[0].g.node, model.functions[0].node, model.graph.node):
        shuffle(nodes, np.random.default_rng(seed))
    assert_same(caffe_lite.load(saved(model, tmp_path)).run(feeds)[0], want)


def test_a_cycle_is_refused(tmp_path):
    with pytest.raises(ValueError, match="its nodes form a cycle"):
        caffe_lite.load(saved(parse("(float[4] x) => (float[4] y) { a = Add(x, y)  y = Neg(a) }"), tmp_path))


def causes(model, folder):
    with pytest.raises(UnsupportedError) as caught:
        caffe_lite.load(saved(model, folder))
    return re.findall(r"(?:imported:|\);) (.+?) \(writing '\w+'(?=\))", str(caught.value))


def test_nodes_after_a_refused_one_are_checked_on_the_types_that_it_would_give(tmp_path):
    graph = """(float[N, 4] x) => (float[N, 4] y) <float[N, 4] e> {
        a = Gelu<approximate = "guess">(x)  b = Relu(a)  c = LpNormalization<p = 3>(b)  d = Neg(c)
        e = own.Thing(d)  f = LpNormalization<p = 4>(e)  g = own.Other(f)  h = Transpose(g)  y = own.Last(h) }"""
    assert causes(parse(graph, 20), tmp_path) == [
        "Gelu: unsupported approximate 'guess'",
        "LpNormalization: p must be 1 or 2, not 3",
        "own.Thing: unsupported operator",
        "LpNormalization: p must be 1 or 2, not 4",
        "own.Other: unsupported operator",
        "own.Last: unsupported operator",
    ]


def test_what_is_unknown_of_a_refused_nodes_result_is_not_blamed_on_later_ones(tmp_path):
    graph = "(float[N, 4] x) => (float[N, 4] y) <float[] a> { a = own.Thing(x)  y = Hardmax(a) }"
    assert causes(parse(graph), tmp_path) == ["own.Thing: unsupported operator"]


def test_classical_models_and_strings_are_said_to_be_out_of_scope(tmp_path):
    graph = """(float[N, 4] x, string[N] text) => (float[N, 4] y, string[N] z) {
        y = ai.onnx.ml.Normalizer<norm = "MAX">(x)  z = StringNormalizer(text) }"""
    given, classical, strings = causes(parse(graph), tmp_path)
    assert "strings are outside the scope" in given
    assert "strings are outside the scope" in strings
    assert "scikit-learn's models, is outside the scope" in classical
