"""The gradients of the functions of one item, of arithmetic and of the reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.reduction import reduced
from caffe_lite.ops.execution.gpu_arguments import broadcast_strides, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.backward.terms import repeated_axes
from caffe_lite.ops.math.gpu.engines import apply, combine, launch_reduction, reduce, split_axes
from caffe_lite.ops.schema.dtypes import FLOAT32
from caffe_lite.ops.tensor.gpu.moves import strided_copy

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.math.backward.binary import BinaryGradient
    from caffe_lite.ops.math.backward.reductions import ReductionGradient
    from caffe_lite.ops.math.backward.unary import UnaryGradient

_UNARY = "Abs Sin Cos Tan Asin Acos Atan Sinh Cosh Erf Log1p Cbrt Rsqrt Reciprocal ReplaceNaN Clip Logit"
_REDUCTIONS = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceTailSum SumElements SumSqrElements"


def launch_slope(op: UnaryGradient, plan: Launches, source: str, kernel: str, inputs: tuple[Spec, ...]) -> None:
    """For a kernel defined by SLOPE, whose `x` is the first input that isn't dY."""
    x, dy = (inputs[place] for place in op.places())
    p, q = map(float, (*op.coefficients(), 0, 0)[:2])
    launch_each(plan, source, kernel, x.size, plan.outputs[0], x, dy, p, q, per_thread=4)


@on_gpu(*(f"{name}Gradient" for name in _UNARY.split()))
def unary(op: UnaryGradient, plan: Launches, *inputs: Spec) -> None:
    launch_slope(op, plan, "math_derivatives", f"times_{op.slope}", inputs)


@on_gpu("CubeGradient")
def cube(op: UnaryGradient, plan: Launches, dy: Spec, x: Spec) -> None:
    if x.dtype == FLOAT32:
        unary(op, plan, dy, x)
        return
    slopes = Spec(x.shape, x.dtype)
    combine(plan, "mul", x, x, slopes)
    combine(plan, "mul", slopes, 3, slopes)
    combine(plan, "mul", slopes, dy.viewed(*x.shape), plan.outputs[0])


def _sum_into(plan: Launches, source: Spec, target: Spec) -> None:
    if source.shape == target.shape:
        plan.copy(source, target)
    else:
        reduce(plan, "sum", source, repeated_axes(source, target), target)


def _sum_products(plan: Launches, whole: Spec, other: Spec, target: Spec) -> None:
    if target.shape == whole.shape:
        combine(plan, "mul", whole, other, target)
    elif other.shape == whole.shape and whole.dtype == FLOAT32:
        nests = split_axes(whole.shape, repeated_axes(whole, target))
        launch_reduction(plan, "math_reduce", "product_float32", nests, target, whole, other)
    else:
        products = Spec(whole.shape, whole.dtype)
        combine(plan, "mul", whole, other, products)
        _sum_into(plan, products, target)


@on_gpu("AddGradient", "SubGradient", "MulGradient", "DivGradient")
def binary(op: BinaryGradient, plan: Launches, *inputs: Spec) -> None:
    """dA may lie on dC, and so is written last; but not for Div, which has no in-place form."""
    da, db, dc, a, b, *c = op.aligned(inputs, plan.outputs)
    if op.type == "MulGradient":
        _sum_products(plan, dc, a, db)
        _sum_products(plan, dc, b, da)
    elif op.type == "DivGradient":
        quotient = Spec(dc.shape, dc.dtype)
        combine(plan, "div", dc, b, quotient)
        _sum_products(plan, quotient, c[0], db)
        _sum_into(plan, quotient, da)
    else:
        _sum_into(plan, dc, db)
        _sum_into(plan, dc, da)
    if op.type in ("SubGradient", "DivGradient"):
        apply(plan, "scale", db, db, -1)


@on_gpu("MeanGradient")
def mean(op: Operator, plan: Launches, dy: Spec) -> None:
    for dx in plan.outputs:
        combine(plan, "div", dy, len(plan.outputs), dx)


@on_gpu(*(f"{name}Gradient" for name in _REDUCTIONS.split()))
def reduction(op: ReductionGradient, plan: Launches, *inputs: Spec) -> None:
    x, totals = op.operands(inputs)
    dx = plan.outputs[0]
    plan.expect(x, FLOAT32)
    if x.size == 0:
        return
    shape = reduced(x, op.reduced_axes(x)).shape
    dy, *y = (total.viewed(*shape) for total in totals)
    divisor = (
        y[0] if op.term == "norm" else (x.size // dy.size if op.average else 1) / (2 if op.term == "square" else 1)
    )
    if divisor != 1:
        whole, dy = dy, Spec(shape)
        combine(plan, "div", whole, divisor, dy)
    if op.term == "sum":
        strided_copy(plan, dy, dx, dx.shape, broadcast_strides(shape, dx.rank), dx.strides)
        return
    if op.term == "abs":
        apply(plan, "sign", x, dx)
    elif op.term in ("max", "min"):
        combine(plan, "matches", x, y[0], dx)
    combine(plan, "mul" if op.term == "square" else "gated", x if op.term in ("square", "norm") else dx, dy, dx)
