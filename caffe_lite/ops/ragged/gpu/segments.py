"""Operators on segments that lengths describe: each is a scan of the lengths, and then one kernel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import (
    MAX_THREADS,
    MIN_THREADS,
    NO_CHECK,
    ceil_div,
    divisor,
    integers,
    launch_each,
    optional,
)
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.ragged.segments import SUMS, LengthsReduction
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.tensor.gpu.moves import launch_words, pattern_of, word_for

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.ragged.padding import PackSegments, UnpackSegments

_REDUCERS = ("Sum", "Mean", "Max")  # as in cuda/ragged_bags.cu
_UNLIMITED = 2**63 - 1
_LEAST_SHARE = 16 * MAX_THREADS  # lengths for one block, which needs no second launch
_MOST_BLOCKS = 1024


def _offsets(
    plan: Launches, lengths: Spec, total: int = -1, *, limit: int = _UNLIMITED, most: int = _UNLIMITED
) -> Spec:
    """The size + 1 running sums, and then the longest length.

    They must come to `total` unless that is negative. A length counts as at most `limit`, and is refused above `most`.
    """
    count = lengths.size
    share = max(ceil_div(count, _MOST_BLOCKS), _LEAST_SHARE)
    blocks, threads = max(ceil_div(count, share), 1), MAX_THREADS if count > 4 * MIN_THREADS else MIN_THREADS
    given, offsets, totals = (integers(lengths), count, share, limit), Spec([count + 2], INT64), None
    if blocks > 1:
        totals = Spec([blocks, 2], INT64)
        plan.launch("ragged", "lengths_totals", blocks, threads, given, totals)
    checks = (
        plan.check(lengths, "length {}, at position {}, is negative or too large"),
        plan.check(lengths, f"the lengths{', once cut,' * (limit < _UNLIMITED)} sum to {{}}, but there are {{}} items"),
        plan.check(lengths, "length {} is above the packed width, {}"),
    )
    plan.launch("ragged", "lengths_offsets", blocks, threads, given, totals, offsets, total, most, *checks)
    return offsets


def _spread(plan: Launches, data: Spec, offsets: Spec, apart: int, advance: int) -> None:
    """Row j of the output's segment i is row `i * apart + j * advance` of `data`, or zeros past its own rows."""
    segments = offsets.size - 2
    y = plan.size_output(0, *plan.read(offsets, segments, 1))
    nbytes = y.size_from(1) * y.dtype.itemsize
    word = word_for(nbytes)
    layout = offsets, segments, apart, advance, divisor(nbytes // word)
    launch_words(plan, "ragged", "spread", word, y.nbytes, layout, y, data)


@on_gpu("LengthsTile")
def tile(op: Operator, plan: Launches, data: Spec, lengths: Spec) -> None:
    _spread(plan, data, _offsets(plan, lengths), 1, 0)


@on_gpu("UnpackSegments")
def unpack(op: UnpackSegments, plan: Launches, lengths: Spec, packed: Spec) -> None:
    width = packed.shape[1]
    limit, most = _UNLIMITED if op.restore_lengths else width, width if op.max_length < 0 else _UNLIMITED
    _spread(plan, packed, _offsets(plan, lengths, limit=limit, most=most), width, 1)


@on_gpu("PackSegments")
def pack(op: PackSegments, plan: Launches, lengths: Spec, data: Spec, like: Spec | None = None) -> None:
    offsets = _offsets(plan, lengths, data.shape[0], limit=op.width(like) if like else _UNLIMITED)
    if op.width(like) < 0:
        (longest,) = plan.read(offsets, lengths.size + 1, 1)
        for index in range(op.output_count):
            plan.size_output(index, longest)
    y, mask = plan.outputs[0], optional(plan.outputs, 1)
    nbytes = data.size_from(1) * data.dtype.itemsize
    word, packing = word_for(nbytes), (offsets, data.shape[0], divisor(y.shape[1]))
    padding = pattern_of(np.array(-np.inf if op.pad_minf and data.dtype.kind == "f" else 0, data.dtype))
    launch_words(plan, "ragged", "pack", word, y.nbytes, packing, divisor(nbytes // word), y, data, padding)
    if mask:
        launch_each(plan, "ragged", "pack_mask", mask.size, packing, mask)


@on_gpu(*(f"{sparse}Lengths{reducer}" for sparse in ("", "Sparse") for reducer in (*SUMS, "Max")))
@on_gpu("SparseLengthsPositionalWeightedSum")
def bags(op: LengthsReduction, plan: Launches, *inputs: Spec) -> None:
    named = dict(zip(op.inputs.split(), inputs))
    data, indices, weights, mapping = named["data"], *map(named.get, ("indices", "weights", "mapping"))
    (row_format, row), y = op.rows(data), plan.outputs[0]
    width, positions = math.prod(row), (indices or data).shape[0]
    places, too_long = -1, NO_CHECK
    if weights and op.type == "SparseLengthsPositionalWeightedSum":
        places, too_long = weights.size, plan.check(weights, "a segment has {} items, but there are {} weights")
    fours = ceil_div(width, 4)
    layout = (
        *(data, data.shape[0], width, divisor(fours)),
        *(_offsets(plan, named["lengths"], positions), positions, integers(indices)),
        *(weights, places, mapping, mapping.size if mapping else -1, _REDUCERS.index(op.reducer)),
        *(plan.check(indices, "index {} is out of range for {} rows"), too_long),
    )
    launch_each(plan, "ragged_bags", f"bags_{row_format}", y.shape[0] * fours, layout, y)
