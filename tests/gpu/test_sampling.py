"""HardSwish as an epilogue, and the samplers and quantizers on more than one block of threads."""

import numpy as np
import pytest
from harness import assert_alike, floats, integers
from nets import Model
from on_device import assert_as_on_cpu

from caffe_lite.graph.describing import kind_of
from caffe_lite.ops.execution.devices import move_net


@pytest.mark.parametrize("group", [1, 6])
def test_hard_swish_fuses_into_convolutions_and_products(device, group):
    m = Model()
    x = m.HardSwish(m.Scale(m.conv(m.input(2, 6, 5, 5), 6, 6, 3, group), scale=5.0))
    y = m.HardSwish(m.FC(x, m.weight(7, 150), m.weight(7)))
    (expected,) = m.predictor(y, optimize=False).run(m.feeds)
    move_net(m.net, device)
    fast = m.predictor(y)
    assert_alike(fast.run(m.feeds)[0], expected)
    assert list(map(kind_of, fast.stages()[-1].graph.nodes)) == ["Conv+HardSwish", "FC+HardSwish"]


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_wild_points_give_the_cpus_gradients(device, padding):
    grid = floats(2, 19, 21, 2, low=-2, high=2)
    grid.flat[:50:10] = np.nan, np.inf, -np.inf, 3e38, -1e20
    arrays = [floats(2, 5, 7, 9), grid, floats(2, 5, 19, 21)]
    assert_as_on_cpu(device, "GridSampleGradient", arrays, 2, padding_mode=padding)


def test_a_wild_guide_gives_the_cpus_gradients(device):
    guide = floats(2, 19, 21, low=0)
    guide.flat[:50:10] = np.nan, np.inf, -np.inf, 3e38, -1e20
    arrays = [floats(2, 2, 19, 21), floats(2, 6, 4, 3, 5), guide, floats(2, 2, 19, 21, seed=1)]
    assert_as_on_cpu(device, "BilateralSliceGradient", arrays, 3, has_offset=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_repeated_indices_add_up(device, dtype):
    arrays = [floats(3, 4, 5, dtype=dtype), integers(200, below=4), floats(3, 200, 5, dtype=dtype)]
    assert_as_on_cpu(device, "BatchGatherGradient", arrays)


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_limits_are_measured_across_blocks(device, axis):
    assert_as_on_cpu(device, "FakeQuantize", [floats(5, 37, 61)], 2, axis=axis, tolerance=0)
