"""Reductions over a tensor's first or last axes."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops.math import ReducePrefixes
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast
from caffe_lite.ops.engines.reduction import reduce, reduced
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, NUMBERS


class EndReduction(Operator):
    """A subclass names a term of ops/engines/reduction.py, and an end."""

    inputs = "X lengths?"
    term: ClassVar[str] = "sum"
    mean: ClassVar[bool] = False
    front: ClassVar[bool] = False
    num_reduce_dim: int = arg(1, "How many axes to reduce.")

    def axes(self, x: Spec) -> range:
        count = self.num_reduce_dim
        require(0 <= count <= x.rank, f"num_reduce_dim {count} is out of range for {x}")
        return range(count) if self.front else range(x.rank - count, x.rank)

    def infer(self, x: Spec, lengths: Spec | None = None) -> Spec:
        x.expect(*NUMBERS)
        y = reduced(x, self.axes(x), keepdims=False)
        if lengths is not None:
            lengths.expect(*INDICES)
            require(self.num_reduce_dim == 1, "with lengths, num_reduce_dim must be 1")
            require(lengths.size == y.size, f"{lengths} must have {y.size} items, one for each of the output's")
        return y

    def cpu(self, x: Spec, lengths: Spec | None = None) -> Kernel:
        axes = self.axes(x)
        if lengths is None:
            return reduce(self.term if x.size else "sum", x, axes, mean=self.mean)
        outer, count, inner = x.size_to(axes.start), x.shape[axes.start], x.size_from(axes.stop)
        return ReducePrefixes(self.term, outer, count, inner, self.mean) if lengths.size else Kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return x.size


@register()
class ReduceFrontSum(EndReduction):
    """The sum of X over its first `num_reduce_dim` axes, which are dropped.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """

    front = True


@register()
class ReduceFrontMean(EndReduction):
    """The mean of X over its first `num_reduce_dim` axes, which are dropped; zero over no items.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """

    front = True
    mean = True


@register()
class ReduceFrontMax(EndReduction):
    """The largest item of X over its first `num_reduce_dim` axes, which are dropped; zero over no items.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """

    front = True
    term = "max"


@register()
class ReduceBackSum(EndReduction):
    """The sum of X over its last `num_reduce_dim` axes, which are dropped.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """


@register()
class ReduceBackMean(EndReduction):
    """The mean of X over its last `num_reduce_dim` axes, which are dropped; zero over no items.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """

    mean = True


@register()
class ReduceBackMax(EndReduction):
    """The largest item of X over its last `num_reduce_dim` axes, which are dropped; zero over no items.

    `lengths` has an item for each of the output's, which then covers only that many, from the start of the axis.
    """

    term = "max"


@register()
class ReduceFrontWeightedSum(EndReduction):
    """The sum of X over its first `num_reduce_dim` axes, each slice times its item of `weights`."""

    inputs = "X weights"
    front = True

    grad_on_weights: bool = arg(False, "Whether `weights` gets a gradient too.")

    def infer(self, x: Spec, weights: Spec) -> Spec:  # type: ignore[override]
        x.expect(FLOAT32)
        weights.expect(FLOAT32, shape=x.shape[: self.axes(x).stop])
        return super().infer(x)

    def cpu(self, x: Spec, weights: Spec) -> Kernel:  # type: ignore[override]
        products, y = Spec(x.shape), self.infer(x, weights)
        pipeline = Pipeline([x, weights], [y])
        pipeline.add(broadcast("mul", (weights.size, y.size), (weights.size, 1)), [x, weights], [products])
        pipeline.add(super().cpu(products), [products], [y])
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return 2 * x.size
