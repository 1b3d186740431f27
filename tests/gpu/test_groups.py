"""The sort and what is built on it, at sizes that take several blocks and merges."""

import numpy as np
import pytest
from cards import net_on, workspace_on
from harness import f32, floats, i64, integers
from on_device import assert_as_on_cpu

from caffe_lite.proto.arguments import make_operator


@pytest.mark.parametrize(
    "shape, axis, k",
    [((2, 5000), 1, 7), ((3100, 2), 0, 1500), ((1, 2049), 1, 2049), ((70, 33, 3), 1, 40), ((1024,), 0, 3)],
)
def test_top_k_with_ties_and_nans(device, shape, axis, k):
    x = np.round(floats(*shape) * 200)
    x.flat[::997], x.flat[5::1009] = np.nan, -np.inf
    assert_as_on_cpu(device, "TopK", [x], 3, k=k, axis=axis)


@pytest.mark.parametrize("largest", [0, 1])
def test_the_best_of_the_extreme_integers(device, largest):
    x = integers(1500, below=3, dtype=np.int64).choose([-(2**63), 0, 2**63 - 1])
    assert_as_on_cpu(device, "ArgTopK", [x, i64([1500])], largest=largest)


def test_unique_and_non_zero(device):
    assert_as_on_cpu(device, "Unique", [integers(5000, below=3000) - 1000], 2)
    assert_as_on_cpu(device, "NonZero", [floats(7, 30, 31) > 0.5])


def test_running_sums_of_long_lines(device):
    for shape, axis in [((2, 3001), 1), ((700, 3), 0)]:
        assert_as_on_cpu(device, "CumSum", [integers(*shape, below=99)], axis=axis, reverse=1, exclusive=1)


@pytest.mark.parametrize("width", [1, 70, 300])
def test_repeated_indices_apply_in_order(device, width):
    count = 2100 if width == 1 else 60
    table, indices, slices = floats(40, width), integers(count, below=30, dtype=np.int64), floats(count, width, seed=1)
    moment, rows, rate = abs(floats(40, width, seed=2)), abs(floats(40)), f32([-0.1])
    assert_as_on_cpu(device, "SparseAdagrad", [table, moment, indices, slices, rate], 2, weight_decay=0.3)
    assert_as_on_cpu(device, "RowWiseSparseAdagrad", [table, rows, indices, slices, rate], 2, weight_decay=0.3)
    assert_as_on_cpu(device, "RowWiseSparseAdam", [table, moment, rows, indices, slices, rate, i64([3])], 4)
    assert_as_on_cpu(device, "ScatterWeightedSum", [table, f32([0.99]), indices, slices, rate])
    assert_as_on_cpu(device, "ScatterAssign", [table, indices, slices])
    assert_as_on_cpu(device, "UnsortedSegmentMean", [slices, indices])


def test_a_sparse_step_leaves_the_table_where_it_is(device, stand_in):
    table = floats(5000, 8)
    arrays = {
        "table": table,
        "moment": np.ones_like(table),
        "ids": i64([7, 9, 7]),
        "grad": floats(3, 8),
        "lr": f32([1]),
    }
    workspace = workspace_on(device, **arrays)
    net = workspace.make_net(net_on(device, make_operator("SparseAdagrad", list(arrays), ["table", "moment"], {})))
    net.run()
    with stand_in.counting() as counts:
        net.run()
    assert [counts[event] for event in ("upload", "download", "copy", "wait")] == [0, 0, 0, 0]
    assert np.flatnonzero((workspace.fetch("table") != table).any(1)).tolist() == [7, 9]
