"""Launching the sort of cuda/tensor_sort.cu, and writing to the rows of a table by the groups that it finds."""

from __future__ import annotations

from typing import Any, NamedTuple

from caffe_lite.ops import Spec
from caffe_lite.ops.arrays.coordinates import REDUCTIONS
from caffe_lite.ops.execution.gpu_arguments import (
    MAX_THREADS,
    Struct,
    ceil_div,
    divisor,
    integers,
    launch_each,
    power_of_two,
)
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.math.gpu.engines import reduce
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.tensor.gpu.moves import word_for

_CHUNK = 4 * MAX_THREADS
BAD_ROW = "index {} is out of range for {} rows"


class Sorted(NamedTuple):
    sorting: Struct
    entries: Spec  # [lines, pitch, 2]


def _sort(plan: Launches, layout: tuple[int, int, int], kept: int, kernel: str, *arguments: Any) -> Sorted:
    outer, length, inner = layout
    pitch = power_of_two(length) if length <= _CHUNK else ceil_div(length, _CHUNK) * _CHUNK
    sorting, count = (length, divisor(inner), divisor(pitch)), outer * inner * pitch
    entries, spare = (Spec([outer * inner, pitch, 2], INT64) for _ in range(2))
    launch_each(plan, "tensor_sort", kernel, count, sorting, entries, *arguments)
    run = min(pitch, _CHUNK)
    if run > 1:
        plan.launch("tensor_sort", "sort_chunks", plan.blocks(count, _CHUNK), MAX_THREADS, count, entries, run)
    while run < pitch:
        launch_each(plan, "tensor_sort", "merge_runs", count, divisor(pitch), spare, entries, run, kept)
        entries, spare, run = spare, entries, 2 * run
    return Sorted(sorting, entries)


def sort_lines(plan: Launches, x: Spec, axis: int, kept: int, *, descending: bool = False) -> Sorted:
    """Only the first `kept` entries of each line are sure to be written."""
    layout = x.size_to(axis), x.shape[axis], x.size_from(axis + 1)
    return _sort(plan, layout, kept, f"enter_{x.dtype.name}", x, descending)


class Groups(NamedTuple):
    """The positions of some indices, sorted by the row that they name."""

    entries: Spec
    size: int

    @classmethod
    def of(cls, plan: Launches, indices: Spec, rows: int, complaint: str = BAD_ROW) -> Groups:
        arguments = integers(indices), rows, plan.check(indices, complaint)
        return cls(_sort(plan, (1, indices.size, 1), indices.size, "enter_indices", *arguments).entries, indices.size)

    def struct(self, width: int) -> Struct:
        return self.entries, self.size, divisor(width)

    def offsets(self, plan: Launches, rows: int) -> Spec:
        """Where each row's entries start, and where the last one's end."""
        offsets = Spec([rows + 1], INT64)
        launch_each(plan, "tensor_sort", "group_offsets", offsets.size, offsets, self.struct(1))
        return offsets

    def scatter(self, plan: Launches, table: Spec, slices: Spec | None, how: str, weight: Spec | None = None) -> None:
        """`how` is one of REDUCTIONS. The one-item `weight` multiplies the slices, or without any stands for them."""
        width = table.size_from(1)
        if how == "none":
            word = word_for(width * table.dtype.itemsize)
            kernel, width = f"assign_{word}", width * table.dtype.itemsize // word
            launch_each(plan, "tensor_scatter", kernel, self.size * width, self.struct(width), table, slices)
            return
        arguments = self.struct(width), table, slices, weight, REDUCTIONS.index(how)
        launch_each(plan, "tensor_scatter", f"scatter_{table.dtype.name}", self.size * width, *arguments)


def rows_needed(plan: Launches, ids: Spec) -> int:
    """One more than the largest of a vector of ids. The host waits for it."""
    check = plan.check(ids, "id {}, at position {}, is negative or too large")
    if not ids.size:
        return 0
    launch_each(plan, "tensor_sort", "check_ids", ids.size, integers(ids), check)
    reduce(plan, "max", ids, [0], largest := Spec([], ids.dtype))
    return int(plan.read(largest)[0]) + 1
