"""Reductions over chosen axes, or over a whole tensor."""

from __future__ import annotations

from collections.abc import Collection
from typing import ClassVar

from caffe_lite._ext.ops.math import Locate
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import LegacyAxis
from caffe_lite.ops.engines.reduction import reduce, reduced
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT64, NUMBERS, REALS, DType


class Reduction(Operator):
    """A subclass names a term of ops/engines/reduction.py, and says which axes go."""

    term: ClassVar[str] = "sum"
    dtypes: ClassVar[tuple[DType, ...]] = NUMBERS
    keepdims = False
    average = False

    def reduced_axes(self, x: Spec) -> Collection[int]:
        return range(x.rank)

    def infer(self, x: Spec) -> Spec:
        x.expect(*self.dtypes)
        return reduced(x, self.reduced_axes(x), keepdims=self.keepdims)

    def cpu(self, x: Spec) -> Kernel:
        return reduce(self.term, x, self.reduced_axes(x), mean=self.average)

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size


class OverAxes(Reduction):
    axes: tuple[int, ...] = arg((), "The axes to reduce; by default all.")
    keepdims: bool = arg(True, "Keep the reduced axes, with size 1.")

    def reduced_axes(self, x: Spec) -> Collection[int]:
        return {x.axis(axis) for axis in self.axes} or range(x.rank)


@register()
class ReduceSum(OverAxes):
    """The sum of X over `axes`."""


@register()
class ReduceMean(OverAxes):
    """The mean of X over `axes`; zero over no items."""

    dtypes = REALS
    average = True


@register()
class ReduceMax(OverAxes):
    """The largest item of X over `axes`: NaN if any is NaN, and the dtype's lowest value over no items."""

    term = "max"


@register()
class ReduceMin(OverAxes):
    """The least item of X over `axes`: NaN if any is NaN, and the dtype's highest value over no items."""

    term = "min"


@register()
class ReduceL1(OverAxes):
    """The sum of |X| over `axes`."""

    term = "abs"
    dtypes = (FLOAT32,)


@register()
class ReduceL2(OverAxes):
    """The square root of the sum of X * X over `axes`. It holds even where the squares are outside float32's range."""

    term = "norm"
    dtypes = (FLOAT32,)


@register()
class Moments(OverAxes):
    """The mean of X over `axes`, and the mean of the squared differences from it. Both are zero over no items."""

    outputs = "mean variance"
    dtypes = (FLOAT32,)

    def infer(self, x: Spec) -> tuple[Spec, Spec]:  # type: ignore[override]
        return super().infer(x), super().infer(x)

    def cpu(self, x: Spec) -> Kernel:
        mean, variance = self.infer(x)
        pipeline = Pipeline([x], [mean, variance])
        pipeline.add(reduce("sum", x, self.reduced_axes(x), mean=True), [x], [mean])
        pipeline.add(reduce("deviation", x, self.reduced_axes(x), mean=True), [x, mean], [variance])
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return 4 * x.size


@register()
class SumElements(Reduction):
    """The sum of all of X, as a scalar."""

    dtypes = REALS
    average: bool = arg(False, "Give the mean instead.")


@register()
class SumSqrElements(SumElements):
    """The sum of X * X over all of X, as a scalar."""

    term = "square"


@register()
class SumElementsInt(Reduction):
    """The sum of all of an integer X, as a scalar."""

    dtypes = INDICES


@register()
class ReduceTailSum(Reduction):
    """X [N, ...] -> [N]: the sum of each row."""

    def reduced_axes(self, x: Spec) -> Collection[int]:
        x.expect(min_rank=1)
        return range(1, x.rank)


@register()
class RowwiseMax(Reduction):
    """X [B, M, N] -> [B, M]: the largest item of each row of each matrix."""

    term = "max"

    def reduced_axes(self, x: Spec) -> Collection[int]:
        x.expect(rank=3)
        return [2]


@register()
class ColwiseMax(Reduction):
    """X [B, M, N] -> [B, N]: the largest item of each column of each matrix."""

    term = "max"

    def reduced_axes(self, x: Spec) -> Collection[int]:
        x.expect(rank=3)
        return [1]


@register()
class ArgMax(Reduction):
    """The int64 position of the largest item along `axis`: the first of equals, or the first NaN."""

    outputs = "indices"
    term = "max"
    axis: int = arg(-1, "The axis to search along.")
    keepdims: bool = arg(True, "Keep that axis, with size 1.")

    def reduced_axes(self, x: Spec) -> Collection[int]:
        return [x.axis(self.axis)]

    def infer(self, x: Spec) -> Spec:
        y = super().infer(x)
        require(x.size or not y.size, f"{x} has no items along axis {self.axis}")
        return Spec(y.shape, INT64)

    def cpu(self, x: Spec) -> Kernel:
        axis, y = x.axis(self.axis), self.infer(x)
        extremes = Spec(y.shape, x.dtype)
        pipeline = Pipeline([x], [y])
        pipeline.add(super().cpu(x), [x], [extremes])
        pipeline.add(Locate(x.shape[axis], x.size_from(axis + 1)), [x, extremes], [y])
        return pipeline.kernel()


@register()
class ArgMin(ArgMax):
    """The int64 position of the least item along `axis`: the first of equals, or the first NaN."""

    term = "min"


@register()
class SumReduceLike(LegacyAxis):
    """Sums A down to B's shape, over the axes along which legacy broadcasting would repeat B. B's values are unused."""

    inputs = "A B"
    outputs = "C"

    def infer(self, a: Spec, b: Spec) -> Spec:
        a.expect(*NUMBERS)
        self.placed(a, b)
        return Spec(b.shape, a.dtype)

    def summed_axes(self, a: Spec, b: Spec) -> list[int]:
        return [axis for axis, size in enumerate(self.placed(a, b)) if size == 1]

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        c = self.infer(a, b)
        pipeline = Pipeline([a, b], [c])
        pipeline.add(reduce("sum", a, self.summed_axes(a, b)), [a], [c])
        return pipeline.kernel()

    def flops(self, a: Spec, b: Spec) -> int:
        return a.size
