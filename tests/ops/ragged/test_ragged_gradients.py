import numpy as np
import pytest
from harness import Case, Refusal, assert_same, f32, floats, i32, i64, integers, prepared, run_all

import caffe_lite
from caffe_lite.ops.schema.gradients import GradientSlice, differentiate
from caffe_lite.proto.arguments import make_operator

LENGTHS, IDS, INDICES = i32([2, 0, 3]), i32([0, 0, 2, 2, 2]), i64([3, 1, 1, 0, 3])
DY, WEIGHTS, TABLE = floats(3, 11), floats(5), floats(4, 11)
SHARES = {"Sum": np.ones(5), "Mean": 1 / LENGTHS[IDS], "WeightedSum": WEIGHTS}
WEIGHED = DY[IDS] * WEIGHTS[:, None], (DY[IDS] * TABLE[INDICES]).sum(1)


def spread(grouping, reducer):
    inputs = [*[WEIGHTS] * (reducer == "WeightedSum"), DY, LENGTHS if "Lengths" in grouping else IDS]
    return Case(f"{grouping}{reducer}Gradient", inputs, DY[IDS] * SHARES[reducer][:, None].astype(float))


def weighted_sums(rows, weights):
    return np.stack([(rows * weights[:, None])[segment == IDS].sum(0) for segment in range(3)])


GROUPINGS = ["Lengths", "SparseLengths", "SparseSortedSegment", "SparseUnsortedSegment"]
CASES = [
    *(spread(grouping, reducer) for grouping in GROUPINGS for reducer in SHARES),
    Case("SparseLengthsWeightedSumWithMainInputGradient", [WEIGHTS, DY, LENGTHS, TABLE, INDICES], WEIGHED),
    Case(
        "LengthsWeightedSum", [TABLE[INDICES], WEIGHTS, LENGTHS], lambda x, w, _: weighted_sums(x, w), grad_on_weights=1
    ),
    *(
        Case(kind, [TABLE, WEIGHTS, INDICES, groups], lambda x, w, *_: weighted_sums(x[INDICES], w), grad_on_weights=1)
        for kind, groups in [("SparseLengthsWeightedSum", LENGTHS), ("SparseUnsortedSegmentWeightedSum", IDS)]
    ),
    Case("Gather", [TABLE, i32([[3, -1], [0, 0]])], lambda x, indices: x[indices], dense_gradient=1),
    Case("PackSegments", [i32([3, 1]), f32([1, 2, 4]), floats(2, 2)], f32([[1, 2], [4, 0]]), unchecked="it has none"),
    Case("UnpackSegments", [i32([3, 1]), f32([[1, 2], [4, 5]])], f32([1, 2, 0, 4]), max_length=2, restore_lengths=1),
    Case("UnpackSegments", [i32([1, 0]), f32([[1, 2, 3], [4, 5, 6]])], f32([1])),
    Refusal("PackSegments", [i32([3, 1]), floats(4), floats(2, 2)], "once cut, sum to 3, but there are 4"),
    Refusal("SparseLengthsIndicesInGradientSumGradient", [DY, LENGTHS, INDICES[:4]], "sum to 5, but there are 4"),
    Refusal("LengthsSumGradient", [DY, i32([2, -1, 3])], "length -1"),
    Refusal("LengthsSumGradient", [DY, LENGTHS[:2]], r"must have shape \[3\]"),
    Refusal("UnsortedSegmentMeanGradient", [DY, i32([0, 3])], "id 3 is out of range for 3 segments"),
    Refusal("SortedSegmentWeightedSumGradient", [WEIGHTS[:4], DY, IDS], r"must have shape \[4\]"),
    Refusal("SortedSegmentRangeMaxGradient", [floats(5, 2), DY, DY, IDS], r"must have shape \[5, 11\]"),
    Refusal(
        "SparseLengthsWeightedSumWithMainInputGradient",
        [WEIGHTS, DY, LENGTHS, TABLE[:3], INDICES],
        "index 3 is out of range for 3 rows",
        outputs=2,
    ),
    Refusal("LengthsTopKGradient", [i32([2]), i32([[0, 2]]), floats(1, 2)], "place 2 is out of range"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("kind", "inputs", "values"),
    [("Gather", ["table", "ids"], "dy"), ("SparseLengthsSum", ["table", "ids", "lengths"], "table_grad_values")],
)
def test_a_table_gets_a_sparse_gradient(kind, inputs, values):
    found = differentiate(make_operator(kind, inputs, ["y"]), ["dy"]).input_gradients
    assert found[0] == GradientSlice("ids", values)


def test_rows_that_packing_cut_get_zeros():
    forward = make_operator("PackSegments", ["lengths", "x"], ["y"], {"max_length": 2})
    (written,) = differentiate(forward, ["dy"]).operators
    assert (written.type, {each.name: each.i for each in written.arg}["max_length"]) == ("UnpackSegments", 2)
    workspace, net = prepared(written, [i32([3, 1]), f32([[1, 2], [3, 4]])])
    net.run()
    assert_same(workspace.fetch("x_grad"), f32([1, 2, 0, 3]))


def test_one_binding_serves_batches_of_any_size(flags):
    caffe_lite.set_num_threads(3)
    definition = make_operator("SparseLengthsIndicesInGradientSumGradient", ["dy", "lengths", "ids"], ["rows"])
    dy = floats(300, 40)
    workspace, net = prepared(definition, [dy, i32([]), i32([])])
    for longest in (30, 1, 7):
        lengths = integers(300, below=longest)
        workspace.feed("lengths", lengths)
        workspace.feed("ids", np.zeros(lengths.sum(), np.int32))
        net.run()
        assert_same(workspace.fetch("rows"), np.repeat(dy, lengths, 0), 0)
