import numpy as np
import pytest
from harness import Case, Refusal, Scenario, assert_same, floats, run_all

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace

X = floats(2, 3)
CREATE, HAS = make_operator("CreateScope", [], ["in1"]), make_operator("HasScope", ["in1"], ["has"])
BODY = caffe2_pb2.NetDef(op=[make_operator("Relu", ["x"], ["local"]), make_operator("Copy", ["local"], ["y"])])
BINDINGS = {"inner_blobs": ["y", "x"], "outer_blobs_idx": [1, 0]}


def do(net=BODY, **arguments):
    return make_operator("Do", ["in0", "in1"], ["out0", "in1"], {"net": net, **BINDINGS, **arguments})


def after(*operators):
    """A workspace that has run CreateScope and then the operators."""
    workspace = Workspace()
    workspace.feed("in0", X)
    workspace.make_net(caffe2_pb2.NetDef(op=[CREATE, *operators])).run()
    return workspace


class InScope(Case):
    """An operator whose last input must be a scope."""

    def __init__(self, kind, inputs, operators, name, expected, **arguments):
        super().__init__(kind, inputs, expected, **arguments)
        self.operators, self.name = operators, name

    def setting(self):
        return {"in0": X}, [CREATE, *self.operators[:-1]], self.operators[-1]

    def check(self):
        assert_same(after(*self.operators).fetch(self.name), self.expected()[0])


def check_empty_scope(workspace):
    assert workspace.fetch("out0").depth == 0


CASES = [
    Scenario("CreateScope", [], check_empty_scope),
    InScope("Do", [X, X], [do()], "out0", np.maximum(X, 0), net=BODY, **BINDINGS),
    InScope("HasScope", [X], [HAS], "has", [False]),
    InScope("HasScope", [X], [do(), HAS], "has", [True]),
    InScope("HasScope", [X], [do(), CREATE, HAS], "has", [False]),
    Refusal("HasScope", [X], "holds Tensor, not a scope"),
    Refusal("Do", [X], "must be the same scope", net=BODY),
]

test_case = run_all(CASES)


def test_inner_and_outer_blobs_are_hidden_from_each_other():
    assert after(do()).blob_names() == ["in0", "in1", "out0"]
    with pytest.raises(RuntimeError, match="'in0' does not exist"):
        after(do(caffe2_pb2.NetDef(op=[make_operator("Copy", ["in0"], ["y"])])))


def test_only_a_reused_workspace_keeps_its_blobs():
    reader = caffe2_pb2.NetDef(op=[make_operator("Flatten", ["local"], ["y"], {"axis": 0})])
    assert_same(after(do(), do(reader, reuse_workspace=1)).fetch("out0"), np.maximum(X, 0).reshape(1, 6))
    with pytest.raises(RuntimeError, match="'local' does not exist"):
        after(do(), do(reader))


def test_a_cleared_scope_does_not_grow():
    workspace = after()
    workspace.make_net(caffe2_pb2.NetDef(op=[CREATE, do(), do()])).run(5)
    assert len(workspace.fetch("in1").frames) == 2


def test_a_spare_workspace_is_not_used_for_other_blobs():
    other = make_operator("Do", ["in0", "in1"], ["other", "in1"], {"net": BODY, **BINDINGS})
    assert_same(after(do(), CREATE, other).fetch("other"), np.maximum(X, 0))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"inner_blobs": ["x", "x"]}, "a distinct name for each index"),
        ({"outer_blobs_idx": [0, 2]}, "from 0 to below 2"),
        ({"outer_blobs_idx": [0, 0]}, "exactly one inner name"),
    ],
)
def test_do_refuses(arguments, cause):
    with pytest.raises(RuntimeError, match=cause):
        after(do(**arguments))


def test_a_reused_workspace_takes_other_outer_blobs():
    reader = caffe2_pb2.NetDef(op=[make_operator("Negative", ["local"], ["y"])])
    arguments = {"net": reader, "inner_blobs": ["y"], "outer_blobs_idx": [0], "reuse_workspace": 1}
    workspace = after(do(), *(make_operator("Do", ["in1"], [name, "in1"], arguments) for name in ("first", "second")))
    for name, sign in {"out0": 1, "first": -1, "second": -1}.items():
        assert_same(workspace.fetch(name), sign * np.maximum(X, 0))
