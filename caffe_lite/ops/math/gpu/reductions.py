"""Reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import loops
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import combine, launch_reduction, reduce, split_axes

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.math.front_back import EndReduction
    from caffe_lite.ops.math.reductions import ArgMax, Moments, Reduction, SumReduceLike


@on_gpu("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceTailSum")
@on_gpu("SumElements", "SumSqrElements", "SumElementsInt", "RowwiseMax", "ColwiseMax")
def over_axes(op: Reduction, plan: Launches, x: Spec) -> None:
    reduce(plan, op.term, x, op.reduced_axes(x), plan.outputs[0], mean=op.average)


@on_gpu(*(f"Reduce{end}{term}" for end in ("Front", "Back") for term in ("Sum", "Mean", "Max")))
def at_an_end(op: EndReduction, plan: Launches, x: Spec, lengths: Spec | None = None) -> None:
    plan.require(lengths is None, "lengths")
    reduce(plan, op.term if x.size else "sum", x, op.axes(x), plan.outputs[0], mean=op.mean)


@on_gpu("ReduceFrontWeightedSum")
def weighted_front(op: Operator, plan: Launches, x: Spec, weights: Spec) -> None:
    y = plan.outputs[0]
    products = Spec([weights.size, y.size])
    combine(plan, "mul", x.viewed(*products.shape), weights.viewed(weights.size, 1), products)
    reduce(plan, "sum", products, [0], y)


@on_gpu("SumReduceLike")
def sum_like(op: SumReduceLike, plan: Launches, a: Spec, b: Spec) -> None:
    reduce(plan, "sum", a, op.summed_axes(a, b), plan.outputs[0])


@on_gpu("ArgMax", "ArgMin")
def locate(op: ArgMax, plan: Launches, x: Spec) -> None:
    nests = split_axes(x.shape, op.reduced_axes(x))
    launch_reduction(plan, "math_reduce", f"arg_{op.term}_{x.dtype.name}", nests, plan.outputs[0], x)


@on_gpu("Moments")
def moments(op: Moments, plan: Launches, x: Spec) -> None:
    mean, variance = plan.outputs
    if x.size == 0:
        plan.zero(mean)
        plan.zero(variance)
        return
    nests = split_axes(x.shape, op.reduced_axes(x))
    launch_reduction(
        plan, "math_reduce", "moments", nests, mean, variance, x, loops(plan, nests[0]), x.size // mean.size
    )
