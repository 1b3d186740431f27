"""Operators on segments: each is a scan of their lengths or a sort of their ids, and then one kernel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import (
    NO_CHECK,
    ceil_div,
    divisor,
    integers,
    launch_each,
    optional,
)
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.ragged.segments import SUMS, Reduction
from caffe_lite.ops.tensor.gpu.groups import BAD_ROW, Groups, rows_needed
from caffe_lite.ops.tensor.gpu.moves import launch_words, pattern_of, word_for
from caffe_lite.ops.tensor.gpu.offsets import BAD_ID, UNLIMITED, offsets_of

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.ragged.padding import PackSegments, UnpackSegments

_REDUCERS = ("Sum", "Mean", "Max")  # as in cuda/ragged_bags.cu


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
    _spread(plan, data, offsets_of(plan, lengths), 1, 0)


@on_gpu("UnpackSegments")
def unpack(op: UnpackSegments, plan: Launches, lengths: Spec, packed: Spec) -> None:
    width = packed.shape[1]
    limit, most = UNLIMITED if op.restore_lengths else width, width if op.max_length < 0 else UNLIMITED
    _spread(plan, packed, offsets_of(plan, lengths, limit=limit, most=most), width, 1)


@on_gpu("PackSegments")
def pack(op: PackSegments, plan: Launches, lengths: Spec, data: Spec, like: Spec | None = None) -> None:
    offsets = offsets_of(plan, lengths, data.shape[0], limit=op.width(like) if like else UNLIMITED)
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


def _grouped(plan: Launches, groups: Spec, positions: int, *, by_lengths: bool) -> tuple[Spec, Spec | None]:
    """The segments' offsets, and the order in which those count the positions."""
    if by_lengths:
        return offsets_of(plan, groups, positions), None
    y = plan.outputs[0] if plan.outputs[0].known else plan.size_output(0, rows_needed(plan, groups))
    found = Groups.of(plan, groups, y.shape[0], BAD_ID)
    return found.offsets(plan, y.shape[0]), found.entries


@on_gpu(*(f"{sparse}UnsortedSegment{reducer}" for sparse in ("", "Sparse") for reducer in SUMS))
@on_gpu(*(f"{sparse}Lengths{reducer}" for sparse in ("", "Sparse") for reducer in (*SUMS, "Max")))
@on_gpu("SparseLengthsPositionalWeightedSum")
def bags(op: Reduction, plan: Launches, *inputs: Spec) -> None:
    named = dict(zip(op.inputs.split(), inputs))
    data, indices, weights, mapping = named["data"], *map(named.get, ("indices", "weights", "mapping"))
    row_format, row = op.rows(data)
    width, positions = math.prod(row), (indices or data).shape[0]
    places, too_long = -1, NO_CHECK
    if weights and op.type == "SparseLengthsPositionalWeightedSum":
        places, too_long = weights.size, plan.check(weights, "a segment has {} items, but there are {} weights")
    grouped = _grouped(plan, named[op.grouping], positions, by_lengths=op.grouping == "lengths")
    y, fours = plan.outputs[0], ceil_div(width, 4)
    layout = (
        *(data, data.shape[0], width, divisor(fours)),
        *(*grouped, positions, integers(indices)),
        *(weights, places, mapping, mapping.size if mapping else -1, _REDUCERS.index(op.reducer)),
        *(plan.check(indices, BAD_ROW), too_long),
    )
    launch_each(plan, "ragged_bags", f"bags_{row_format}", y.shape[0] * fours, layout, y)
