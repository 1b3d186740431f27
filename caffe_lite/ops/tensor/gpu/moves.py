"""Launching the kernels of cuda/words.cuh, which move data in the widest words that its layout allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import (
    MAX_THREADS,
    Loop,
    Struct,
    ceil_div,
    divisor,
    integers,
    launch_each,
    loops,
    merged,
)
from caffe_lite.ops.execution.gpu_commands import Pointer
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import CODES, Array, DType

BAD_INDEX = "index {} is out of range for a dimension of size {}"
_WIDEST = 16
_SQUARE = 64  # the side of a transposed tile
_NARROW = 16  # with a side below this, most of a tile would be empty


def word_for(*nbytes: int) -> int:
    """The bytes in the widest word that divides all of these."""
    return math.gcd(_WIDEST, *nbytes)


def launch_words(plan: Launches, source: str, kernel: str, word: int, nbytes: int, *arguments: Any) -> None:
    launch_each(plan, source, f"{kernel}_{word}", nbytes // word, *arguments, per_thread=4)


def pattern_of(item: Array) -> np.uint64:
    """Eight bytes of copies of one item."""
    return np.uint64(np.frombuffer((item.tobytes() * 8)[:8], np.uint64)[0])


def fill(plan: Launches, y: Spec, item: Array) -> None:
    word = word_for(y.nbytes)
    launch_words(plan, "tensor_move", "fill", word, y.nbytes, y, pattern_of(item))


def strided_copy(
    plan: Launches,
    x: Spec,
    y: Spec,
    shape: Sequence[int],
    source_strides: Sequence[int],
    target_strides: Sequence[int],
    source_start: int = 0,
    target_start: int = 0,
) -> None:
    """As the CPU's StridedCopy. All is counted in items."""
    count, item = math.prod(shape), y.dtype.itemsize
    if count == 0:
        return
    source, target = plan.at(x, source_start), plan.at(y, target_start)
    first, *outer = nest = merged(zip(shape, source_strides, target_strides))
    contiguous = first[1:] == (1, 1)
    across = next((loop for loop in outer if loop[1] == 1 and loop[0] >= _NARROW), None)
    if contiguous and not outer:
        plan.copy(source, target, count * item)
    elif across and first[2] == 1 and first[1] > 1 and first[0] >= _NARROW:
        outer.remove(across)
        _transpose(plan, item, source, target, first, across, outer)
    else:
        steps = (item * stride for _, *strides in outer for stride in strides)
        word = word_for(first[0] * item, source.offset, target.offset, *steps) if contiguous else item
        if contiguous:
            items = word // item
            nest = [(first[0] // items, 1, 1), *((size, a // items, b // items) for size, a, b in outer)]
        launch_words(plan, "tensor_move", "strided", word, count * item, loops(plan, nest), target, source)


def _transpose(plan: Launches, item: int, x: Pointer, y: Pointer, down: Loop, across: Loop, stack: list[Loop]) -> None:
    sides = [ceil_div(loop[0], _SQUARE) for loop in (down, across)]
    tiles = math.prod(sides) * math.prod(size for size, _, _ in stack)
    layout = loops(plan, stack or [(1, 0, 0)]), tiles, down[0], across[0], *map(divisor, sides), down[1], across[2]
    plan.launch("tensor_move", f"transpose_{item}", plan.blocks(tiles, 1), MAX_THREADS, layout, y, x)


def transpose(plan: Launches, x: Spec, axes: Sequence[int], y: Spec) -> None:
    result = Spec(x.shape[axis] for axis in axes)
    strided_copy(plan, x, y, result.shape, [x.strides[axis] for axis in axes], result.strides)


def selection(
    plan: Launches, x: Spec, axis: int, indices: Spec, width: int, *, wraps: bool = False, match_outer: bool = False
) -> Struct:
    """As in cuda/selection.cuh."""
    taken, check = indices.size_from(axis if match_outer else 0), plan.check(indices, BAD_INDEX)
    return integers(indices), divisor(taken), divisor(width), x.shape[axis], wraps, match_outer, check


def take(plan: Launches, x: Spec, axis: int, indices: Spec, y: Spec, **settings: bool) -> None:
    """As Gather; the settings are those of `selection`."""
    if y.size:
        nbytes = x.size_from(axis + 1) * x.dtype.itemsize
        word = word_for(nbytes)
        taken = selection(plan, x, axis, indices, nbytes // word, **settings)
        launch_words(plan, "tensor_move", "gather", word, y.nbytes, taken, y, x)


def convert(plan: Launches, x: Spec, y: Spec) -> None:
    """As Cast."""
    if x.dtype == y.dtype:
        plan.copy(x, y)
    elif x.dtype.kind == "f":
        launch_each(plan, "tensor_cast", f"cast_{x.dtype.name}", x.size, y, CODES[y.dtype], x, per_thread=4)
    else:
        launch_each(plan, "tensor_cast", "cast_whole", x.size, y, CODES[y.dtype], x, CODES[x.dtype], per_thread=4)


def converted(plan: Launches, x: Spec, dtype: DType) -> Spec:
    """`x`, or a temporary if it has another dtype."""
    if x.dtype == dtype:
        return x
    convert(plan, x, y := Spec(x.shape, dtype, x.name))
    return y
