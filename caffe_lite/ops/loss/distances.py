"""Distances and similarities between the rows of two tensors."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops.loss import Cosine, PaddedDot
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.schema.dtypes import FLOAT32

LEAST_NORM = 1e-6


class RowPairs(Operator):
    """A subclass names a term of ops/engines/reduction.py. A scalar counts as one row."""

    inputs = "X Y"
    outputs = "Z"
    term: ClassVar[str] = "product"
    scale: ClassVar[float] = 1
    flops_per_item: ClassVar[int] = 2

    def infer(self, x: Spec, y: Spec) -> Spec:
        x.expect(FLOAT32)
        y.expect(FLOAT32, shape=x.shape)
        return Spec([x.size_to(1)])

    def cpu(self, x: Spec, y: Spec) -> Kernel:
        return reduce(self.term, x, range(1, x.rank), scale=self.scale)

    def flops(self, x: Spec, y: Spec) -> int:
        return self.flops_per_item * max(x.size, y.size)


@register()
class DotProduct(RowPairs):
    """X [N, ...], Y [N, ...] -> [N]: the sum of X * Y over each row."""


@register()
class L1Distance(RowPairs):
    """X [N, ...], Y [N, ...] -> [N]: the sum of |X - Y| over each row."""

    term = "distance"
    flops_per_item = 3


@register()
class SquaredL2Distance(RowPairs):
    """X [N, ...], Y [N, ...] -> [N]: half the sum of (X - Y)^2 over each row."""

    term = "squared_distance"
    scale = 0.5
    flops_per_item = 3


@register()
class CosineSimilarity(RowPairs):
    """X [N, ...], Y [N, ...] -> [N]: the rows' dot product over their L2 norms, each of which is at least 1e-6."""

    flops_per_item = 6

    def cpu(self, x: Spec, y: Spec) -> Kernel:
        return Cosine(LEAST_NORM)


class RowPadding(Operator):
    """The arguments that bring shorter rows to the length of others."""

    pad_value: float = arg(0.0, "What the shorter rows are padded with.")
    replicate: bool = arg(False, "Repeat the shorter rows instead, as many whole times as fit; the rest counts as 0.")

    def common_rows(self, x: Spec, y: Spec) -> int:
        x.expect(FLOAT32)
        y.expect(FLOAT32, rank=x.rank)
        require(x.shape[:1] == y.shape[:1], f"{x} and {y} must have the same number of rows")
        return x.size_to(1)


@register()
class DotProductWithPadding(RowPadding, RowPairs):
    """X [N, ...], Y [N, ...] -> [N]: the dot products of rows, with the shorter ones brought to the others' length."""

    def infer(self, x: Spec, y: Spec) -> Spec:
        return Spec([self.common_rows(x, y)])

    def cpu(self, x: Spec, y: Spec) -> Kernel:
        return PaddedDot(self.pad_value, self.replicate)
