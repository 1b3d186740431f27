"""Elementwise functions of any number of tensors of one shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from caffe_lite._ext.ops import math as loops
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, register, require
from caffe_lite.ops.engines.broadcast import broadcast, with_constant
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS, REALS, DType


class Fold(Operator):
    """A subclass names a function of ops/engines/broadcast.py."""

    inputs = "X+"
    in_place = {0: 0}
    function: ClassVar[str]
    dtypes: ClassVar[tuple[DType, ...]] = NUMBERS

    def infer(self, first: Spec, *others: Spec) -> Spec:
        if others:  # one input is only copied, so it may have any dtype
            first.expect(*self.dtypes)
        for x in others:
            x.expect(first.dtype, shape=first.shape)
        return first

    def cpu(self, first: Spec, *others: Spec) -> Kernel:
        return loops.Fold(self.function) if others else plain_copy(first.size)

    def flops(self, first: Spec, *others: Spec) -> int:
        return first.size * len(others)

    @property
    def is_elementwise(self) -> bool:
        return True


@register("Sum", "SumInt")
class Sum(Fold):
    """The elementwise sum of tensors of one shape and dtype."""

    function = "add"


@register()
class Max(Fold):
    """The elementwise maximum of tensors of one shape and dtype; NaN where any is NaN."""

    function = "max"


@register()
class Min(Fold):
    """The elementwise minimum of tensors of one shape and dtype; NaN where any is NaN."""

    function = "min"


@register()
class Mean(Fold):
    """The elementwise mean of tensors of one shape and dtype."""

    function = "add"
    dtypes = REALS

    def cpu(self, first: Spec, *others: Spec) -> Kernel:
        if not others:
            return super().cpu(first)
        y = Spec(first.shape, first.dtype)
        pipeline = Pipeline([first, *others], [y])
        pipeline.add(super().cpu(first, *others), [first, *others], [y])
        pipeline.add(with_constant("div", y, 1 + len(others)), [y], [y])
        return pipeline.kernel()

    def flops(self, first: Spec, *others: Spec) -> int:
        return first.size * (1 + len(others))


def check_weighted(like: Spec, pairs: Sequence[Spec]) -> None:
    """For tensors and their weights, in turn."""
    for x, weight in zip(pairs[::2], pairs[1::2]):
        x.expect(FLOAT32)
        weight.expect(FLOAT32)
        require(x.size == like.size, f"{x} must have as many items as {like}")
        require(weight.size == 1, f"the weight {weight} must have one item")


@register()
class WeightedSum(Operator):
    """X0 * w0 + X1 * w1 + ..., from the inputs X0, w0, X1, w1, ..., in the shape of X0.

    The X have as many items as each other, and each w has one.
    """

    inputs = "X0 w0 more*"
    in_place = {0: 0}

    def check_arguments(self) -> None:
        require(self.input_count % 2 == 0, f"it takes pairs of a tensor and a weight, not {self.input_count} inputs")

    def infer(self, *inputs: Spec) -> Spec:
        check_weighted(inputs[0], inputs)
        return inputs[0]

    def cpu(self, *inputs: Spec) -> Kernel:
        return loops.WeightedSum() if len(inputs) > 2 else broadcast("mul", inputs[0].shape, ())

    def flops(self, *inputs: Spec) -> int:
        return inputs[0].size * (len(inputs) - 1)
