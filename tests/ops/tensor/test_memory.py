import numpy as np
from harness import Case, Refusal, Scenario, assert_computes, assert_same, f32, floats, i32, prepared, run_all, strings

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

A, B = floats(2, 3), floats(4, 3)


def check_freed(workspace):
    assert workspace.find_blob("in0").empty


CASES = [
    Case("Alias", [A], A),
    Case("AliasWithName", [strings([b"a"])], strings([b"a"]), name="label"),
    Case("UnsafeCoalesce", [A, floats(0), B], (A, floats(0), B, np.append(A, B))),
    Case("UnsafeCoalesce", [floats(0, 0)], (floats(0, 0), floats(0))),
    Case("Append", [A, B], np.concatenate([A, B])),
    Case("Append", [floats(0, 5), i32([1])], i32([1])),
    Case("Append", [strings([b"a"]), strings([b"b"])], strings([b"a", b"b"])),
    Scenario("Free", [A], check_freed, outputs=["in0"]),
    Refusal("UnsafeCoalesce", [A], "one more output"),
    Refusal("UnsafeCoalesce", [i32([1])], "must be float32", outputs=2),
    Refusal("Append", [A, floats(2, 4)], r"must have shape \[2, 3\]"),
    Refusal("Free", [A], "must be its inputs"),
]

test_case = run_all(CASES)


def test_an_alias_sees_writes_to_its_source():
    workspace, net = prepared(make_operator("Alias", ["x"], ["y"]), [f32([-1, 2])])
    net.run()
    workspace.run_operator(make_operator("Relu", ["x"], ["x"]))
    assert_same(workspace.fetch("y"), f32([0, 2]))


def test_coalesced_tensors_see_writes_to_the_whole():
    workspace, net = prepared(make_operator("UnsafeCoalesce", "ab", ["a", "b", "all"]), [f32([-1]), f32([2, -3])])
    net.run(2)
    workspace.run_operator(make_operator("Relu", ["all"], ["all"]))
    assert [workspace.fetch(name).tolist() for name in "ab"] == [[0], [2, 0]]


def test_a_coalesced_tensor_that_grows_leaves_its_neighbour_alone():
    workspace, net = prepared(make_operator("UnsafeCoalesce", "ab", ["a", "b", "all"]), [f32([1, 2]), f32([3, 4])])
    net.run()
    workspace.feed("a", f32([0, 0, 0]))
    assert [workspace.fetch(name).tolist() for name in "ab"] == [[0, 0, 0], [3, 4]]


def test_coalesced_weights_are_packed_again_after_a_write_to_the_whole():
    x, w = floats(1, 8, 3, 3), floats(8, 8, 1, 1)
    workspace, net = prepared(make_operator("UnsafeCoalesce", "w", ["w", "all"]), [w])
    net.run()
    workspace.feed("x", x)
    convolve = workspace.make_net(caffe2_pb2.NetDef(op=[make_operator("Conv", "xw", "y")]))
    for factor in (1, 2, 4, 8):
        convolve.run()
        assert_computes(workspace.fetch("y"), lambda x, w: np.einsum("ncyx,ocij->noyx", x, w), x, factor * w)
        workspace.run_operator(make_operator("Scale", ["all"], ["all"], {"scale": 2.0}))


def test_append_in_place_seldom_moves():
    workspace, net = prepared(make_operator("Append", "ab", "a"), [A, B])
    capacities = set()
    for _ in range(200):
        net.run()
        capacities.add(workspace.find_blob("a").get().capacity_nbytes)
    assert len(capacities) < 16
    assert_same(workspace.fetch("a"), np.concatenate([A, *[B] * 200]), 0)


def test_append_to_itself():
    workspace, net = prepared(make_operator("Append", "aa", "a"), [A])
    net.run(3)
    assert_same(workspace.fetch("a"), np.tile(A, (8, 1)), 0)
