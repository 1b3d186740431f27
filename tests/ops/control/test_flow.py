import _thread
import threading

import numpy as np
import pytest
from harness import Refusal, Scenario, assert_same, f32, floats, i32, prepared, run_all

from caffe_lite.ops.control.flow import NESTING_LIMIT
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace

TRUE, FALSE, X = np.array(True), np.array([False]), floats(2, 3)


def op(kind, inputs, outputs, **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


def net_of(*operators, name="inner"):
    return caffe2_pb2.NetDef(name=name, op=operators)


COPY, RELU = net_of(op("Copy", "in1", "out0")), net_of(op("Relu", "in1", "out0"))
ONCE = net_of(*COPY.op, op("ConstantFill", "", "in0", dtype=5))


def writes(expected):
    return lambda workspace: assert_same(workspace.fetch("out0"), expected)


def check_left_alone(workspace):
    assert workspace.find_blob("out0").empty


CASES = [
    Scenario("If", [TRUE, X], writes(X), then_net=COPY, else_net=RELU),
    Scenario("If", [FALSE, X], writes(np.maximum(X, 0)), then_net=COPY, else_net=RELU),
    Scenario("If", [FALSE, X], check_left_alone, then_net=COPY),
    Scenario("While", [TRUE, X], writes(X), loop_net=ONCE),
    Scenario("While", [FALSE, X], check_left_alone, loop_net=ONCE),
    Refusal("If", [TRUE, X], "'then_net' is required"),
    Refusal("If", [i32(1), X], "must be bool", then_net=COPY),
    Refusal("If", [np.array([True, True]), X], "must have one item", then_net=COPY),
    Refusal("If", [TRUE, i32([1])], r"Relu \(operator 0 of net 'inner'", then_net=RELU),
    Refusal("While", [f32(0), X], "must be bool", loop_net=ONCE),
]

test_case = run_all(CASES)


def test_while_computes_its_condition_before_each_turn():
    take_one = net_of(op("Slice", "left", "left", starts=[1], ends=[-1]), op("Append", "seen left", "seen"))
    definition = op("While", "go left seen", "", loop_net=take_one, cond_net=net_of(op("HasElements", "left", "go")))
    workspace, net = prepared(definition, [FALSE, i32([1, 2, 3]), i32([])])
    net.run()
    assert workspace.fetch("seen").tolist() == [2, 3, 3]


@pytest.mark.parametrize("body", [net_of(), net_of(op("Copy", "go", "copy"))], ids=["empty", "kernel"])
def test_an_endless_while_stops_on_ctrl_c(body):
    workspace, net = prepared(op("While", "go", "", loop_net=body), [TRUE])
    interrupter = threading.Timer(0.05, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        net.run()
    interrupter.join()
    workspace.feed("go", FALSE)
    net.run()


def nested(depth):
    outermost = net = caffe2_pb2.NetDef()
    for _ in range(depth):
        net = net.op.add(type="If", input=["go"]).arg.add(name="then_net").n
    net.op.append(op("Copy", "go", "reached"))
    return outermost


def test_nesting_has_a_limit():
    workspace = Workspace()
    workspace.feed("go", TRUE)
    workspace.make_net(nested(NESTING_LIMIT)).run()
    assert workspace.fetch("reached")
    for depth in (NESTING_LIMIT + 1, 3000):
        with pytest.raises(RuntimeError, match="nested more than"):
            workspace.make_net(nested(depth))
