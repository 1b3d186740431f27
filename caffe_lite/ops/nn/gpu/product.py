"""Launching cuda/product.cuh: y[row, column] = activation(sum of a[row, k] * b[column, k] + bias[row] + residual)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.layers.base import Activation
from caffe_lite.ops.execution.gpu_arguments import (
    Loop,
    Struct,
    activation,
    ceil_div,
    divisor,
    launch_each,
    loops,
    magic,
    merged,
)
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.math.gpu.engines import launch_lines
from caffe_lite.ops.nn.gpu.formats import source_for, target
from caffe_lite.ops.nn.gpu.library import Columns, multiply_columns
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.tensor.gpu.moves import converted

_DIGITS = 4
_INDEX_LIMIT = 2**31 - 256  # leaves room for a tile past the end
_TOO_LARGE = "matrices or images this large"
_FEW_COLUMNS = 4
_LEAST_CHUNK = 64  # steps of k; fewer would not pay for writing partial sums
_LEAST_DEPTH_TO_FINISH = 512  # with less, a pass over the result costs more than a float32 product could gain
_SOURCES = {(True, True): "nn_matmul", (True, False): "nn_conv", (False, False): "nn_conv_transpose"}


class Tile(NamedTuple):
    side: int
    threads: int
    depth: int  # the steps of k in one panel
    resident: int  # the blocks that keep a processor busy
    cost: float  # of a multiplication, as estimated from the instructions and shared loads that go with it


TILES = (Tile(128, 256, 8, 2, 1.0), Tile(64, 256, 16, 3, 1.4), Tile(32, 64, 8, 8, 1.9))


class Digit(NamedTuple):
    """One loop of an index. If it moves along an image's `axis`, it takes steps of `step` pixels there."""

    size: int
    stride: int
    axis: int | None = None
    step: int = 0


@dataclass
class Operand:
    """Indices list their digits outermost first. Outside `bounds`, an origin and a size for each axis, items are 0."""

    memory: Spec
    rows: Sequence[Digit]
    depth: Sequence[Digit]
    start: int = 0
    bounds: Sequence[tuple[int, int]] = ()


@dataclass
class Result:
    """The matrices of a stack lie `stack_stride` apart. The residual is float32, and laid out as the result."""

    memory: Spec
    rows: Sequence[Digit]
    columns: Sequence[Digit]
    start: int = 0
    stack_stride: int = 0
    bias: Spec | None = None
    residual: Spec | None = None
    activation: Activation | None = None


class _Index:
    """Digits in the kernel's form: innermost first, merged, and with their moves as bit fields."""

    def __init__(self, digits: Sequence[Digit], fields: dict[int, int]) -> None:
        moves = (0 if digit.axis not in fields else digit.step << fields[digit.axis] for digit in digits)
        self.loops = merged((digit.size, digit.stride, move) for digit, move in zip(digits, moves))
        self.size = math.prod(digit.size for digit in digits)
        # The step between neighbours; an index without neighbours has none.
        self.stride = self.loops[0][1] if self.size > 1 else None

    def span(self, count: int) -> int:
        """A bound on the distance between the offsets of any `count` indices in a row."""
        *inner, (last, last_stride, _) = self.loops
        steps = min(last - 1, ceil_div(count, max(self.size // max(last, 1), 1)))
        return sum((size - 1) * abs(stride) for size, stride, _ in inner) + steps * abs(last_stride)

    def walk(self, plan: Launches) -> Struct:
        plan.require(self.size < _INDEX_LIMIT and all(abs(loop[1]) < 2**31 for loop in self.loops), _TOO_LARGE)
        padded = [*self.loops, *[(1, 0, 0)] * (_DIGITS - len(self.loops))]
        return tuple(
            (np.uint32(size), *magic(max(size, 1)), np.int32(stride), np.uint32(move % 2**32))
            for size, stride, move in padded
        )


class _Reader:
    """An operand as a Matrix, if it is one, or as Patches."""

    def __init__(self, plan: Launches, operand: Operand) -> None:
        self.operand = operand
        self.origin = self.guards = self.sizes = bits = 0
        fields = {}
        for axis, (origin, size) in enumerate(operand.bounds):
            reaches = [(d.size - 1) * d.step for d in (*operand.rows, *operand.depth) if d.axis == axis and d.size]
            low, high = (origin + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
            if low < 0 or high >= size:
                width = max(size - min(low, 0), high + 1).bit_length()
                guard, fields[axis] = 1 << width, bits
                self.origin += (guard + origin) << bits
                self.guards += guard << bits
                self.sizes += size << bits
                bits += width + 1
        plan.require(bits <= 32, _TOO_LARGE)
        self.rows, self.depth = _Index(operand.rows, fields), _Index(operand.depth, fields)
        steps = [abs(index.stride or 0) or math.inf for index in (self.rows, self.depth)]
        plain = not fields and len(self.rows.loops) == len(self.depth.loops) == 1
        self.along_depth = steps[1] <= steps[0]
        self.dense = plain and (self.depth if self.along_depth else self.rows).stride in (1, None)

    def matrix(self, plan: Launches) -> Struct:
        stride = (self.rows if self.along_depth else self.depth).stride or 0
        return plan.at(self.operand.memory, self.operand.start), stride, self.along_depth

    def columns(self, stack_stride: int, *, first: bool) -> Columns:
        """For the library, as the first operand or the second."""
        down, across = (self.depth, self.rows) if self.along_depth else (self.rows, self.depth)
        layout = down.size, across.size, across.stride, stack_stride
        return Columns(self.operand.memory, self.operand.start, *layout, transposed=self.along_depth == first)

    def patches(self, plan: Launches, tile: Tile, chunk: int) -> Struct:
        plan.require(self.rows.span(tile.side) + self.depth.span(chunk) < 2**31, _TOO_LARGE)
        origin = self.operand.start, np.uint32(self.origin)
        walks, fields = (self.rows.walk(plan), self.depth.walk(plan)), map(np.uint32, (self.guards, self.sizes))
        return self.operand.memory, plan.table(np.zeros(1, np.float32)), origin, *walks, *fields, self.along_depth


def choose_tile(processors: int, stack: int, rows: int, columns: int, depth: int) -> tuple[Tile, int]:
    """The tile and the chunk of k for which the busiest processor has least to do, by a rough count."""

    def chunk_for(tile: Tile, splits: int) -> int:
        return max(ceil_div(depth, splits * tile.depth), 1) * tile.depth

    def estimate(option: tuple[Tile, int]) -> float:
        tile, chunk = option
        splits = max(ceil_div(depth, chunk), 1)
        blocks = ceil_div(stack * ceil_div(rows, tile.side) * ceil_div(columns, tile.side) * splits, processors)
        # With fewer blocks than `resident` a processor partly waits. A block's start and end cost some steps of k.
        busy = max(blocks, (blocks + tile.resident) / 2) * tile.side**2 * (chunk + 24) * tile.cost
        # A second launch takes about as long as 400,000 multiplications, and a partial sum as long as 40.
        return busy + (splits > 1) * (400_000 + 40 * splits * stack * rows * columns / processors)

    counts = [count for count in (2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512) if depth >= count * _LEAST_CHUNK]
    return min(((tile, chunk_for(tile, splits)) for tile in TILES for splits in (1, *counts)), key=estimate)


def _by_library(
    plan: Launches,
    readers: Sequence[_Reader],
    y: Result,
    down: _Index,
    across: _Index,
    flipped: bool,
    stack: Sequence[Loop],
) -> Spec | None:
    """What cuBLASLt writes: the result itself, or sums for `finish_splits`. None if our kernel is to do it."""
    (count, *strides), *more = merged(stack)
    if more or y.residual or not all(reader.dense for reader in readers) or not plan.cublas():
        return None
    order = (0, 1) if flipped else (1, 0)
    a, b = (readers[at].columns(strides[at] * (count > 1), first=at == order[0]) for at in order)
    plain = len(down.loops) == len(across.loops) == 1 and across.stride in (1, None) and not y.activation
    apart = count == 1 or y.stack_stride >= down.size * (down.stride or across.size)
    takes_bias = not y.bias or (flipped and count == 1 and y.bias.dtype == y.memory.dtype == a.memory.dtype)
    if plain and apart and takes_bias:
        result = Columns(y.memory, y.start, across.size, down.size, down.stride, y.stack_stride * (count > 1))
        return y.memory if multiply_columns(plan, a, b, result, count, y.bias) else None
    if a.memory.dtype == FLOAT32 and not plan.tf32 and readers[0].depth.size < _LEAST_DEPTH_TO_FINISH:
        return None
    sums = Spec([1, count, down.size, ceil_div(across.size, 4), 4])
    result = Columns(sums, 0, across.size, down.size, sums.size_from(3), sums.size_from(2))
    return sums if multiply_columns(plan, a, b, result, count) else None


def multiply(plan: Launches, a: Operand, b: Operand, y: Result, stack: Sequence[Loop] = ()) -> None:
    """`stack` has the loops over a stack of products, outermost first, with the strides of `a` and `b`.

    Both operands have one of the formats of `formats.py`.
    """
    stack_size = math.prod(size for size, _, _ in stack)
    indices = _Index(y.rows, {}), _Index(y.columns, {})
    rows, columns = (index.size for index in indices)
    if not stack_size * rows * columns:
        return
    readers = _Reader(plan, a), _Reader(plan, b)
    depth = readers[0].depth.size
    flipped = (indices[0].stride or math.inf) < (indices[1].stride or math.inf)
    down, across = indices[:: -1 if flipped else 1]
    plan.require(depth < _INDEX_LIMIT and across.span(4) < 2**31, _TOO_LARGE)
    thin = columns <= _FEW_COLUMNS and all(reader.dense and reader.along_depth for reader in readers)
    of_matrices = source_for(plan, "nn_matmul", a.memory)
    sums = None if thin else _by_library(plan, readers, y, down, across, flipped, stack)
    if sums is y.memory:
        return
    tile, chunk = choose_tile(plan.processors, stack_size, rows, columns, depth)
    splits, strips = 1 if thin or sums else max(ceil_div(depth, chunk), 1), ceil_div(across.size, 4)
    partials = Spec([splits, stack_size, down.size, strips, 4]) if splits > 1 else sums

    pointers = target(plan, y.memory, y.start), y.residual and plan.at(y.residual, y.start)
    bias = y.bias and converted(plan, y.bias, FLOAT32)
    shape = y.stack_stride, np.int32(down.size), np.int32(across.size), flipped
    result = *pointers, bias, activation(plan, y.activation), down.walk(plan), across.walk(plan), *shape
    sizes = map(np.int32, (rows, columns, depth, chunk, splits))
    product = result, loops(plan, merged(stack)), stack_size, partials, *sizes
    if thin:
        layout, operands = (stack_size * rows, ceil_div(depth, 4), 1), (reader.matrix(plan) for reader in readers)
        launch_lines(plan, of_matrices, "product_thin", layout, product, *operands, divisor(rows))
        return

    if not sums:
        dense = readers[0].dense, readers[0].dense and readers[1].dense
        operands = (
            reader.matrix(plan) if plain else reader.patches(plan, tile, chunk) for reader, plain in zip(readers, dense)
        )
        blocks = stack_size * ceil_div(rows, tile.side) * ceil_div(columns, tile.side)
        plan.require(blocks * tile.threads < 2**32, _TOO_LARGE)
        source = source_for(plan, _SOURCES[dense], a.memory)
        plan.launch(source, f"product_{tile.side}", (blocks, splits), tile.threads, product, *operands)
    if partials:
        count = stack_size * down.size * strips
        launch_each(plan, of_matrices, "finish_splits", count, product, divisor(strips), divisor(down.size))
