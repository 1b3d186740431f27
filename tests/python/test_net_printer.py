import numpy as np
import pytest

from caffe_lite.python import core, net_printer, workspace
from caffe_lite.python.checkpoint import Job
from caffe_lite.python.net_builder import ops
from caffe_lite.python.task import Node, Task, WorkspaceType


def named(name, *operators):
    net = core.Net(name)
    net.Proto().name = name
    net.extend_ops(core.CreateOperator(kind, inputs, outputs) for kind, inputs, outputs in operators)
    return net


def test_both_syntaxes_with_a_net_inside_an_operator():
    net = named("outer")
    net.If("yes", ["a/y", "a/z"], then_net=named("inner", ("Relu", "x", "a/y")).Proto())
    net.PadImage("a/y", [], pads=[1, 2], mode="x" * 70, value=0.5, device_option=core.DeviceOption(1, 2))
    arguments = f"pads=[1, 2], mode='{'x' * 64}'...<+len=6>, value=0.5, device_option=DeviceOption(1, 2, '')"
    assert net_printer.to_string(net).splitlines() == [
        "outer = core.Net('outer')",
        "outer.If(['yes'], ['a/y', 'a/z'])",
        "with arg: then_net:",
        "    inner = core.Net('inner')",
        "    inner.Relu(['x'], ['a/y'])",
        f"outer.PadImage(['a/y'], [], {arguments})",
    ]
    lines = net_printer.to_string(net, c2_syntax=False, factor_prefixes=True).splitlines()
    assert (lines[1], lines[-1]) == ("a/[y, z] = If(yes)", f"PadImage(a/y, {arguments})")


def test_a_name_cannot_add_a_line():
    assert net_printer.to_string(core.CreateOperator("Relu", "x\ny = z", "y")) == "y = Relu('x\\ny = z')"


def test_steps_show_their_settings():
    parts = [core.execution_step(name, named(name, ("Iter", [], name))) for name in ("left", "right")]
    step = core.execution_step("both", parts, num_iter=3, concurrent_substeps=True)
    lines = net_printer.to_string(step, c2_syntax=False).splitlines()
    assert lines[:3] == ["with loop(3):", "    with parallel():", f"        with step({parts[0].Name()!r}):"]
    assert lines[-1] == " " * 12 + "right = Iter()"
    assert net_printer.to_string(core.Plan(step), c2_syntax=False).splitlines() == lines


def test_a_debug_net_prints_and_computes(capfd):
    own = workspace.C.Workspace()
    own.feed_blob("x", np.float32([-2]))
    own.run(net_printer.debug_net(named("net", ("Abs", "x", "y"))))
    assert own.fetch_blob("y") == 2
    assert "y = Abs(x)" in "".join(capfd.readouterr())


@pytest.mark.parametrize(
    ("settings", "second", "problem"),
    [
        ({}, ("Relu", "a", "b"), None),
        ({}, ("Relu", "c", "b"), "Blob undefined: c"),
        ({"should_stop_blob": core.BlobReference("done")}, ("Relu", "a", "b"), "Blob undefined: done"),
        ({"concurrent_substeps": True}, ("Iter", [], "b"), None),
        ({"concurrent_substeps": True}, ("Relu", "a", "b"), "Blob undefined: a"),
        ({"concurrent_substeps": True}, ("Iter", [], "a"), "each make a"),
    ],
)
def test_analysis_of_two_steps(settings, second, problem):
    parts = [core.execution_step(name, named(name, op)) for name, op in [("one", ("Iter", [], "a")), ("two", second)]]
    step = core.execution_step("both", parts, **settings)
    if problem is None:
        assert net_printer.analyze(step) is None
    else:
        with pytest.raises(AssertionError, match=problem):
            net_printer.analyze(step)


def test_a_jobs_blobs_stay_on_their_node():
    def job_reading_on(node):
        with Job() as job:
            with job.init_group, Node("first"), Task(workspace_type=WorkspaceType.GLOBAL):
                count = ops.Const(1)
            with Node(node), Task():
                ops.Add([count, count])
        return job

    net_printer.analyze(job := job_reading_on("first"))
    assert "with Job.current().epoch_group:\n    with Task(node='first'" in net_printer.to_string(job)
    with pytest.raises(AssertionError, match="Blob undefined"):
        net_printer.analyze(job_reading_on("second"))
    with pytest.raises(TypeError, match="not str"):
        net_printer.to_string("job")
