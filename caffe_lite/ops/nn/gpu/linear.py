"""Fully connected layers and matrix products, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.halves import shapes_of
from caffe_lite.ops.engines.layers.base import Activation
from caffe_lite.ops.execution.gpu_arguments import Loop, broadcast_strides
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import reduce
from caffe_lite.ops.nn.gpu.product import Digit, Operand, Result, multiply

if TYPE_CHECKING:
    from caffe_lite.ops.nn.backward.linear import FCGradient
    from caffe_lite.ops.nn.linear import FC, Product


def _matrix(memory: Spec, rows: int, depth: int, depth_first: bool) -> Operand:
    strides = (1, rows) if depth_first else (depth, 1)
    return Operand(memory, [Digit(rows, strides[0])], [Digit(depth, strides[1])])


def _product(
    plan: Launches,
    a: Spec,
    b: Spec,
    y: Spec,
    sizes: tuple[int, int, int],
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    stack: Sequence[Loop] = (),
    bias: Spec | None = None,
    activation: Activation | None = None,
) -> None:
    """Y [rows, columns] = A B. The kernel's rows are Y's columns, which is what a bias goes with."""
    rows, columns, depth = sizes
    result = Result(y, [Digit(columns, 1)], [Digit(rows, columns)], 0, rows * columns, bias, None, activation)
    operands = _matrix(b, columns, depth, not trans_b), _matrix(a, rows, depth, trans_a)
    multiply(plan, *operands, result, [(size, of_b, of_a) for size, of_a, of_b in stack])


@on_gpu("FC", "FCTransposed")
def dense(op: FC, plan: Launches, x: Spec, w: Spec, b: Spec) -> None:
    activation = getattr(op, "activation", None)  # a Predictor may have fused one
    sizes = op.sizes(*shapes_of(x, w))
    _product(plan, x, w, plan.outputs[0], sizes, trans_b=not op.transposed, bias=b, activation=activation)


@on_gpu("FCGradient", "FCTransposedGradient")
def dense_gradient(op: FCGradient, plan: Launches, x: Spec, w: Spec, dy: Spec) -> None:
    (rows, columns, depth), (dw, db, *dx) = op.sizes(*shapes_of(x, w)), plan.outputs
    if op.transposed:
        _product(plan, x, dy, dw, (depth, columns, rows), trans_a=True)
    else:
        _product(plan, dy, x, dw, (columns, depth, rows), trans_a=True)
    reduce(plan, "sum", dy.viewed(rows, columns), [0], db)
    if dx:
        _product(plan, dy, w, dx[0], (rows, depth, columns), trans_b=op.transposed)


@on_gpu("MatMul", "BatchMatMul")
def matrix_product(op: Product, plan: Launches, a: Spec, b: Spec, *like: Spec) -> None:
    (shape, rows, columns, depth), shapes = op.sizes(*shapes_of(a, b)), op.stacks(a, b)
    of_a, of_b = ([math.prod(s[-2:]) * step for step in broadcast_strides(s[:-2], len(shape))] for s in shapes)
    stack = list(zip(shape, of_a, of_b))
    if math.prod(shapes[1][:-2]) == 1 and not op.trans_a:  # one B for all: the stack of A is one tall matrix
        rows, stack = rows * math.prod(shape), []
    _product(plan, a, b, plan.outputs[0], (rows, columns, depth), trans_a=op.trans_a, trans_b=op.trans_b, stack=stack)
