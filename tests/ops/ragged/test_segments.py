from functools import partial

import numpy as np
import pytest
from harness import Case, Refusal, assert_computes, f32, floats, i32, i64, integers, prepared, run, run_all

from caffe_lite.ops import Spec
from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import make_operator

REDUCERS = {
    "Sum": partial(np.sum, axis=0),
    "WeightedSum": partial(np.sum, axis=0),
    "Mean": partial(np.mean, axis=0),
    "Max": partial(np.max, axis=0),
    "LogSumExp": np.logaddexp.reduce,
    "LogMeanExp": lambda rows: np.logaddexp.reduce(rows) - np.log(len(rows)),
}
SUMS = ["Sum", "WeightedSum", "Mean"]
LENGTHS = i32([3, 0, 1, 21, 0])
GROUPS = {
    "Lengths": LENGTHS,
    "SortedSegment": np.repeat(i32([0, 1, 2]), [3, 1, 21]),
    "UnsortedSegment": 2 * integers(25, below=3, dtype=np.int64),
}


def reduced(rows, ids, count, reducer):
    rows = rows.astype(float)
    empty = np.zeros(rows.shape[1:])
    return np.array([REDUCERS[reducer](rows[ids == i]) if i in ids else empty for i in range(count)])


def by_lengths(rows, lengths, reducer="Sum"):
    return reduced(rows, np.repeat(range(len(lengths)), lengths), len(lengths), reducer)


def grid_case(grouping, reducer, sparse, row=(2, 11), dtype=np.float32, **arguments):
    data, groups = floats(7 if sparse else 25, *row, dtype=dtype), GROUPS[grouping.removesuffix("Range")]
    indices = [integers(25, below=7, dtype=np.int64 if reducer == "Sum" else np.int32)] * sparse
    weights = [floats(25)] * (reducer == "WeightedSum")
    rows = (data[indices[0]] if sparse else data).astype(float)
    rows = (rows.T * weights[0]).T if weights else rows
    if grouping == "Lengths":
        expected = by_lengths(rows, groups, reducer)
    else:
        expected = reduced(rows, groups, arguments.get("num_segments", groups.max() + 1), reducer)
    return Case(f"{'Sparse' * sparse}{grouping}{reducer}", [data, *weights, *indices, groups], expected, **arguments)


TABLE = floats(3, 2)
CASES = [
    *(grid_case(grouping, reducer, sparse) for grouping in GROUPS for reducer in SUMS for sparse in (False, True)),
    *(grid_case("Lengths", "Max", sparse) for sparse in (False, True)),
    *(grid_case("Lengths", reducer, True, dtype=np.float16) for reducer in SUMS),
    *(grid_case("SortedSegmentRange", reducer, False) for reducer in REDUCERS if reducer != "WeightedSum"),
    grid_case("Lengths", "Sum", True, row=()),
    grid_case("UnsortedSegment", "Mean", False, num_segments=9),
    Case("SparseLengthsMean", [TABLE, i32([]), i32([0, 0])], np.zeros((2, 2))),
    Case("SortedSegmentSum", [floats(0, 2), i32([])], np.zeros((0, 2))),
    Case("LengthsMax", [f32([1, np.nan, 2, -np.inf]), i32([3, 1])], f32([np.nan, -np.inf])),
    Case(
        "SortedSegmentRangeLogSumExp",
        [f32([900, 901, -np.inf, np.inf, 0]), i32([0, 0, 1, 2, 2])],
        f32([np.logaddexp(900, 901), -np.inf, np.inf]),
    ),
    Case(
        "SparseLengthsPositionalWeightedSum",
        [TABLE, f32([2, 3, 5]), i64([2, 0, 1]), i32([2, 0, 1])],
        lambda table, *_: np.array([2 * table[2] + 3 * table[0], [0, 0], 2 * table[1]]),
    ),
    Refusal("SparseLengthsPositionalWeightedSum", [TABLE, f32([2]), i64([2, 0]), i32([2])], "there are 1 weights"),
    Refusal("SparseLengthsSum", [TABLE, i32([0, 3]), i32([2])], "'in1': index 3 is out of range for 3 rows"),
    Refusal("SparseLengthsMax", [TABLE, i64([-1]), i32([1])], "index -1 is out of range"),
    Refusal("SparseLengthsSum", [TABLE, i64([0] * 40 + [2**62]), i32([41])], f"index {2**62} is out of range"),
    Refusal("SparseLengthsSum", [TABLE, i32([0, 1]), i32([1, 4])], "sum to 5, but there are 2"),
    Refusal("SparseLengthsWeightedSum", [TABLE, floats(3), i32([0, 1]), i32([2])], r"must have shape \[2\]"),
    Refusal("SortedSegmentSum", [TABLE, i32([0, 2, 2])], "position 1 has 2"),
    Refusal("SortedSegmentSum", [TABLE, i32([-1, 0, 1])], "position 0 has -1"),
    Refusal("UnsortedSegmentSum", [TABLE, i32([0, -2, 2])], "id -2"),
    Refusal("UnsortedSegmentSum", [TABLE, i32([0, 1, 2])], "id 2 is out of range for 2 segments", num_segments=2),
    Refusal("SparseUnsortedSegmentSum", [TABLE, i32([7, 0]), i32([1, 0])], "index 7 is out of range"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("index_dtype", [np.int32, np.int64])
def test_bags_of_every_width(dtype, index_dtype):
    indices = integers(25, below=9, dtype=index_dtype)
    for width in [*range(1, 70), 127, 128, 129, 255, 300]:
        table = floats(9, width, dtype=dtype)
        assert_computes(run("SparseLengthsSum", [table, indices, LENGTHS])[0], by_lengths, table[indices], LENGTHS)


def test_one_net_follows_batches_of_changing_size():
    table = floats(500, 64)
    definition = make_operator("SparseLengthsSum", ["table", "indices", "lengths"], ["out"], {})
    workspace, net = prepared(definition, [table, i64([]), i32([])])
    for seed, longest in enumerate([90, 3, 1, 60]):
        lengths = integers(200, below=longest, seed=seed)
        indices = integers(int(lengths.sum()), below=500, dtype=np.int64)
        workspace.feed("indices", indices)
        workspace.feed("lengths", lengths)
        net.run()
        assert_computes(workspace.fetch("out"), by_lengths, table[indices], lengths)


def test_a_lookup_costs_only_the_rows_that_it_reads():
    operator = registry.create(make_operator("SparseLengthsSum", ["table", "indices", "lengths"], ["out"], {}))
    cost = operator.cost([Spec([900, 8]), Spec([5], LENGTHS.dtype), Spec([2], LENGTHS.dtype)])
    assert cost == (5 * 8, 4 * 2 * 8, 4 * (5 * 8 + 5 + 2), 4 * 900 * 8)
