"""An operator or a net that runs "once" again does what a new one would."""

import numpy as np
import pytest
from harness import f32, floats, i32, run_definition
from stateful import op
from threaded import net_of

from caffe_lite.ops.schema import registry
from caffe_lite.runtime.workspace import Workspace


@pytest.fixture(params=["operator", "net"])
def once(request):
    def run(workspace, operator):
        if request.param == "operator":
            workspace.run_operator(operator)
        else:
            workspace.run_net_once(net_of(operator, name="net"))
        return workspace.fetch(operator.output[0])

    return run


def warmed(once, operator, **fed):
    workspace = Workspace()
    for name, value in fed.items():
        workspace.feed(name, value)
    for _ in range(3):
        once(workspace, operator)
    return workspace


def test_no_operator_is_made_again(once, monkeypatch):
    workspace = warmed(once, relu := op("Relu", "x", "y"), x=f32([-1]))
    monkeypatch.setattr(registry, "create", None)
    workspace.feed("x", f32([2, -2]))
    assert once(workspace, relu).tolist() == [2, 0]


def test_a_definition_that_changes_is_another():
    net, workspace = net_of(op("Scale", "x", "y", scale=2.0), name="net"), Workspace()
    workspace.feed("x", f32([1]))
    for scale in [2, 2, 2, 3, 3, 3, 2]:
        net.op[0].arg[0].f = scale
        workspace.run_net_once(net)
        assert workspace.fetch("y") == scale


def test_a_kept_operator_does_not_follow_edits_of_the_callers_definition():
    relu, workspace = op("Relu", "x", "y"), Workspace()
    workspace.feed("x", f32([1]))
    for _ in range(2):
        workspace.run_operator(relu)
    relu.name = "edited"
    workspace.feed("x", np.array([b"text"], object))
    with pytest.raises(RuntimeError, match=r"^Relu \(writing 'y'\)"):
        workspace.run_operator(op("Relu", "x", "y"))


def test_removed_blobs_and_bad_inputs_are_noticed(once):
    workspace = warmed(once, relu := op("Relu", "x", "y"), x=f32([1]))
    child = workspace.child()
    assert [once(child, relu) for _ in range(3)] == [1] * 3
    workspace.feed("x", i32([1]))
    with pytest.raises(RuntimeError, match=r"Relu .* must be float32"):
        once(workspace, relu)
    workspace.remove_blob("x")
    workspace.feed("x", f32([5]))
    assert once(workspace, relu) == once(child, relu) == 5


def test_a_seeded_operator_starts_anew(once):
    fill = op("GaussianFill", "", "y", shape=[3])
    fill.device_option.random_seed = 1
    assert once(warmed(once, fill), fill).tolist() == once(Workspace(), fill).tolist()


def test_the_bits_do_not_depend_on_earlier_sizes_and_weights(once):
    convolution = op("Conv", "x w", "y", kernel=3)
    workspace = warmed(once, convolution, x=floats(1, 32, 5, 5), w=floats(32, 32, 3, 3))
    for seed, side in enumerate([30, 7, 30]):
        workspace.feed("x", x := floats(1, 32, side, side))
        workspace.feed("w", w := floats(32, 32, 3, 3, seed=seed + 1))
        np.testing.assert_array_equal(once(workspace, convolution), run_definition(convolution, [x, w])[0])


@pytest.mark.parametrize("width", [256, 1100])
def test_weights_that_are_large_or_reset_are_not_kept_alive(once, flags, width):
    fed = {"x": floats(1, width), "w": floats(width, width), "b": floats(width)}
    workspace = warmed(once, op("FC", "x w b", "y"), **fed)
    before = flags.memory_in_use
    if width == 256:
        workspace.reset_blob("w")
    else:
        workspace.feed("w", b"")
    assert flags.memory_in_use <= before - fed["w"].nbytes
