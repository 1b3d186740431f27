"""Small ONNX models that stand for a great deal. tests/onnx_models has their files and their recursive functions."""

import numpy as np
import pytest
from onnx_tools import parse, saved

import caffe_lite
from caffe_lite.onnx import UnsupportedError

ONE = "<value = float[1] {1}>"
PASS = "g () => (float[1] r) { r = Neg(a) }"
GREEDY = {
    "at most 16 dimensions": ("(float[2] x, int64[9000000000] s) => (float[2] y) { y = Reshape(x, s) }", ""),
    "dimensions, not 1,000": (f"(float[{', '.join(['9'] * 1000)}] x) => (float[2] y) {{ y = Flatten(x) }}", ""),
    "its axes cannot have 1,000,000 items": (
        "(float[2] x) => (float[2] y) <int64[1] n = {1000000}>"
        " { axes = ConstantOfShape<value = int64[1] {0}>(n) y = ReduceSum(x, axes) }",
        "",
    ),
    "a function cannot take a graph": (
        f"(bool x, float[1] a) => (float[1] y) {{ y = own.F<branch = {PASS}>(x) }}",
        '<domain: "own", opset_import: ["": 18]> F <branch> (c) => (r)'
        " { r = If<then_branch: graph = @branch, else_branch: graph = @branch>(c) }",
    ),
}


@pytest.mark.parametrize("words", GREEDY)
def test_a_model_that_stands_for_too_much_is_refused(words, tmp_path):
    graph, functions = GREEDY[words]
    with pytest.raises(UnsupportedError, match=words):
        caffe_lite.load(saved(parse(graph, functions=functions), tmp_path))


def test_importing_leaves_large_constants_to_the_run_which_refuses_them(tmp_path, flags):
    flags.memory_limit = flags.memory_in_use + (64 << 20)
    graph = f"(float x) => (float y) <int64[1] n = {{25000000000}}> {{ a = ConstantOfShape{ONE}(n) y = Add(x, a) }}"
    model = caffe_lite.load(saved(parse(graph), tmp_path))
    with pytest.raises(MemoryError, match=r"^Expand .* cannot allocate 100,000,000,000 bytes"):
        model.run([np.float32(1)])


def test_importing_leaves_long_work_to_the_run(tmp_path):
    nodes = f"a = ConstantOfShape{ONE}(n) b = MatMul(a, a) y = Add(x, b)"
    model = caffe_lite.load(
        saved(parse(f"(float x) => (float y) <int64[2] n = {{2000, 2000}}> {{ {nodes} }}"), tmp_path)
    )
    assert any("MatMul" in operator.type for operator in model.net.op)


@pytest.mark.parametrize("opset", [-1, -(2**40)])
def test_an_impossible_opset_is_refused(opset, tmp_path):
    with pytest.raises(UnsupportedError, match=f"opset {opset} is unsupported"):
        caffe_lite.load(saved(parse("(float x) => (float y) { y = Neg(x) }", opset), tmp_path))
