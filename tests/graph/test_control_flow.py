"""Ifs, Whiles and operators on blobs, between and inside compiled graphs."""

import numpy as np
import pytest
from harness import assert_same, floats, i64
from nets import Model, Python, label

from caffe_lite.proto import caffe2_pb2


def inner(m, build):
    """A net of the operators that `build` adds."""
    first = len(m.net.op)
    build()
    net = caffe2_pb2.NetDef(op=m.net.op[first:])
    del m.net.op[first:]
    return net


def steps(predictor):
    return [label(node) for stage in predictor.stages() for node in stage.graph.nodes]


def test_a_loop_and_a_print_leave_the_rest_compiled(monkeypatch, capsys):
    m = Model()
    x, w, b = m.input(2, 6), m.weight(6, 6), m.weight(6)
    m.Copy(x, to="h"), m.Copy("count", to="left"), m.Copy(x, to="all")
    one = m.ConstantFill(shape=[], value=1, dtype=10)

    def body():
        m.Copy("h", to="previous")
        m.Relu(m.FC("h", w, b, to="product"), to="h")
        m.Concat("all", "previous", axis=0, to="all")
        m.Sub("left", one, to="left")

    m.While("go", to=[], loop_net=inner(m, body), cond_net=inner(m, lambda: m.GE("left", one, to="go")))
    del m.net.op[-1].output[:]
    m.net.op.insert(0, caffe2_pb2.OperatorDef(type="Print", input=[x]))
    m.net.op.insert(0, caffe2_pb2.OperatorDef(type="IsEmpty", input=[x], output=["go"]))
    m.net.external_input.append("count")
    fast, plain = m.predictor("h", "all"), m.predictor("h", "all", optimize=False)
    for rows, count in [(2, 0), (2, 3), (5, 1), (1, 9)]:
        feeds = {x: floats(rows, 6), "count": i64(count)}
        for got, want in zip(fast.run(feeds), plain.run(feeds), strict=True):
            assert_same(got, want)
    assert "FC" in steps(fast) and "Relu" not in steps(fast)
    assert capsys.readouterr().err.count("'data'") == 8
    python = Python(monkeypatch)
    fast.run({x: floats(7, 6), "count": i64(4)})
    assert python.calls == []


def test_a_fault_in_a_branch_matters_only_when_it_is_taken():
    m = Model()
    x, w = m.input(2, 6), m.weight(3, 5)
    wrong, right = inner(m, lambda: m.MatMul(x, w, to="y")), inner(m, lambda: m.Relu(x, to="y"))
    m.If("choice", to="y", then_net=wrong, else_net=right)
    predictor = m.predictor("y")
    for _ in range(2):
        assert_same(predictor.run({**m.feeds, "choice": np.array(False)})[0], np.maximum(m.feeds[x], 0))
        with pytest.raises(RuntimeError, match=r"MatMul .* inner size of 6"):
            predictor.run({**m.feeds, "choice": np.array(True)})


def test_a_branch_on_sizes_is_compiled_in_line_once_for_each_side(monkeypatch):
    m = Model()
    x = m.input(2, 1, 4)
    is_one = m.EQ(m.Shape(x, axes=[1]), m.ConstantFill(shape=[1], value=1, dtype=10))
    m.If(
        is_one,
        to="y",
        then_net=inner(m, lambda: m.Squeeze(x, dims=[1], to="y")),
        else_net=inner(m, lambda: m.Copy(x, to="y")),
    )
    predictor, python = m.predictor(m.Tanh("y")), Python(monkeypatch)
    for shape in [(2, 1, 4), (2, 3, 4), (5, 1, 2), (1, 7, 7)]:
        (y,) = predictor.run([array := floats(*shape)])
        assert_same(y, np.tanh(array[:, 0] if shape[1] == 1 else array))
        assert len(predictor.stages()) == 1
    assert python.calls.count("compile") == 2


@pytest.mark.parametrize("seed", range(60))
def test_random_branches_and_loops(seed):
    m = Model(seed)
    names = [m.input(2, 3, name=name) for name in "abc"]
    zero, one = m.ConstantFill(shape=[], value=0.0), m.ConstantFill(shape=[], value=1.0)

    def pick(options=names):
        return options[m.rng.integers(len(options))]

    def block(depth):
        for _ in range(m.rng.integers(1, 4)):
            kind, tag = pick(range(7 if depth < 3 else 4)), f"{depth}_{m.rng.integers(1 << 30)}"
            if kind < 4:
                operator, count = [("Copy", 1), ("Tanh", 1), ("Sub", 2), ("Mul", 2)][kind]
                getattr(m, operator)(*(pick() for _ in range(count)), to=pick())
            elif kind < 6:
                test = m.GT(m.SumElements(pick(), to=f"sum{tag}"), zero, to=f"test{tag}")
                sides = {f"{side}_net": inner(m, lambda: block(depth + 1)) for side in ("then", "else")[: kind - 3]}
                m.If(test, to=names, **sides)
            else:
                left, go = m.ConstantFill(shape=[], value=float(pick(range(4))), to=f"left{tag}"), f"go{tag}"
                m.GT(left, zero, to=go)
                body = inner(m, lambda: (block(depth + 1), m.GT(m.Sub(left, one, to=left), zero, to=go)))  # noqa: B023
                m.While(go, to=names, loop_net=body)

    block(0)
    outputs = names[: pick([1, 3])]
    fast, plain = m.predictor(*outputs), m.predictor(*outputs, optimize=False)
    for rows in (2, 1, 4, 3):
        feeds = {name: m.rng.uniform(-1, 1, (rows, 3)).astype(np.float32) for name in names}
        for got, want in zip(fast.run(feeds), plain.run(feeds), strict=True):
            np.testing.assert_array_equal(got, want)
