import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from caffe_lite.python import core

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


@pytest.fixture
def drawer():
    return pytest.importorskip("caffe_lite.python.net_drawer", exc_type=ImportError)


@pytest.fixture
def net():
    net = core.Net("net")
    net.Add([net.Relu("x", "x"), net.Tanh("x", "t")], "y")
    return net


def edges(graph):
    return sorted((edge.get_source().strip('"'), edge.get_destination().strip('"')) for edge in graph.get_edges())


def test_graphs(drawer, net):
    assert len(drawer.GetPydotGraph(net).get_nodes()) == 3 + 4
    chain = [("Relu (op#0)", "Tanh (op#1)"), ("Tanh (op#1)", "Add (op#2)")]
    assert edges(drawer.GetPydotGraphMinimal(net.Proto().op, minimal_dependency=True)) == chain
    assert edges(drawer.GetPydotGraphMinimal(net)) == [("Relu (op#0)", "Add (op#2)"), *chain]
    plan = core.Plan(core.execution_step("step", net)).Proto()
    assert edges(drawer.GetPlanGraph(plan)) == [("step#0", f"{net}#1")]
    drawer.GetGraphInJson(net, "net.json")
    assert [len(part) for part in json.loads(Path("net.json").read_text()).values()] == [7, 7]


@needs_graphviz
def test_names_stay_text(drawer):
    names = ['a" [image="x"] "', "<b>bold</b>", "end\\", "\\N &amp; é", "a:b", "node"]
    net = core.Net('"; x')
    net.Split("x", names)
    drawer.draw(net, "net.svg")
    for picture in (Path("net.svg").read_bytes(), drawer.GetPydotGraph(net).create(format="svg", encoding="utf-8")):
        assert set(names) <= {text.text for text in ElementTree.fromstring(picture).iterfind(".//{*}text")}
    assert drawer.GetGraphPngSafe(drawer.GetPydotGraph, net).startswith(b"\x89PNG")


def test_formats(drawer, net):
    drawer.draw(net, "net.dot")
    assert Path("net.dot").read_text().startswith("digraph")
    with pytest.raises(ValueError, match=r"must end in \.dot"):
        drawer.draw(net, "net.doc")


def test_patches_in_a_grid():
    pytest.importorskip("matplotlib").use("Agg")
    from caffe_lite.python import visualize

    patches = np.arange(12.0).reshape(3, 1, 2, 2)
    grid = visualize.NCHW.ShowMultiple(patches, bg_func=np.max)
    assert grid.tolist() == [[0, 1, 11, 4, 5], [2, 3, 11, 6, 7], [11] * 5, [8, 9, 11, 11, 11], [10, 11, 11, 11, 11]]
    assert visualize.NCHW.ShowChannels(patches[:, 0], bg_func=np.max).tolist() == grid.tolist()
    assert visualize.NHWC.ShowImages(np.arange(24).reshape(2, 12)).max() == 1
    assert visualize.NHWC.ShowSingle(np.zeros(12)).shape == (2, 2, 3)
    visualize.pyplot.close("all")
