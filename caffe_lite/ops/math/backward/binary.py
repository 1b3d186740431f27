"""Gradients of arithmetic on two tensors. Each is summed over the axes along which its input was repeated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.engines.broadcast import Broadcasting, broadcast, broadcast_shape, with_constant
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.math.backward.terms import apply, differ_by_ones, negate, repeated_axes
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS, DType
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule, no_gradient


def _sum_into(pipeline: Pipeline, source: Spec, target: Spec) -> None:
    axes = repeated_axes(source, target)
    pipeline.add(reduce("sum", source, axes) if axes else plain_copy(source.size), [source], [target])


def _sum_of(pipeline: Pipeline, function: str, whole: Spec, other: Spec, target: Spec) -> None:
    """Sums function(whole, other) into `target`; with no temporary where nothing is summed, or for a product."""
    if target.shape == whole.shape:
        apply(pipeline, function, whole, other, target)
    elif function == "mul" and other.shape == whole.shape and whole.dtype == FLOAT32:
        pipeline.add(reduce("product", whole, repeated_axes(whole, target)), [whole, other], [target])
    else:
        _sum_into(pipeline, apply(pipeline, function, whole, other), target)


class BinaryGradient(Broadcasting):
    """A subclass adds the kernels. It writes dA last, so that this may lie on dC."""

    inputs = "dC A B"
    outputs = "dA dB"
    in_place = {0: 0}
    dtypes: ClassVar[tuple[DType, ...]] = NUMBERS

    def operands(self, *inputs: Spec) -> tuple[Spec, ...]:
        """dC, A, B and perhaps C."""
        return inputs

    def infer(self, *inputs: Spec) -> tuple[Spec, Spec]:
        dc, a, b, *c = self.operands(*inputs)
        dc.expect(*self.dtypes)
        shape = broadcast_shape(*self.aligned_shapes(a, b))
        for operand in (a, b, *c):
            operand.expect(dc.dtype)
        for whole in (dc, *c):
            require(differ_by_ones(whole.shape, shape), f"{whole} must have shape {list(shape)}")
        return Spec(a.shape, a.dtype), Spec(b.shape, b.dtype)

    def aligned(self, inputs: Sequence[Spec], outputs: Sequence[Spec]) -> list[Spec]:
        """dA, dB, dC, A, B and perhaps C, seen with one rank."""
        dc, a, b, *c = self.operands(*inputs)
        a_shape, b_shape = self.aligned_shapes(a, b)
        c_shape = broadcast_shape(a_shape, b_shape)
        shapes = a_shape, b_shape, c_shape, a_shape, b_shape, c_shape
        return [spec.viewed(*shape) for spec, shape in zip((*outputs, dc, a, b, *c), shapes)]

    def cpu(self, *inputs: Spec) -> Kernel:
        outputs = self.infer(*inputs)
        pipeline = Pipeline(inputs, outputs)
        self.add_kernels(pipeline, *self.aligned(inputs, outputs))
        return pipeline.kernel()

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, a: Spec, b: Spec, *c: Spec) -> None:
        """For the result of `aligned`."""
        raise NotImplementedError

    def flops(self, *inputs: Spec) -> int:
        return 2 * self.operands(*inputs)[0].size


@register()
class AddGradient(BinaryGradient):
    """The gradients of Add. Only the shapes of A and B are used."""

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, *_: Spec) -> None:
        _sum_into(pipeline, dc, db)
        _sum_into(pipeline, dc, da)


@register()
class SubGradient(BinaryGradient):
    """The gradients of Sub. Only the shapes of A and B are used."""

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, *_: Spec) -> None:
        if db.shape != dc.shape:
            _sum_into(pipeline, dc, db)
        negate(pipeline, dc if db.shape == dc.shape else db, db)
        _sum_into(pipeline, dc, da)


@gradient_of("Mul")
class MulGradient(BinaryGradient):
    """The gradients of Mul."""

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, a: Spec, b: Spec, *_: Spec) -> None:
        _sum_of(pipeline, "mul", dc, a, db)
        _sum_of(pipeline, "mul", dc, b, da)


@register()
class DivGradient(BinaryGradient):
    """The gradients of Div. Only the shape of A is used. In an older form the inputs are B, C and dC."""

    inputs = "dC A B C?"
    in_place = {}

    def operands(self, *inputs: Spec) -> tuple[Spec, ...]:
        return inputs if len(inputs) == 4 else (inputs[2], inputs[1], inputs[0], inputs[1])

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, a: Spec, b: Spec, *c: Spec) -> None:
        quotient = apply(pipeline, "div", dc, b, da if da.shape == dc.shape else None)
        if quotient is not da:
            _sum_into(pipeline, quotient, da)
        _sum_of(pipeline, "mul", quotient, c[0], db)
        negate(pipeline, db, db)


@register()
class PowGradient(BinaryGradient):
    """The gradients of Pow with two inputs, C = A to the power B. dB is zero where C is, and NaN for a negative A."""

    inputs = "dC A B C"
    dtypes = (FLOAT32,)

    def add_kernels(self, pipeline: Pipeline, da: Spec, db: Spec, dc: Spec, a: Spec, b: Spec, *c: Spec) -> None:
        logarithm, lowered, slope = Spec(a.shape), Spec(b.shape), Spec(dc.shape)
        pipeline.add(Map("log"), [a], [logarithm])
        _sum_of(pipeline, "mul", dc, apply(pipeline, "gated", c[0], logarithm, slope), db)
        pipeline.add(with_constant("sub", b, 1), [b], [lowered])
        pipeline.add(broadcast("pow", a.shape, b.shape), [a, lowered], [slope])
        _sum_of(pipeline, "mul", dc, apply(pipeline, "gated", b, slope, slope), da)


@gradient_rule("Add", "Sub")
def _add(g: Backward) -> None:
    g.add(f"{g.definition.type}Gradient", [g.dy(), g.like(0), g.like(1)], [g.dx(0), g.dx(1)], inherit=True)


@gradient_rule("Div")
def _div(g: Backward) -> None:
    g.add("DivGradient", [g.dy(), g.like(0), g.x[1], g.y[0]], [g.dx(0), g.dx(1)], inherit=True)


@gradient_rule("Pow")
def _pow(g: Backward) -> None:
    if len(g.x) == 2:
        g.add("PowGradient", [g.dy(), *g.x, g.y[0]], [g.dx(0), g.dx(1)], inherit=True)
    elif (exponent := g.forward.exponent) in (0, 1):
        g.add("Scale", [g.dy()], [g.dx()], scale=exponent)
    else:
        if exponent != 2:
            g.add("Pow", g.x, [g.dx()], exponent=exponent - 1)
        g.add("Mul", [g.x[0] if exponent == 2 else g.dx(), g.dy()], [g.dx()])
        g.add("Scale", [g.dx()], [g.dx()], scale=exponent)


@gradient_rule("RowMul")
def _row_mul(g: Backward) -> None:
    products = f"{g.y[0]}_grad_products"
    g.add("Mul", [g.dy(), g.x[0]], [products])
    g.add("ReduceTailSum", [products], [g.dx(1)])
    g.add("ResizeLike", [g.dx(1), g.x[1]], [g.dx(1)])
    g.add("RowMul", [g.dy(), g.x[1]], [g.dx(0)])


@gradient_rule("SquareRootDivide")
def _square_root_divide(g: Backward) -> None:
    g.add("SquareRootDivide", [g.dy(), g.x[1]], [g.dx()])


no_gradient("EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
