"""Gradients of the reductions over chosen axes. Each schema takes its arguments and axes from the forward one."""

from __future__ import annotations

from collections.abc import Collection

from caffe_lite._ext.ops.engines import Map, StridedCopy
from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.engines.broadcast import LegacyAxis
from caffe_lite.ops.engines.reduction import reduced
from caffe_lite.ops.math import reductions
from caffe_lite.ops.math.backward.terms import apply, differ_by_ones, shares, where_equal
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule, no_gradient


def expect_reduced(total: Spec, x: Spec, axes: Collection[int]) -> None:
    """It must have the dtype of X and its shape without these axes, give or take dimensions of 1."""
    total.expect(x.dtype)
    wanted = reduced(x, axes, keepdims=False)
    fits = differ_by_ones(total.shape, wanted.shape)
    require(fits, f"{total} must have shape {list(wanted.shape)}, to be a reduction of {x}")


def spread(pipeline: Pipeline, term: str, mean: bool, dx: Spec, dy: Spec, x: Spec, *y: Spec) -> None:
    """The gradient of a term of engines/reduction.py. dY and Y have the rank of X, with ones for the reduced axes."""
    if not dx.size:
        return
    if term in ("max", "min"):
        where_equal(pipeline, x, y[0], dy, dx)
        return
    if term == "norm":
        apply(pipeline, "gated", x, apply(pipeline, "div", dy, y[0]), dx)
        return
    if mean:
        dy = shares(pipeline, dy, dx.size // dy.size)
    if term == "square":
        apply(pipeline, "mul", x, apply(pipeline, "add", dy, dy), dx)
    elif term == "abs":
        pipeline.add(Map("sign"), [x], [dx])
        apply(pipeline, "gated", dx, dy, dx)
    else:
        strides = [stride * (size != 1) for size, stride in zip(dy.shape, dy.strides)]
        pipeline.add(StridedCopy(dx.shape, strides, dx.strides), [dy], [dx])


class ReductionGradient(reductions.Reduction):
    """Its inputs are dY, X and perhaps Y, in any order."""

    inputs = "dY X Y"
    outputs = "dX"

    def operands(self, inputs: tuple[Spec, ...]) -> tuple[Spec, list[Spec]]:
        """X, and then dY with Y if that is an input."""
        named = dict(zip(self.inputs.split(), inputs))
        return named["X"], [named[name] for name in ("dY", "Y") if name in named]

    def infer(self, *inputs: Spec) -> Spec:
        x, totals = self.operands(inputs)
        x.expect(*self.dtypes)
        for total in totals:
            expect_reduced(total, x, self.reduced_axes(x))
        return Spec(x.shape, x.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        x, totals = self.operands(inputs)
        dx, shape = self.infer(*inputs), reduced(x, self.reduced_axes(x)).shape
        dy, *y = (total.viewed(*shape) for total in totals)
        pipeline = Pipeline(inputs, [dx])
        spread(pipeline, self.term, self.average, dx, dy, x, *y)
        return pipeline.kernel()

    def flops(self, *inputs: Spec) -> int:
        return self.operands(inputs)[0].size


@gradient_of("ReduceSum")
class ReduceSumGradient(ReductionGradient, reductions.ReduceSum):
    """The gradient of ReduceSum: dY, repeated to the shape of X."""


@gradient_of("ReduceMean")
class ReduceMeanGradient(ReductionGradient, reductions.ReduceMean):
    """The gradient of ReduceMean: dY over the count of items, repeated to the shape of X."""


@gradient_of("ReduceMax")
class ReduceMaxGradient(ReductionGradient, reductions.ReduceMax):
    """The gradient of ReduceMax: dY for every item that equals the largest, and 0 for the others."""


@gradient_of("ReduceMin")
class ReduceMinGradient(ReductionGradient, reductions.ReduceMin):
    """The gradient of ReduceMin: dY for every item that equals the least, and 0 for the others."""


@gradient_of("ReduceL1")
class ReduceL1Gradient(ReductionGradient, reductions.ReduceL1):
    """The gradient of ReduceL1: dY times the sign of X."""


@gradient_of("ReduceL2")
class ReduceL2Gradient(ReductionGradient, reductions.ReduceL2):
    """The gradient of ReduceL2: dY * X / Y, and 0 where X is."""


@gradient_of("SumElements")
class SumElementsGradient(ReductionGradient, reductions.SumElements):
    """The gradient of SumElements: dY, or its share for a mean, in every item."""

    inputs = "X dY"


@gradient_of("SumSqrElements")
class SumSqrElementsGradient(ReductionGradient, reductions.SumSqrElements):
    """The gradient of SumSqrElements: 2 * X * dY, or its share for a mean."""

    inputs = "X dY"


@gradient_of("ReduceTailSum")
class ReduceTailSumGradient(ReductionGradient, reductions.ReduceTailSum):
    """The gradient of ReduceTailSum: each item of dY, repeated over its row."""

    inputs = "X dY"


@gradient_of("RowwiseMax")
class RowwiseMaxGradient(ReductionGradient, reductions.RowwiseMax):
    """The gradient of RowwiseMax: dY for every item that equals its row's largest, and else 0."""

    inputs = "X Y dY"


@gradient_of("ColwiseMax")
class ColwiseMaxGradient(ReductionGradient, reductions.ColwiseMax):
    """The gradient of ColwiseMax: dY for every item that equals its column's largest, and else 0."""

    inputs = "X Y dY"


@register()
class MomentsGradient(reductions.OverAxes):
    """The gradient of Moments: (dmean + 2 * (X - mean) * dvariance) over the count of items."""

    inputs = "dmean dvariance X mean"
    outputs = "dX"

    def infer(self, dmean: Spec, dvariance: Spec, x: Spec, mean: Spec) -> Spec:  # type: ignore[override]
        x.expect(FLOAT32)
        for total in (dmean, dvariance, mean):
            expect_reduced(total, x, self.reduced_axes(x))
        return Spec(x.shape)

    def cpu(self, dmean: Spec, dvariance: Spec, x: Spec, mean: Spec) -> Kernel:  # type: ignore[override]
        dx, shape = Spec(x.shape), reduced(x, self.reduced_axes(x)).shape
        pipeline = Pipeline([dmean, dvariance, x, mean], [dx])
        if x.size:
            shift, slope = (shares(pipeline, each.viewed(*shape), x.size // mean.size) for each in (dmean, dvariance))
            apply(pipeline, "sub", x, mean.viewed(*shape), dx)
            apply(pipeline, "mul", dx, apply(pipeline, "add", slope, slope), dx)
            apply(pipeline, "add", dx, shift, dx)
        return pipeline.kernel()

    def flops(self, *inputs: Spec) -> int:
        return 3 * inputs[2].size


@gradient_rule("Moments")
def _moments(g: Backward) -> None:
    g.add("MomentsGradient", [g.dy_or_zeros(0), g.dy_or_zeros(1), g.x[0], g.y[0]], [g.dx()], inherit=True)


@gradient_of("SumReduceLike")
class SumReduceLikeGradient(LegacyAxis):
    """The gradient of SumReduceLike: dC, repeated to the shape of A."""

    inputs = "dC A"
    outputs = "dA"

    def infer(self, dc: Spec, a: Spec) -> Spec:
        dc.expect(*NUMBERS)
        self.placed(a, dc)
        return Spec(a.shape, dc.dtype)

    def cpu(self, dc: Spec, a: Spec) -> Kernel:
        da = self.infer(dc, a)
        pipeline = Pipeline([dc, a], [da])
        spread(pipeline, "sum", False, da, dc.viewed(*self.placed(a, dc)), a)
        return pipeline.kernel()


no_gradient("ArgMax", "ArgMin", "SumElementsInt")
