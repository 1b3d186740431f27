"""A write through an Alias gives the right gradient or an error."""

import numpy as np
import pytest
from harness import assert_same, floats
from training_nets import net_of, op

from caffe_lite.python import core
from caffe_lite.runtime.workspace import Workspace

X = floats(3, 2)
START = [op("Scale", "x", "a", scale=2.0), op("Alias", "a", "b")]
SCALE_B, READ_A = op("Scale", "b", "b", scale=3.0), op("Scale", "a", "y", scale=5.0)


def when(*operators):
    return op("If", "yes", " ".join(operators[-1].output), then_net=net_of(*operators))


def do(*operators, names):
    places = {"inner_blobs": names, "outer_blobs_idx": [0, 1]}
    return [op("CreateScope", "", "s"), op("Do", "a s", "b s", net=net_of(*operators), **places)]


def gradient(operators):
    net, workspace = core.Net(net_of(*operators)), Workspace()
    gradients = net.AddGradientOperators(["y"])
    workspace.feed("x", X)
    workspace.run_net_once(net.Proto())
    return workspace.fetch(str(gradients["x"]))


WRONG = {
    "a later reader": [*START, SCALE_B, READ_A],
    "a write to the source": [*START, op("Scale", "a", "a", scale=3.0), op("Copy", "b", "y")],
    "a value that an earlier gradient needs": [*START, op("Sin", "a", "y"), SCALE_B],
    "the result itself": [op("Copy", "x", "y"), op("Alias", "y", "b"), SCALE_B],
    "a chain": [*START, op("AliasWithName", "b", "c", name="c"), op("ConstantFill", "x", "c"), READ_A],
    "a write in a branch": [*START, when(SCALE_B), READ_A],
    "a write and a read in a branch": [*START, when(SCALE_B, READ_A)],
    "an alias in a branch": [START[0], when(START[1]), SCALE_B, READ_A],
    "an alias and a write in a branch": [START[0], when(START[1], SCALE_B), READ_A],
    "a loop's second turn": [
        START[0],
        op("While", "yes", "", loop_net=net_of(op("ConstantFill", "x", "b"), START[1])),
        READ_A,
    ],
    "a Do": [START[0], *do(op("Alias", "p", "q"), op("Alias", "q", "r"), names=["p", "r"]), SCALE_B, READ_A],
}


@pytest.mark.parametrize("way", WRONG)
def test_a_write_that_may_show_in_another_blob_is_refused(way):
    with pytest.raises(RuntimeError, match=r"shares its memory with '[abc]', which \w+ \(operator \d.*Copy instead"):
        gradient(WRONG[way])


@pytest.mark.parametrize(
    ("rest", "factor"),
    [
        ([op("Add", "a b", "y")], 4),
        ([SCALE_B, op("Copy", "b", "y")], 6),
        ([READ_A, SCALE_B], 10),
        ([op("StopGradient", "b", "b"), op("Add", "a b", "y")], 2),
        ([op("Reshape", "b", "b old", shape=[6]), READ_A], 10),
        ([op("Copy", "x", "c"), op("Alias", "c", "b"), SCALE_B, op("Add", "a b", "y")], 5),
    ],
)
def test_other_uses_of_an_alias_have_their_gradients(rest, factor):
    assert_same(gradient(START + rest), X * 0 + factor)


def linked_elsewhere(operators, link=START[1], skip=0):
    """The net with its gradients, in a workspace where an earlier net has put `a` and `b` on one memory."""
    net, workspace = core.Net(net_of(*operators)), Workspace()
    gradients = net.AddGradientOperators(["y"], skip)
    for name, array in {"x": X, "a": X, "yes": True}.items():
        workspace.feed(name, array)
    workspace.run_operator(link)
    return workspace, workspace.create_net(net.Proto()), gradients


WRONG_ELSEWHERE = {
    "a value that an earlier gradient needs": [op("Sin", "a", "y"), SCALE_B],
    "a fill over that value": [op("Sin", "a", "y"), op("ConstantFill", "x", "b")],
    "a later reader": [op("Scale", "x", "b", scale=2.0), READ_A],
    "a write in a branch": [op("Sin", "a", "y"), when(SCALE_B)],
}


@pytest.mark.parametrize("way", WRONG_ELSEWHERE)
def test_a_write_through_another_net_s_alias_fails_every_run(way):
    _, net, _ = linked_elsewhere(WRONG_ELSEWHERE[way])
    for _ in range(3):
        with pytest.raises(RuntimeError, match=r"gradients are wrong: 'a' shares its memory with 'b', which \w+ \("):
            net.run()


def test_so_does_one_through_an_alias_that_the_backward_pass_skipped():
    _, net, _ = linked_elsewhere([START[1], op("Sin", "a", "y"), SCALE_B], op("Copy", "a", "b"), skip=1)
    with pytest.raises(RuntimeError, match="'a' shares its memory with 'b'"):
        net.run()


LATE_LINKS = {
    "Alias": START[1],
    "AliasWithName": op("AliasWithName", "b", "a", name="a"),
    "in a branch": when(START[1]),
    "UnsafeCoalesce": op("UnsafeCoalesce", "a", "a b"),
}


@pytest.mark.parametrize("runs", [1, 5])
@pytest.mark.parametrize("way", LATE_LINKS)
def test_a_link_that_is_made_after_some_runs_is_found_too(way, runs):
    workspace, net, _ = linked_elsewhere([op("Sin", "a", "y"), SCALE_B], op("Copy", "a", "b"))
    net.run(runs)
    workspace.run_operator(LATE_LINKS[way])
    with pytest.raises(RuntimeError, match="'a' shares its memory with 'b'"):
        net.run()


def test_so_is_one_that_a_branch_of_the_net_itself_makes_late():
    counting = [op("Iter", "n", "n"), op("GT", "n last", "yes")]
    net, workspace = core.Net(net_of(*counting, when(START[1]), op("Sin", "a", "y"), SCALE_B)), Workspace()
    net.AddGradientOperators(["y"], skip=3)
    for name, array in {"a": X, "b": X, "n": np.int64([0]), "last": np.int64([4])}.items():
        workspace.feed(name, array)
    with pytest.raises(RuntimeError, match="'a' shares its memory with 'b'"):
        workspace.create_net(net.Proto()).run(10)
    assert workspace.fetch("n") == 5


@pytest.mark.parametrize(
    ("operators", "name", "expected"),
    [
        ([op("Mul", "a b", "y")], "a", X),
        ([op("ConstantFill", "x", "b", value=3.0), op("Mul", "a x", "y")], "x", X * 0 + 3),
        ([op("Copy", "x", "b"), op("StopGradient", "a", "c"), op("Mul", "c x", "y")], "x", X),
        ([op("Sqr", "a", "y"), op("Tile", "x", "b", tiles=2)], "a", 2 * X),  # `b` moves to larger memory
        ([op("Sqr", "a", "y"), op("StopGradient", "b", "b")], "a", 2 * X),
    ],
)
def test_other_uses_of_another_net_s_alias_have_their_gradients(operators, name, expected):
    workspace, net, gradients = linked_elsewhere(operators)
    net.run(3)
    assert_same(workspace.fetch(str(gradients[name])), expected)
