"""The gradients of fully connected layers and matrix products."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.engines import Flushing
from caffe_lite.ops import Action, Kernel, Pipeline, Spec, in_python, register, require
from caffe_lite.ops.engines.broadcast import padded
from caffe_lite.ops.engines.halves import takes_float16
from caffe_lite.ops.engines.layers.base import chain
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.linear import (
    Dense,
    StackedProduct,
    as_matrices,
    live_matrix,
    matrix_layer,
    multiply,
    reads_in_place,
    stacked_product,
    swapped_if,
)
from caffe_lite.ops.schema.dtypes import FLOAT32, Array
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.schema.sizes import is_fixed

ONE_BLOCK = 192  # of MatMul's rows
FEWEST_UNCACHED = 1 << 18  # weights

# For a layer: fewer products don't pay for a transpose, and more need MatMul's blocks.
LEAST_DEPTH, MOST_DEPTH = 32, 4096


def _add_outer_products(pipeline: Pipeline, left: Spec, right: Spec, result: Spec) -> None:
    """`left` transposed, times `right`. As a layer it skips the zeros in `left`, and packs `right` only once."""
    (depth, rows), columns = left.shape, right.shape[1]
    if not LEAST_DEPTH <= depth <= MOST_DEPTH or not result.size:
        pipeline.add(native.MatMul(rows, columns, depth, transposed_a=True), [left, right], [result])
        return
    filters = live_matrix(right, columns, depth if is_fixed(depth) else MOST_DEPTH, transposed=True)
    layer = matrix_layer(rows, columns, depth, replace(filters, kept=False))
    pipeline.add(chain([replace(layer, transposed=True)]), [left, right], [result])


@gradient_of("FC")
@takes_float16
class FCGradient(Dense):
    """The gradients of FC's weights and bias, and of X if there is a third output. `db` is [N]."""

    inputs = "X W dY"
    outputs = "dW db dX?"

    def infer(self, x: Spec, w: Spec, dy: Spec) -> list[Spec]:
        for spec in (x, w, dy):
            spec.expect(FLOAT32)
        rows, columns, _ = self.sizes(x, w)
        require(dy.size == rows * columns, f"{dy} must have {rows} rows of {columns} values")
        return [w, Spec([columns]), x]

    def cpu(self, x: Spec, w: Spec, dy: Spec) -> Kernel:
        (rows, columns, depth), outputs = self.sizes(x, w), self.infer_all([x, w, dy])
        pipeline = Pipeline([x, w, dy], outputs)
        left, right = swapped_if(self.transposed, dy.viewed(rows, columns), x.viewed(rows, depth))
        _add_outer_products(pipeline, left, right, outputs[0])
        pipeline.add(reduce("sum", Spec([rows, columns]), [0]), [dy], outputs[1:2])
        if self.output_count == 3:
            pipeline.add(self._to_input(w, rows, columns, depth), [dy, w], outputs[2:])
        return Flushing(pipeline.kernel())

    def _to_input(self, w: Spec, rows: int, columns: int, depth: int) -> Kernel:
        once = rows <= ONE_BLOCK and columns * depth >= FEWEST_UNCACHED  # then each panel is packed where it is used
        if once or reads_in_place(rows, depth, columns, not self.transposed):
            return native.MatMul(rows, depth, columns, transposed_b=self.transposed)
        return chain([matrix_layer(rows, depth, columns, live_matrix(w, depth, columns, not self.transposed))])

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        rows, columns, depth = self.sizes(x, w)
        return rows * columns * (2 * depth * (self.output_count - 1) + 1)


@gradient_of("FCTransposed")
class FCTransposedGradient(FCGradient):
    """FCGradient with W as [K, N]."""

    transposed = True


def _products(trans_a: bool, trans_b: bool) -> list[tuple[list[int], bool, bool]]:
    """For A and for B: which of A, B and dY its gradient multiplies, and whether each is transposed."""
    a, b, dy = range(3)
    return [
        ([b, dy], trans_b, True) if trans_a else ([dy, b], False, not trans_b),
        ([dy, a], True, trans_a) if trans_b else ([a, dy], not trans_a, False),
    ]


@gradient_rule("MatMul")
def _mat_mul(g: Backward) -> None:
    dy, forward = g.dy(), g.forward
    if len(g.x) == 3:  # Y has another shape than [M, N], which only the product itself can tell
        matrix = f"{dy}_matrix"
        g.add("MatMul", g.x[:2], [matrix], inherit=True)
        g.add("ResizeLike", [dy, matrix], [matrix])
        dy = matrix
    blobs = [*g.x[:2], dy]
    for index, ((left, right), trans_a, trans_b) in enumerate(_products(forward.trans_a, forward.trans_b)):
        axes = [forward.axis_a, forward.axis_b, 1]
        arguments = {"trans_a": trans_a, "trans_b": trans_b, "axis_a": axes[left], "axis_b": axes[right]}
        g.add("MatMul", [blobs[left], blobs[right], blobs[index]], [g.dx(index)], inherit=False, **arguments)


@gradient_rule("BatchMatMul")
def _batch_mat_mul(g: Backward) -> None:
    if g.forward.broadcast:
        g.add("BatchMatMulGradient", [*g.x, g.dy()], [g.dx(0), g.dx(1)], inherit=True)
        return
    for index, (operands, trans_a, trans_b) in enumerate(_products(g.forward.trans_a, g.forward.trans_b)):
        inputs = [[*g.x, g.dy()][at] for at in operands]
        g.add("BatchMatMul", inputs, [g.dx(index)], trans_a=trans_a, trans_b=trans_b, in_gradient=True)


@register()
@takes_float16
class BatchMatMulGradient(StackedProduct):
    """The gradients of a BatchMatMul that broadcasts, each summed over the dimensions along which its input repeats."""

    inputs = "A B dY"
    outputs = "dA dB"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> list[Spec]:
        dy.expect(a.dtype, shape=self.product_of(a, b).shape)
        return [a, b]

    def cpu(self, a: Spec, b: Spec, *others: Spec) -> Kernel | Action:
        stack, rows, columns, _ = self.sizes(a, b)
        shapes = [padded(shape, len(stack) + 2) for shape in (*self.stacks(a, b), (*stack, rows, columns))]
        products = _products(self.trans_a, self.trans_b)
        repeats = [tuple(axis for axis, size in enumerate(stack) if shape[axis] != size) for shape in shapes]
        if a.dtype != FLOAT32:

            def compute(*arrays: Array) -> list[Array]:
                found = []
                for array, axes, (operands, *flips) in zip(arrays, repeats, products):
                    left, right = (as_matrices(arrays[at], shapes[at], flip) for at, flip in zip(operands, flips))
                    found.append(np.sum(multiply(left, right), axes).reshape(array.shape))
                return found

            return in_python(compute)
        inputs, outputs = [a, b, *others], self.infer_all([a, b, *others])
        pipeline = Pipeline(inputs, outputs)
        for output, shape, axes, (operands, *flips) in zip(outputs, shapes, repeats, products):
            whole = Spec([*stack, *shape[-2:]]) if axes else output
            kernel = stacked_product(stack, shapes[operands[0]], shapes[operands[1]], *flips)
            pipeline.add(kernel, [inputs[at] for at in operands], [whole])
            if axes:
                pipeline.add(reduce("sum", whole, axes), [whole], [output])
        return pipeline.kernel()

    def flops(self, a: Spec, b: Spec, *others: Spec) -> int:
        return 2 * super().flops(a, b)
