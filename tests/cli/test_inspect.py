import re
import shutil
import sys

import numpy as np
import pytest
from models import EXAMPLE

from caffe_lite.cli import main
from caffe_lite.python import core


def inspected(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    return [re.split(r"  +", line.strip()) for line in capsys.readouterr().out.splitlines()]


@pytest.fixture
def save(tmp_path):
    """Saves y = relu(FC(x)) with 3 inputs and 5 outputs, after `more` has added to it."""

    def save(more=lambda init, net: None):
        init, net = core.Net("init"), core.Net("predict")
        init.GivenTensorFill([], "w", shape=[5, 3], values=np.ones(15))
        init.ConstantFill([], "b", shape=[5])
        net.AddExternalInput("x", "w", "b")
        net.AddExternalOutput(net.FC(["x", "w", "b"], "h").Relu([], "y"))
        more(init, net)
        for name, each in (("init_net.pb", init), ("predict_net.pb", net)):
            (tmp_path / name).write_bytes(each.Proto().SerializeToString())
        return tmp_path

    return save


def test_shapes_parameters_and_flops(capsys, save):
    lines = inspected(capsys, save(), "--shape", "1000,3")
    assert lines[1:3] == [["0", "FC", "1000x5", "80 B", "0.04", "h"], ["1", "Relu", "1000x5", "0.01", "y"]]
    facts = dict(line for line in lines if len(line) == 2)
    assert facts["Output"] == "y float32[1000, 5]"
    assert (facts["Parameters"], facts["Work"]) == ("20 values, 80 B", "40 kFLOP")


def test_an_amount_that_rounds_up_takes_the_next_prefix(capsys, save):
    assert ["Work", "1 MFLOP"] in inspected(capsys, save(), "--shape", "24999,3")


def test_without_pydot_it_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydot", None)
    monkeypatch.delitem(sys.modules, "caffe_lite.python.net_drawer", raising=False)
    assert "caffe_lite[draw]" in cli.error("inspect", EXAMPLE, "--draw", "net.svg")


def test_a_missing_shape_gets_a_hint(capsys, save):
    lines = inspected(capsys, save())
    assert ["Input", "x float32[?, 3]"] in lines
    assert ["Hint", "add --shape x=SIZES or --input x=FILE for the missing shapes"] in lines
    assert main(["inspect", str(save()), "--optimized"]) == 1
    assert "add --shape x=SIZES" in capsys.readouterr().err


def test_everything_unsupported_is_listed_at_once_and_nothing_runs(capsys, save, tmp_path):
    def more(init, net):
        init.Proto().op.add(type="UnheardOfFill", output=["q"])
        init.Save(["w"], [], db=str(tmp_path / "stolen"), db_type="minidb", absolute_path=1)
        branch = core.Net("branch")
        branch.Proto().op.add(type="Hidden", input=["y"], output=["deep"])
        net.Proto().op.add(type="UnheardOf", input=["y"], output=["a"])
        net.Proto().op.add(type="UnheardOf", input=["a"], output=["c"])
        net.Proto().op.add(type="Relu", input=["y"], output=["newer"], op_version=9)
        net.If("c", [], then_net=branch.Proto())
        net.FC(["y", "w", "b"], "misfit")

    lines = inspected(capsys, save(more), "--shape", "2,3")
    listed = lines[lines.index(["Unsupported", "Uses", "First", "Cause"]) + 1 :]
    uses = {"UnheardOfFill": "1", "Save": "1", "UnheardOf": "2", "Relu": "1", "Hidden": "1", "FC": "1"}
    assert {line[0]: line[1] for line in listed} == uses
    assert "needs version 9" in listed[3][-1]
    assert not (tmp_path / "stolen").exists()


def test_the_optimized_net_is_fused(capsys, save):
    assert inspected(capsys, save(), "--shape", "8,3", "--optimized")[1][:3] == ["0", "FC+Relu", "8x5"]
    kinds = [line[1] for line in inspected(capsys, EXAMPLE, "--shape", "1,1,28,28", "--optimized") if len(line) > 3]
    assert "Relu" not in kinds
    assert any(kind.startswith("Conv") for kind in kinds)


@pytest.mark.parametrize("options", [[], ["--optimized"]])
def test_names_in_a_picture_stay_text(capsys, save, tmp_path, options):
    pytest.importorskip("pydot")
    if not shutil.which("dot"):
        pytest.skip("no Graphviz")
    model = save(lambda init, net: net.AddExternalOutput(net.Tanh("y", '<b>"]; x -> y')))
    inspected(capsys, model, "--shape", "2,3", "--draw", tmp_path / "net.svg", *options)
    picture = (tmp_path / "net.svg").read_text()
    assert "&lt;b&gt;&quot;]" in picture
    assert picture.count('class="node"') == (2 if options else 3)
