"""The structs of cuda/common.cuh as a Launches takes them, and the launch of a kernel that strides over its items."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from caffe_lite._ext.ops.engines import merged_loops
from caffe_lite.ops.engines.layers.base import Activation
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT32, INT64
from caffe_lite.ops.schema.spec import Spec

Struct = tuple[Any, ...]
Loop = tuple[int, int, int]  # a size, and the strides of two tensors

MAX_THREADS = 256
MIN_THREADS = 64  # whole warps on every card
MAX_LOOPS = 8
NO_CHECK: Struct = (None, 0)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


def grid_for(plan: Launches, threads: int) -> tuple[int, int]:
    """The grid and the block. Small blocks spread little work over more processors."""
    block = MAX_THREADS if threads >= plan.processors * MAX_THREADS else MIN_THREADS
    return plan.blocks(threads, block), block


def launch_each(plan: Launches, source: str, kernel: str, count: int, *arguments: Any, per_thread: int = 1) -> None:
    """For a kernel whose first parameter is its `count` of items."""
    plan.launch(source, kernel, *grid_for(plan, ceil_div(count, per_thread)), count, *arguments)


def magic(size: int) -> tuple[np.uint32, np.uint32]:
    """The multiplier and the shift that divide any number below 2^31 by a positive `size` (Granlund and Montgomery)."""
    if size >= 2**31:
        return np.uint32(0), np.uint32(31)
    shift = (size - 1).bit_length()
    return np.uint32(2**32 * (2**shift - size) // size + 1), np.uint32(shift)


def divisor(size: int) -> Struct:
    """A size of 0, by which no kernel has anything to divide, counts as 1."""
    return max(size, 1), *magic(max(size, 1))


def integers(spec: Spec | None) -> Struct:
    return spec, spec is not None and spec.dtype == INT64


def optional(specs: Sequence[Spec], index: int) -> Spec | None:
    return specs[index] if 0 <= index < len(specs) else None


def merged(nest: Iterable[Loop]) -> list[Loop]:
    """Turns loops that are listed outermost first into the fewest that do the same, but one, innermost first."""
    return merged_loops(nest) or [(1, 0, 0)]


def loops(plan: Launches, nest: Sequence[Loop]) -> Struct:
    """For a result of `merged`."""
    plan.require(len(nest) <= MAX_LOOPS, f"more than {MAX_LOOPS} dimensions that cannot be merged")
    padded = [*nest, *[(1, 0, 0)] * (MAX_LOOPS - len(nest))]
    return len(nest), *((divisor(size), a, b) for size, a, b in padded)


def broadcast_strides(shape: Sequence[int], rank: int) -> list[int]:
    """With leading ones up to `rank`, and 0 wherever the size is 1."""
    return [0] * (rank - len(shape)) + [math.prod(shape[at + 1 :]) * (size != 1) for at, size in enumerate(shape)]


def activation(plan: Launches, fused: Activation | None) -> Struct:
    if fused is None:
        return None, -math.inf, math.inf, False
    slopes = None if fused.slopes is None else plan.table(fused.slopes.astype(FLOAT32))
    return slopes, 0.0 if fused.kind == "relu" else float(fused.low), float(fused.high), fused.kind == "hard_swish"
