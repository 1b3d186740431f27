"""Functions of each item of one, two or more tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import apply, combine, weighted_sum
from caffe_lite.ops.math.scaling import POWER_MAPS
from caffe_lite.ops.schema.dtypes import FLOAT32

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.engines.elementwise import FloatMap
    from caffe_lite.ops.math.binary import Binary
    from caffe_lite.ops.math.scaling import Pow, ScaleBlobs
    from caffe_lite.ops.math.unary import Mod
    from caffe_lite.ops.math.variadic import Fold


@on_gpu("Abs", "Sqr", "Sqrt", "Rsqrt", "Cube", "Cbrt", "Reciprocal", "Floor", "Ceil", "Sign", "Negative", "Scale")
@on_gpu("Exp", "Log", "Log1p", "Logit", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh")
@on_gpu("Clip", "ReplaceNaN", "RoundToEven")
def unary(op: FloatMap, plan: Launches, x: Spec) -> None:
    apply(plan, op.function, x, plan.outputs[0], *op.coefficients())


@on_gpu("Add", "Sub", "Mul", "Div", "EQ", "NE", "LT", "LE", "GT", "GE")
@on_gpu("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def binary(op: Binary, plan: Launches, a: Spec, b: Spec) -> None:
    first, second = op.aligned_shapes(a, b)
    combine(plan, op.function, a.viewed(*first), b.viewed(*second), plan.outputs[0])


@on_gpu("Pow")
def power(op: Pow, plan: Launches, x: Spec, exponent: Spec | None = None) -> None:
    if exponent is not None:
        first, second = op.aligned_shapes(x, exponent)
        combine(plan, "pow", x.viewed(*first), exponent.viewed(*second), plan.outputs[0])
    elif x.dtype == FLOAT32 and op.exponent in POWER_MAPS:
        apply(plan, POWER_MAPS[op.exponent], x, plan.outputs[0])
    else:
        assert op.exponent is not None
        combine(plan, "pow", x, op.exponent, plan.outputs[0])


@on_gpu("Not")
def negation(op: Operator, plan: Launches, x: Spec) -> None:
    combine(plan, "eq", x, False, plan.outputs[0])


@on_gpu("Mod")
def remainder(op: Mod, plan: Launches, x: Spec) -> None:
    combine(plan, "floor_mod" if op.sign_follow_divisor else "mod", x, op.divisor, plan.outputs[0])


@on_gpu("IsNaN")
def is_nan(op: Operator, plan: Launches, x: Spec) -> None:
    combine(plan, "ne", x, x, plan.outputs[0])


@on_gpu("EnforceFinite", "NanCheck")
def check_finite(op: Operator, plan: Launches, x: Spec, *context: Spec) -> None:
    check = plan.check(x, "item {} is NaN or infinite")
    launch_each(plan, "math_unary", f"check_finite_{x.dtype.name}", x.size, x, check)
    for y in plan.outputs:
        plan.copy(x, y)


@on_gpu("RowMul")
def row_product(op: Operator, plan: Launches, x: Spec, factors: Spec) -> None:
    combine(plan, "mul", x.viewed(factors.size, x.size_from(1)), factors.viewed(factors.size, 1), plan.outputs[0])


@on_gpu("SquareRootDivide")
def square_root_divide(op: Operator, plan: Launches, x: Spec, scales: Spec) -> None:
    roots, reals = Spec([scales.size, 1]), scales if scales.dtype == FLOAT32 else None
    check = plan.check(scales, "the scale at position {} is negative or NaN")
    launch_each(plan, "math_unary", "roots_of_scales", scales.size, roots, reals, integers(scales), check)
    combine(plan, "div", x.viewed(scales.size, x.size_from(1)), roots, plan.outputs[0])


@on_gpu("ScaleBlobs")
def scale_each(op: ScaleBlobs, plan: Launches, *inputs: Spec) -> None:
    for x, y in zip(inputs, plan.outputs):
        apply(plan, "scale", x, y, op.scale)


@on_gpu("Sum", "SumInt", "Max", "Min", "Mean")
def fold(op: Fold, plan: Launches, first: Spec, *others: Spec) -> None:
    y, divide_by = plan.outputs[0], 1 + len(others) if op.type == "Mean" else 1
    if not others:
        plan.copy(first, y)
    elif op.function == "add" and y.dtype == FLOAT32:
        weighted_sum(plan, [(x, None) for x in (first, *others)], y, divide_by)
    else:
        for index, x in enumerate(others):
            combine(plan, op.function, y if index else first, x, y)
        if divide_by > 1:
            combine(plan, "div", y, divide_by, y)


@on_gpu("WeightedSum")
def weighted(op: Operator, plan: Launches, *inputs: Spec) -> None:
    weighted_sum(plan, list(zip(inputs[::2], inputs[1::2])), plan.outputs[0])
