"""What the GPU's fused operators compute on the CPU, where they run if their kernels decline."""

import pytest
from harness import assert_same
from nets import Model

from caffe_lite import Tensor
from caffe_lite.graph.compiler import Stage
from caffe_lite.graph.passes.constants import Constants
from caffe_lite.graph.passes.gpu_epilogues import fuse_epilogues
from caffe_lite.graph.segments import Segment, instructions_of
from caffe_lite.graph.tracing import trace


@pytest.mark.parametrize(
    ("kind", "arguments"), [("Relu", {}), ("Clip", {"min": -0.2, "max": 0.3}), ("LeakyRelu", {}), ("HardSwish", {})]
)
def test_a_fused_convolution_keeps_its_residual_and_its_activation(kind, arguments):
    m = Model()
    x = m.input(2, 4, 5, 5)
    y = getattr(m, kind)(m.Add(m.norm(m.conv(x, 4, 4, 3), 4), x), **arguments)
    plain = m.predictor(y, optimize=False)
    weights = {name: Tensor.from_numpy(array) for name, array in plain.weights().items()}
    tensors = {x: Tensor.from_numpy(m.feeds[x])}
    graph, _ = trace(Segment(instructions_of(m.net), [y]), tensors, Constants(weights))
    fuse_epilogues(graph, "cpu")
    assert len(graph.nodes) == 1
    Stage(graph).run(tensors)
    assert_same(tensors[y].numpy(), plain.run(m.feeds)[0], scale=1)  # of the terms, before any activation
