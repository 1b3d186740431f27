"""What the GPU's fused operators compute on the CPU, where they run if their kernels decline."""

import pytest
from nets import Model

from caffe_lite.graph.describing import kind_of
from caffe_lite.graph.lowering.gpu.epilogues import lower_epilogues


@pytest.mark.parametrize(
    ("kind", "arguments"), [("Relu", {}), ("Clip", {"min": -0.2, "max": 0.3}), ("LeakyRelu", {}), ("HardSwish", {})]
)
def test_a_fused_convolution_keeps_its_residual_and_its_activation(kind, arguments, monkeypatch):
    m = Model()
    x = m.input(2, 4, 5, 5)
    y = getattr(m, kind)(m.Add(m.norm(m.conv(x, 4, 4, 3), 4), x), **arguments)
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.PASSES", [lambda graph: lower_epilogues(graph, "cpu")])
    (step,) = map(kind_of, m.check(y).graph.nodes)
    assert step.startswith("Conv+Add+")


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("group", [1, 2])
def test_a_norm_folds_into_a_transposed_convolution(group, order, monkeypatch):
    m = Model()
    w = m.weight(4, 6 // group, 2, 2) if order == "NCHW" else m.weight(4, 2, 2, 6 // group)
    y = m.ConvTranspose(m.input(2, 4, 4, 4), w, stride=2, group=group, order=order)
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.PASSES", [lambda graph: lower_epilogues(graph, "cpu")])
    assert list(map(kind_of, m.check(m.Relu(m.norm(y, 6, order=order))).graph.nodes)) == ["ConvTranspose+Relu"]


def test_a_scale_after_a_hard_swish_stays_apart(monkeypatch):
    m = Model()
    y = m.Scale(m.HardSwish(m.conv(m.input(2, 4, 5, 5), 4, 4)), scale=0.5)
    monkeypatch.setattr("caffe_lite.graph.lowering.cpu.PASSES", [lambda graph: lower_epilogues(graph, "cpu")])
    assert list(map(kind_of, m.check(y).graph.nodes)) == ["Conv+HardSwish", "Scale"]
