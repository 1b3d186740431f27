"""Fully connected layers and matrix products."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import ClassVar, TypeVar

import numpy as np

from caffe_lite._ext.ops import engines
from caffe_lite._ext.ops import layers as native
from caffe_lite.ops import Action, Kernel, Operator, OperatorError, Spec, arg, in_python, register, require
from caffe_lite.ops.engines.broadcast import Shape, broadcast_shape, can_broadcast, padded
from caffe_lite.ops.engines.halves import takes_float16
from caffe_lite.ops.engines.layers.base import Axis, chain
from caffe_lite.ops.engines.layers.convolution import Convolution, Filters
from caffe_lite.ops.engines.layers.live import LiveFilters, offsets
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS, Array
from caffe_lite.ops.schema.sizes import is_positive

T = TypeVar("T")

# Up to this many rows, reading the weights once as they are beats a packed copy.
FEW_ROWS = 4
PRODUCTS_AT_ONCE = 1 << 31  # of float64; about a tenth of a second on one core
# Of a float64 B that is multiplied as it lies: a vector's columns, and the items that stay in cache.
FEWEST_COLUMNS, MOST_ITEMS = 8, 1 << 15


def swapped_if(swap: bool, first: T, second: T) -> tuple[T, T]:
    return (second, first) if swap else (first, second)


def as_matrices(array: Array, shape: Shape, transposed: bool) -> Array:
    """For float64, which NumPy multiplies."""
    return array.reshape(shape).swapaxes(-1, -2) if transposed else array.reshape(shape)


def multiply(left: Array, right: Array) -> Array:
    """`left @ right` for stacks of matrices, in pieces between which Ctrl-C can act."""
    if left.size * right.size <= PRODUCTS_AT_ONCE * left.shape[-1]:  # a bound for any stacks
        return left @ right
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    result = np.empty((*stack, left.shape[-2], right.shape[-1]), left.dtype)
    left, right = (np.broadcast_to(each, (*stack, *each.shape[-2:])) for each in (left, right))
    pieces = [(left, right, result)]
    while pieces:
        a, b, c = pieces.pop()
        if c.size * a.shape[-1] <= PRODUCTS_AT_ONCE or c.size == 1:
            np.matmul(a, b, out=c)
            continue
        axis = int(np.argmax(c.shape[:-2] if math.prod(c.shape[:-2]) > 1 else c.shape)) - c.ndim
        lefts = [a, a] if axis == -1 else np.array_split(a, 2, axis)
        rights = [b, b] if axis == -2 else np.array_split(b, 2, axis)
        pieces += zip(lefts, rights, np.array_split(c, 2, axis))
    return result


def reads_in_place(rows: int, columns: int, depth: int, transposed: bool) -> bool:
    """Whether weights [columns, depth], or else `transposed` ones, are better not packed."""
    return not columns * depth * rows or rows <= (1 if transposed else FEW_ROWS)


def live_matrix(w: Spec, columns: int, depth: int, transposed: bool, bias: Spec | None = None) -> LiveFilters:
    by_column, by_depth = (1, columns) if transposed else (depth, 1)
    return LiveFilters(w, offsets([columns], [by_column]), offsets([depth], [by_depth]), bias)


def matrix_layer(rows: int, columns: int, depth: int, filters: Filters | LiveFilters) -> Convolution:
    return Convolution(batch=1, y=Axis.plain(1), x=Axis.plain(rows), inputs=depth, outputs=columns, filters=filters)


class Dense(Operator):
    """What FC and its gradient share."""

    transposed: ClassVar[bool] = False
    axis: int = arg(1, "Where X's dimensions split into rows and columns.")
    axis_w: int = arg(1, "Where W's dimensions split into rows and columns.")

    def sizes(self, x: Spec, w: Spec) -> tuple[int, int, int]:
        """Rows, columns and depth."""
        axis, axis_w = x.axis(self.axis), w.axis(self.axis_w)
        columns, depth = swapped_if(self.transposed, w.size_to(axis_w), w.size_from(axis_w))
        require(x.size_from(axis) == depth, f"{x} has {x.size_from(axis)} values in a row, but {w} takes {depth}")
        return x.size_to(axis), columns, depth


@register()
@takes_float16
class FC(Dense):
    """Y = X Wᵀ + b. X is seen as a matrix [M, K] split at `axis`, and W as [N, K] split at `axis_w`.

    Y has X's dimensions before `axis`, then N.
    The inputs may all be float16; the sums are then float32.
    """

    inputs = "X W b"
    parameters = (1, 2)

    def infer(self, x: Spec, w: Spec, b: Spec) -> Spec:
        for spec in (x, w, b):
            spec.expect(FLOAT32)
        columns = self.sizes(x, w)[1]
        require(b.size == columns, f"{b} must have {columns} values for {w}")
        return Spec([*x.shape[: x.axis(self.axis)], columns])

    def cpu(self, x: Spec, w: Spec, b: Spec) -> Kernel:
        rows, columns, depth = self.sizes(x, w)
        changing, transposed = w.changing or b.changing, self.transposed
        bias = None if changing else b.value.ravel()
        if reads_in_place(rows, columns, depth, transposed):
            return native.MatMul(rows, columns, depth, transposed_b=not transposed, bias=bias, takes_bias=changing)
        if changing:
            return chain([matrix_layer(rows, columns, depth, live_matrix(w, columns, depth, transposed, b))])
        return chain([self.layer(x, w, b)])

    def layer(self, x: Spec, w: Spec, b: Spec) -> Convolution:
        """For weights that don't change."""
        (rows, columns, depth), transposed = self.sizes(x, w), self.transposed
        columns, depth = int(columns), int(depth)

        def matrix(raw: Array) -> Array:
            return raw.reshape(depth, columns).T if transposed else raw

        filters = Filters(w, matrix, ("matrix", transposed, depth))
        return replace(matrix_layer(rows, columns, depth, filters), bias=b.value.ravel())

    def flops(self, x: Spec, w: Spec, b: Spec) -> int:
        rows, columns, depth = self.sizes(x, w)
        return rows * columns * (2 * depth + 1)


@register()
class FCTransposed(FC):
    """FC with W as [K, N]: Y = X W + b."""

    transposed = True


def stacked_product(stack: Shape, a: Shape, b: Shape, trans_a: bool, trans_b: bool) -> Kernel:
    """For float32 stacks of matrices in these shapes, whose leading dimensions broadcast to `stack`."""
    rows, depth = swapped_if(trans_a, *a[-2:])
    _, columns = swapped_if(trans_b, *b[-2:])
    if not trans_a and math.prod(b[:-2]) == 1:  # one B for all: the stack of A is one tall matrix
        return native.MatMul(rows * math.prod(stack), columns, depth, transposed_b=trans_b)

    def strides(shape: Shape) -> list[int]:
        spec = Spec(padded(shape, len(stack) + 2))
        return [stride * is_positive(size - 1) for size, stride in zip(spec.shape, spec.strides)]

    loops = list(zip(stack, strides(a), strides(b)))
    return native.MatMul(rows, columns, depth, loops, transposed_a=trans_a, transposed_b=trans_b)


class Product(Operator):
    inputs = "A B"
    trans_a: bool = arg(False, "Use A transposed.")
    trans_b: bool = arg(False, "Use B transposed.")

    def stacks(self, a: Spec, b: Spec) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Both inputs' shapes as stacks of matrices, before any transposition."""
        raise NotImplementedError

    def sizes(self, a: Spec, b: Spec) -> tuple[tuple[int, ...], int, int, int]:
        """The output's stack, rows and columns, and the depth."""
        a.expect(*REALS)
        b.expect(a.dtype)
        shape_a, shape_b = self.stacks(a, b)
        rows, depth = swapped_if(self.trans_a, *shape_a[-2:])
        depth_b, columns = swapped_if(self.trans_b, *shape_b[-2:])
        require(depth == depth_b, f"{a} has an inner size of {depth}, but {b} has {depth_b}")
        if not can_broadcast(shape_a[:-2], shape_b[:-2]):
            raise OperatorError(f"the leading dimensions of {a} and {b} don't broadcast")
        return broadcast_shape(shape_a[:-2], shape_b[:-2]), rows, columns, depth

    def cpu(self, a: Spec, b: Spec, *like: Spec) -> Kernel | Action:
        (stack, rows, columns, depth), shapes = self.sizes(a, b), self.stacks(a, b)
        (y,) = self.infer_all([a, b, *like])
        if y.size == 0:
            return Kernel()
        if a.dtype == FLOAT32:
            return stacked_product(stack, *shapes, self.trans_a, self.trans_b)
        if not (self.trans_a or self.trans_b) and columns >= FEWEST_COLUMNS and depth * columns <= MOST_ITEMS:
            if math.prod(shapes[1][:-2]) == 1:
                return engines.TypedProduct(rows * math.prod(stack), depth, columns)
            if shapes[0][:-2] == shapes[1][:-2]:
                return engines.TypedProduct(rows, depth, columns)

        def compute(*arrays: Array) -> Array:
            left, right = map(as_matrices, arrays, shapes, (self.trans_a, self.trans_b))
            return multiply(left, right).reshape(y.shape)

        return in_python(compute)

    def flops(self, a: Spec, b: Spec, *like: Spec) -> int:
        stack, *sizes = self.sizes(a, b)
        return 2 * math.prod(stack) * math.prod(sizes)


@register()
@takes_float16
class MatMul(Product):
    """The product of A and B, each seen as a matrix split at its axis. Y is [M, N], or has the shape of `like`."""

    inputs = "A B like?"

    axis_a: int = arg(1, "Where A's dimensions split into rows and columns.")
    axis_b: int = arg(1, "Where B's dimensions split into rows and columns.")

    def stacks(self, a: Spec, b: Spec) -> tuple[tuple[int, ...], tuple[int, ...]]:
        at_a, at_b = a.axis(self.axis_a, past_end=True), b.axis(self.axis_b, past_end=True)
        return (a.size_to(at_a), a.size_from(at_a)), (b.size_to(at_b), b.size_from(at_b))

    def infer(self, a: Spec, b: Spec, like: Spec | None = None) -> Spec:
        y = Spec(self.sizes(a, b)[1:3], a.dtype)
        return y if like is None else y.viewed(*like.shape)


class StackedProduct(Product):
    broadcast: bool = arg(False, "Let the leading dimensions broadcast as in NumPy; otherwise they must be equal.")

    def stacks(self, a: Spec, b: Spec) -> tuple[tuple[int, ...], tuple[int, ...]]:
        a.expect(min_rank=1)
        b.expect(min_rank=1)
        if min(a.rank, b.rank) > 1 and not self.broadcast:
            alike = padded(a.shape, b.rank)[:-2] == padded(b.shape, a.rank)[:-2]
            require(alike, f"the leading dimensions of {a} and {b} differ, which needs broadcast=1")
        shape_a = a.shape if a.rank > 1 else swapped_if(self.trans_a, 1, a.size)
        return shape_a, b.shape if b.rank > 1 else swapped_if(self.trans_b, b.size, 1)

    def product_of(self, a: Spec, b: Spec) -> Spec:
        stack, rows, columns, _ = self.sizes(a, b)
        return Spec([*stack, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1)] or [1], a.dtype)


@register()
@takes_float16
class BatchMatMul(StackedProduct):
    """Products of the matrices in the last two dimensions of A [..., M, K] and B [..., K, N], giving [..., M, N].

    A vector stands for one row of A or one column of B, and that dimension is dropped; two vectors give [1].
    The inputs may all be float16; the sums are then float32.
    """

    in_gradient: bool = arg(False, "Set by the gradient rule, which needs `broadcast` to differentiate vectors.")

    def infer(self, a: Spec, b: Spec) -> Spec:
        require(min(a.rank, b.rank) > 1 or not self.in_gradient, "differentiating a vector's product needs broadcast=1")
        return self.product_of(a, b)
