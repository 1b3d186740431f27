"""RecurrentNetwork from its arguments. tests/python/test_rnn.py has the networks that the cells build."""

import numpy as np
import pytest
from google.protobuf import text_format
from harness import Case, Refusal, Scenario, assert_same, floats, i32, prepared, run_all

import caffe_lite
from caffe_lite.graph.autodiff import backward_pass
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


def net(*operators):
    return caffe2_pb2.NetDef(name="step", op=[make_operator(*operator) for operator in operators])


X, FIRST = floats(4, 2, 3), floats(1, 2, 3)
OUTPUTS = ["out0", "out1", "out2"]
PRODUCT = {
    "step_net": net(("Mul", ["x", "before"], ["after"])),
    "recurrent_states": ["state"],
    "initial_recurrent_state_ids": [1],
    "link_internal": ["x", "before", "after"],
    "link_external": ["in0", "state", "state"],
    "link_offset": [0, 0, 1],
    "alias_src": ["state", "state"],
    "alias_dst": OUTPUTS[:2],
    "alias_offset": [1, -1],
}
BACKWARD = {
    "backward_step_net": net(("MulGradient", ["dafter", "x", "before"], ["dx", "dbefore"])),
    "backward_link_internal": ["dx", "dbefore", "dafter"],
    "backward_link_external": ["in0_grad", "state_grad", "state_grad"],
    "backward_link_offset": [0, 0, 1],
}


def gives(expected, inputs=(X, FIRST), **changes):
    def test(workspace):
        assert_same(workspace.fetch("out0"), expected[1:])
        assert_same(workspace.fetch("out1"), expected[-1:])

    return Scenario("RecurrentNetwork", inputs, test, outputs=OUTPUTS, **PRODUCT | changes)


def refused(pattern, inputs=(X, FIRST), **changes):
    return Refusal("RecurrentNetwork", inputs, pattern, outputs=3, **PRODUCT | changes)


PRODUCTS = np.cumprod([*FIRST, *X], 0)
FIBONACCI = np.array([1, 1, 2, 3, 5, 8], np.float32)[:, None, None] * np.ones((2, 3), np.float32)
STATE, GATES = floats(1, 2, 3), floats(1, 2, 12)


def trained(seeds, **changes):
    forward = make_operator("RecurrentNetwork", ["in0", "in1"], OUTPUTS, PRODUCT | BACKWARD | changes)
    workspace, forward_net = prepared(forward, [X, FIRST])
    for name, seed in seeds.items():
        workspace.feed(f"d{name}", seed)
    operators = backward_pass([forward], {name: f"d{name}" for name in seeds}).operators
    forward_net.run()
    return workspace, workspace.make_net(caffe2_pb2.NetDef(op=operators))


def takes_every_output_that_has_a_gradient():
    seeds = {"out0": floats(4, 2, 3, seed=1), "out1": floats(1, 2, 3, seed=2)}
    workspace, backward = trained(seeds)
    terms = seeds["out0"] * PRODUCTS[1:].astype(float)
    terms[-1] += seeds["out1"][0] * PRODUCTS[-1]
    later = np.cumsum(terms[::-1], 0)[::-1]
    for _ in range(2):
        backward.run()
        assert_same(workspace.fetch("in0_grad"), later / X)
        assert_same(workspace.fetch("in1_grad"), later[:1] / FIRST)


def fetches_every_time_step():
    workspace, _ = trained({"out0": X})
    workspace.run_operator(make_operator("RecurrentNetworkBlobFetcher", ["out2"], ["names"]))
    assert workspace.fetch("names").tolist()[:4] == [b"rnn_after0", b"rnn_before0", b"rnn_x0", b"rnn_after1"]
    assert_same(workspace.fetch("rnn_before2"), PRODUCTS[2:3])


class AfterRun(Case):
    """For an operator whose last input is what a RecurrentNetwork left."""

    def __init__(self, kind, inputs, outputs, check, **arguments):
        super().__init__(kind, inputs, (X,) * outputs, unchecked="it has no rule", **arguments)
        self.check = check

    def setting(self):
        forward = make_operator("RecurrentNetwork", ["in0", "in1"], OUTPUTS, PRODUCT | BACKWARD)
        (gradient,) = backward_pass([forward], {"out0": "dout0"}).operators
        own = gradient if self.kind == gradient.type else make_operator(self.kind, ["out2"], ["names"])
        return {"in0": X, "in1": FIRST, "dout0": X}, [forward], own


def gives_the_whole_state(workspace):
    assert_same(workspace.fetch("state"), PRODUCTS)


def starts_without_rows(workspace):
    assert_same(workspace.fetch("out0"), X * X)


SQUARES = {"step_net": net(("Sqr", ["x"], ["after"])), "link_offset": [0, 0, 0], "alias_offset": [0, -1]}

CASES = [
    gives(PRODUCTS),
    gives(PRODUCTS, [X, FIRST[0]]),
    gives(np.cumprod([FIRST[0, [0, 0]], *X], 0), [X, FIRST[0, 0]]),
    gives(FIRST, [X[:0], FIRST]),
    gives(PRODUCTS.astype(float), [X.astype(float), FIRST.astype(float)]),
    gives(PRODUCTS, step_net=text_format.MessageToString(PRODUCT["step_net"])),
    gives(PRODUCTS, step_net=net(("Mul", ["x", "before"], ["product"]), ("Alias", ["product"], ["after"]))),
    gives(np.concatenate([FIRST, 0 * X]), step_net=net()),
    gives(
        FIBONACCI,
        [X, FIBONACCI[:2]],
        step_net=net(("ReduceSum", ["before"], ["after"], {"axes": [0]})),
        link_offset=[0, 0, 2],
        link_window=[1, 2, 1],
    ),
    Scenario("RecurrentNetwork", [X, FIRST], gives_the_whole_state, outputs=["out0", "state", *OUTPUTS[1:]], **PRODUCT),
    Scenario("RecurrentNetwork", [X, FIRST[:0]], starts_without_rows, outputs=OUTPUTS, **PRODUCT | SQUARES),
    refused("initial state 'in1' .* must be", [X, floats(1, 3, 3)]),
    refused("at least 2 dimensions", [floats(4), FIRST]),
    refused("link of 'after' leaves its 5 rows", link_offset=[0, 0, 2]),
    refused("link of 'x' leaves its 4 rows", link_offset=[-1, 0, 1]),
    refused("links differ in length", link_offset=[0, 0]),
    refused("'nowhere', which is neither a state", link_external=["nowhere", "state", "state"]),
    refused("initial_recurrent_state_ids holds 2", initial_recurrent_state_ids=[2]),
    refused("alias_offset 9 is out of range", alias_offset=[9, -1]),
    refused("not a valid text net", step_net="op {"),
    refused("input 'weights' does not exist", step_net=net(("Mul", ["x", "weights"], ["after"]))),
    refused(r"makes 'after' float32\[1, 2, 6\]", step_net=net(("Concat", ["x", "x"], ["after", "_"], {"axis": 2}))),
    AfterRun(
        "RecurrentNetworkGradient", [X, FIRST, X], 2, takes_every_output_that_has_a_gradient, **PRODUCT | BACKWARD
    ),
    AfterRun("RecurrentNetworkBlobFetcher", [X], 1, fetches_every_time_step),
    Refusal("RecurrentNetworkBlobFetcher", [X], "last output of a RecurrentNetwork"),
    Refusal("RecurrentNetworkGradient", [X, FIRST, X], "last output of a RecurrentNetwork", outputs=2, **PRODUCT),
    Refusal("LSTMUnitGradient", [STATE, STATE, GATES, i32([1, 1]), i32([0]), *[STATE] * 3, GATES], "shape", outputs=3),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(("blob", "pattern"), [("in0", "from a run of another net"), ("dout0", "must have shape")])
def test_the_gradient_refuses_blobs_that_changed_since_the_forward_run(blob, pattern):
    workspace, backward = trained({"out0": X})
    workspace.feed(blob, X[:3])
    with pytest.raises(RuntimeError, match=pattern):
        backward.run()


def test_a_gradient_row_that_is_read_before_it_is_written_is_zero():
    workspace, backward = trained({"out1": FIRST}, backward_link_offset=[0, 0, 0])
    backward.run()
    assert_same(workspace.fetch("in0_grad"), np.zeros_like(X), 0)


def test_a_row_that_is_read_before_it_is_written_is_zero():
    changes = {"step_net": net(("Add", ["x", "before"], ["after"])), "link_offset": [0, 1, 1]}
    workspace, forward = prepared(
        make_operator("RecurrentNetwork", ["in0", "in1"], OUTPUTS, PRODUCT | changes), [X, FIRST]
    )
    forward.run(2)
    assert_same(workspace.fetch("out0"), X, 0)


def test_a_forward_only_network_has_no_gradient():
    with pytest.raises(RuntimeError, match="without forward_only"):
        backward_pass([make_operator("RecurrentNetwork", ["in0", "in1"], OUTPUTS, PRODUCT)], {"out0": None})


def test_a_loaded_model_cannot_hide_a_save_in_a_text_step_net(tmp_path):
    step = net(("Save", ["x"], [], {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1}))
    predict = net(("RecurrentNetwork", ["in0", "in1"], OUTPUTS, PRODUCT | {"step_net": str(step)}))
    predict.external_input[:] = ["in0", "in1"]
    (tmp_path / "predict_net.pb").write_bytes(predict.SerializeToString())
    (tmp_path / "init_net.pb").write_bytes(net(("ConstantFill", [], ["in1"], {"shape": [3]})).SerializeToString())
    with pytest.raises(ValueError, match="a loaded model may not"):
        caffe_lite.load(tmp_path)
