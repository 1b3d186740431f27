import numpy as np
import pytest

from caffe_lite.python import core, workspace


@pytest.fixture
def net():
    """Created in a new workspace: y = relu(x), z = 2 y, total = sum(z)."""
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", np.array([[-1, 2, 3], [4, -5, 6]], np.float32))
    net = core.Net("observed")
    net.Relu("x", "y").Scale([], "z", scale=2.0).SumElements([], "total")
    workspace.CreateNet(net)
    return net
