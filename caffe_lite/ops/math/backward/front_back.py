"""Gradients of the reductions over a tensor's first or last axes."""

from __future__ import annotations

from caffe_lite._ext.ops.math import SpreadPrefixes
from caffe_lite.ops import Kernel, Pipeline, Spec, register, require
from caffe_lite.ops.engines.reduction import reduced
from caffe_lite.ops.math import front_back
from caffe_lite.ops.math.backward.reductions import expect_reduced, spread
from caffe_lite.ops.math.backward.terms import apply, where_equal
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.schema.reading import integers_of


def _of_shape(sizes: Spec, like: Spec) -> Spec:
    shape = integers_of(sizes)
    require(min(shape, default=0) >= 0, f"the shape {shape} has a negative size")
    return Spec(shape, like.dtype)


class EndGradient(front_back.EndReduction):
    inputs = "dY X lengths?"
    outputs = "dX"

    def _operands(self, dy: Spec, x: Spec, *others: Spec) -> tuple[Spec, tuple[Spec, ...], tuple[Spec, ...]]:
        """X, Y if it is an input, and the lengths if they are."""
        if self.term == "max":
            return x, others[:1], others[1:]
        holds_shape = x.dtype == INT64 and x.rank == 1 and dy.dtype != INT64
        return _of_shape(x, dy) if holds_shape else x, (), others

    def infer(self, dy: Spec, *others: Spec) -> Spec:  # type: ignore[override]
        x, y, lengths = self._operands(dy, *others)
        super().infer(x, *lengths)
        for total in (dy, *y):
            expect_reduced(total, x, self.axes(x))
        return Spec(x.shape, x.dtype)

    def cpu(self, dy: Spec, *others: Spec) -> Kernel:  # type: ignore[override]
        x, y, lengths = self._operands(dy, *others)
        dx, axes = self.infer(dy, *others), self.axes(x)
        pipeline = Pipeline([dy, *others], [dx])
        dy, *totals = (total.viewed(*reduced(x, axes).shape) for total in (dy, *y))
        if not lengths:
            spread(pipeline, self.term, self.mean, dx, dy, x, *totals)
            return pipeline.kernel()
        shares = Spec(dx.shape, dx.dtype) if totals else dx
        pipeline.add(SpreadPrefixes(x.shape[axes.start], x.size_from(axes.stop), self.mean), [dy, *lengths], [shares])
        for extreme in totals:
            where_equal(pipeline, x, extreme, shares, dx)
        return pipeline.kernel()

    def flops(self, dy: Spec, *others: Spec) -> int:
        return self._operands(dy, *others)[0].size


@gradient_of("ReduceFrontSum")
class ReduceFrontSumGradient(EndGradient, front_back.ReduceFrontSum):
    """The gradient of ReduceFrontSum. In place of X it also takes its shape, as an int64 vector."""


@gradient_of("ReduceFrontMean")
class ReduceFrontMeanGradient(EndGradient, front_back.ReduceFrontMean):
    """The gradient of ReduceFrontMean. In place of X it also takes its shape, as an int64 vector."""


@gradient_of("ReduceFrontMax")
class ReduceFrontMaxGradient(EndGradient, front_back.ReduceFrontMax):
    """The gradient of ReduceFrontMax. Every item that equals the largest gets dY."""

    inputs = "dY X Y lengths?"


@gradient_of("ReduceBackSum")
class ReduceBackSumGradient(EndGradient, front_back.ReduceBackSum):
    """The gradient of ReduceBackSum. In place of X it also takes its shape, as an int64 vector."""


@gradient_of("ReduceBackMean")
class ReduceBackMeanGradient(EndGradient, front_back.ReduceBackMean):
    """The gradient of ReduceBackMean. In place of X it also takes its shape, as an int64 vector."""


@gradient_of("ReduceBackMax")
class ReduceBackMaxGradient(EndGradient, front_back.ReduceBackMax):
    """The gradient of ReduceBackMax. Every item that equals the largest gets dY."""

    inputs = "dY X Y lengths?"


@register()
class ReduceFrontWeightedSumGradient(front_back.ReduceFrontWeightedSum):
    """The gradient of ReduceFrontWeightedSum's X, whose shape is the last input."""

    inputs = "weights dY shape"
    outputs = "dX"

    def infer(self, weights: Spec, dy: Spec, shape: Spec) -> Spec:  # type: ignore[override]
        x = _of_shape(shape, dy)
        super().infer(x, weights)
        expect_reduced(dy, x, self.axes(x))
        return x

    def cpu(self, weights: Spec, dy: Spec, shape: Spec) -> Kernel:  # type: ignore[override]
        dx = self.infer(weights, dy, shape)
        pipeline = Pipeline([weights, dy, shape], [dx])
        apply(pipeline, "mul", weights.viewed(weights.size, 1), dy.viewed(dy.size), dx)
        return pipeline.kernel()

    def flops(self, weights: Spec, *others: Spec) -> int:
        return weights.size * others[0].size


@gradient_rule("ReduceFrontWeightedSum")
def _weighted_sum(g: Backward) -> None:
    shape = f"_{g.y[0]}_dims"
    g.add("Shape", [g.x[0]], [shape])
    g.add("ReduceFrontWeightedSumGradient", [g.x[1], g.dy(), shape], [g.dx()], inherit=True)
    if g.forward.grad_on_weights:
        products = f"{g.y[0]}_grad_products"
        g.add("Mul", [g.x[0], g.dy()], [products])
        g.add("SumReduceLike", [products, g.x[1]], [g.dx(1)], axis=0)
