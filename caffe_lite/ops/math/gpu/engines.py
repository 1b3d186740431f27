"""Launching the engines of cuda/elementwise.cuh and cuda/reduce.cuh, for any family."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.broadcast import broadcast_shape
from caffe_lite.ops.execution.gpu_arguments import (
    MAX_THREADS,
    MIN_THREADS,
    NO_CHECK,
    Loop,
    Struct,
    broadcast_strides,
    ceil_div,
    divisor,
    grid_for,
    launch_each,
    loops,
    merged,
    power_of_two,
)
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8
from caffe_lite.ops.tensor.gpu.moves import fill

_COMPARISONS = ("eq", "ne", "lt", "le")
_MIRRORED = {"gt": "lt", "ge": "le"}
_TERMS = 8  # in one launch of weighted_sum
_LARGEST_TOTAL = 40  # bytes
_ITEMS_A_LANE = 8  # fewer would not pay for combining the lanes
_THREADS_A_PROCESSOR = 1024  # enough to hide the latency of memory


def apply(plan: Launches, function: str, x: Spec, y: Spec, p: float = 0, q: float = 0) -> None:
    """y = a function of cuda/math_unary.cu."""
    kernel = f"{function}_{x.dtype.name}"
    launch_each(plan, "math_unary", kernel, x.size, y, x, x.dtype.type(p), x.dtype.type(q), per_thread=4)


def combine(plan: Launches, function: str, a: Spec, b: Spec | float, y: Spec) -> None:
    """y = a function of ops/engines/broadcast.py, by NumPy's rule; `b` may be a constant."""
    if function in _MIRRORED and isinstance(b, Spec):
        function, a, b = _MIRRORED[function], b, a
    second, constant = (b, 0) if isinstance(b, Spec) else (None, b)
    shapes = a.shape, second.shape if second else ()
    shape = broadcast_shape(*shapes)
    nest = merged(zip(shape, *(broadcast_strides(given, len(shape)) for given in shapes), strict=True))
    source = "math_compare" if function in _COMPARISONS else "math_binary" if a.dtype == FLOAT32 else "math_wide"
    divides = function == "div" and a.dtype.kind == "i"
    check = plan.check(second, "integer division by zero") if divides else NO_CHECK
    arguments = loops(plan, nest), y, a, second, a.dtype.type(constant), check
    launch_each(plan, source, f"{function}_{a.dtype.name}", math.prod(shape), *arguments, per_thread=4)


def weighted_sum(
    plan: Launches, terms: Sequence[tuple[Spec, Spec | None]], y: Spec, divide_by: int = 1, low: float = -math.inf
) -> None:
    """y = max(low, the sum of float32 tensors times their one-item weights / `divide_by`); it may lie on the first."""
    while terms:
        some, rest = terms[:_TERMS], terms[_TERMS:]
        table = len(some), *some, *[(None, None)] * (_TERMS - len(some))
        finish = (1.0, -math.inf) if rest else (float(divide_by), low)
        launch_each(plan, "math_binary", "weighted_sum", y.size, y, table, *finish, per_thread=4)
        terms = [(y, None), *rest] if rest else []


def _lanes(plan: Launches, outputs: int, count: int, least: int, most: int) -> int:
    """The threads that share an output of `count` items: `least`, or more to fill the card, if all have work."""
    filling = ceil_div(plan.processors * _THREADS_A_PROCESSOR, max(outputs, 1))
    return min(power_of_two(max(filling, least)), power_of_two(ceil_div(count, _ITEMS_A_LANE)), most)


def launch_lines(plan: Launches, source: str, kernel: str, layout: tuple[int, int, int], *arguments: Any) -> None:
    """For a kernel that takes the Lines of a tensor [outer, length, inner].

    Neighbouring threads read neighbouring items: those of one line if it is contiguous, and else of different lines.
    """
    outer, length, inner = layout
    count = outer * inner
    few = count < plan.processors * MIN_THREADS
    lanes = _lanes(plan, count, length, length // 16, MAX_THREADS) if inner == 1 or few else 1
    block = max(grid_for(plan, count * lanes)[1], lanes)
    plan.launch(
        source, kernel, plan.blocks(count * lanes, block), block, (count, length, divisor(inner), lanes), *arguments
    )


def split_axes(shape: Sequence[int], axes: Collection[int]) -> tuple[list[Loop], list[Loop]]:
    """The loops over a reduction's outputs, and over the items of one."""
    nest = [(size, math.prod(shape[axis + 1 :]), 0) for axis, size in enumerate(shape)]
    kept = [loop for axis, loop in enumerate(nest) if axis not in axes]
    return merged(kept), merged(loop for axis, loop in enumerate(nest) if axis in axes)


def launch_reduction(
    plan: Launches, source: str, kernel: str, nests: tuple[list[Loop], list[Loop]], *arguments: Any
) -> None:
    """For a kernel that takes a Reduction; `nests` is as from `split_axes`."""
    outputs, count = (math.prod(size for size, _, _ in nest) for nest in nests)
    both = tuple(loops(plan, nest) for nest in nests)

    def launch(count: int, adjacent: bool, may_split: bool, merging: Spec | None) -> tuple[int, Spec | None]:
        # Where outputs are adjacent, a block keeps up to 32 of them side by side, to read whole cache lines.
        most = MAX_THREADS if adjacent else MAX_THREADS // min(power_of_two(outputs), 32)
        lanes = _lanes(plan, outputs, count, 32 if adjacent else 1, most)
        threads = outputs * lanes
        filling = plan.processors * _THREADS_A_PROCESSOR // max(threads, 1)
        splits = max(1, min(filling, count // (4 * _ITEMS_A_LANE * lanes))) if may_split else 1
        partials = Spec([splits * outputs * _LARGEST_TOTAL], UINT8) if splits > 1 else None
        block = min(max(power_of_two(threads), MIN_THREADS), MAX_THREADS)
        reduction: Struct = (*both, outputs, count, splits, lanes, adjacent, partials, merging)
        plan.launch(source, kernel, (plan.blocks(threads, block), splits), block, reduction, *arguments)
        return splits, partials

    splits, partials = launch(count, nests[1][0][1] == 1, True, None)
    if partials:
        launch(splits, False, False, partials)


def reduce(plan: Launches, term: str, x: Spec, axes: Collection[int], y: Spec, *, mean: bool = False) -> None:
    """As ops/engines/reduction.py's `reduce`, for the terms that have one input."""
    if x.size:
        arguments = y, x, x.size // y.size if mean else 1
        launch_reduction(plan, "math_reduce", f"{term}_{x.dtype.name}", split_axes(x.shape, axes), *arguments)
    elif term in ("max", "min"):
        limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
        fill(plan, y, np.array(limits.min if term == "max" else limits.max, x.dtype))
    else:
        plan.zero(y)
