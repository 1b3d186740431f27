"""Export rules for embedding bags, and for the other reductions over groups of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.exporting.builder import Graph, exports
from caffe_lite.onnx.exporting.math import masked_reduction
from caffe_lite.ops.ragged.segments import SUMS
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32, INT64, UINT8

_BITS = (8, 4, 2)


def spread(g: Graph, lengths: Term, spare: int = 0) -> tuple[Term, Term]:
    """Lays segments out as [segments, longest + spare]: each place's row, and whether the segment has that place.

    Places that it lacks name row 0.
    """
    longest = g.reduce("Max", g.Concat(lengths, [0], axis=0), [0], keepdims=True)
    places = g.count_to(longest + spare if spare else longest)
    present = g.Less(places, g.Unsqueeze(lengths, [1]))
    return g.Where(present, g.Unsqueeze(g.CumSum(lengths, 0, exclusive=1), [1]) + places, 0), present


def _restore(g: Graph, layout: Any, table: Term, indices: Term) -> Term:
    """Rows of a table of fused rows. The codes stay small; the scales and biases become tables of their own."""
    need(table.array is not None, "its table must be a weight")
    assert table.array is not None
    codes, tail = np.split(table.array, [-2 * layout.coefficient.itemsize], axis=1)
    scales, biases = np.split(np.ascontiguousarray(tail).view(layout.coefficient).astype(FLOAT32), 2, axis=1)
    rows = g.Gather(Term(g, UINT8, codes.shape, codes, table.name), indices)
    if layout.bits < 8:
        parts = g.BitShift(g.Unsqueeze(rows, [-1]), np.arange(0, 8, layout.bits, dtype=UINT8), direction="RIGHT")
        width = codes.shape[1] * 8 // layout.bits
        rows = g.reshape(g.BitwiseAnd(parts, 2**layout.bits - 1), [*g.sizes(indices), width])
    return g.cast(rows, FLOAT32) * g.Gather(scales, indices) + g.Gather(biases, indices)


def _look_up(g: Graph, op: Any, data: Term, indices: Term) -> Term:
    return _restore(g, op.layout, data, indices) if hasattr(op, "layout") else g.cast(g.Gather(data, indices), FLOAT32)


@exports(*(f"{sparse}Lengths{kind}" for sparse in ("", "Sparse") for kind in (*SUMS, "Max")))
@exports(*(f"SparseLengths{kind}Fused{bits}BitRowwise" for kind in SUMS for bits in _BITS))
@exports("SparseLengthsPositionalWeightedSum")
def bags(g: Graph, op: Any, *inputs: Term) -> Term:
    lengths = g.cast(inputs[-1], INT64)
    places, present = spread(g, lengths)
    rows = _look_up(g, op, inputs[0], g.Gather(inputs[op.indices], places) if op.indices else places)
    inner = range(2, rows.rank)
    if op.type == "SparseLengthsPositionalWeightedSum":
        rows = rows * g.along(g.cut(inputs[op.weights], 0, 0, g.size(places, 1)), 1, rows.rank)
    elif op.weights:
        rows = rows * g.unsqueeze(g.Gather(inputs[op.weights], places), inner)
    return masked_reduction(g, op.reducer, rows, g.unsqueeze(present, inner), g.along(lengths, 0, rows.rank - 1), 1)


@exports(
    *(f"{sparse}{order}Segment{kind}" for sparse in ("", "Sparse") for order in ("Sorted", "Unsorted") for kind in SUMS)
)
@exports("SortedSegmentRangeSum", "SortedSegmentRangeMean")
def segments(g: Graph, op: Any, *inputs: Term) -> Term:
    rows = _look_up(g, op, inputs[0], inputs[op.indices]) if op.indices else g.cast(inputs[0], FLOAT32)
    if op.weights:
        rows = rows * g.along(inputs[op.weights], 0, rows.rank)
    ids, count = g.cast(inputs[-1], INT64), getattr(op, "num_segments", -1)
    if count < 0:
        count = g.reduce("Max", g.Concat(ids, [-1], axis=0), [0], keepdims=True) + 1
    totals = add_by_id(g, rows, ids, count)
    if op.reducer != "Mean":
        return totals
    return totals / g.along(g.Max(add_by_id(g, g.filled(g.sizes(ids), 1, FLOAT32), ids, count), 1), 0, rows.rank)


@exports("LengthsToSegmentIds")
def segment_ids(g: Graph, op: Any, lengths: Term) -> Term:
    _, present = spread(g, g.cast(lengths, INT64))
    return g.cast(g.Gather(g.NonZero(present), 0), INT32)


def add_by_id(g: Graph, rows: Term, ids: Term, count: Any) -> Term:
    places = g.Expand(g.along(ids, 0, rows.rank), g.Shape(rows))
    return g.ScatterElements(g.filled([count, *g.sizes(rows)[1:]], 0, rows.dtype), places, rows, reduction="add")
