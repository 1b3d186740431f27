"""Operators that tell of their inputs' shapes, and never read their data."""

from __future__ import annotations

from caffe_lite.ops import Spec, arg, register
from caffe_lite.ops.engines.shape_query import ShapeQuery
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.sizes import is_positive


@register()
class Shape(ShapeQuery):
    """A tensor's sizes, as an int64 vector."""

    axes: tuple[int, ...] = arg((), "The axes whose sizes are wanted; all by default.")

    def answer(self, x: Spec, *others: Spec) -> list[int]:
        return [x.shape[x.axis(axis)] for axis in self.axes] or list(x.shape)

    def infer(self, *inputs: Spec) -> Spec:
        return Spec([len(self.answer(*inputs))], INT64)


@register()
class Size(ShapeQuery):
    """A tensor's number of items, as an int64 scalar."""

    def answer(self, x: Spec, *others: Spec) -> list[int]:
        return [x.size]

    def infer(self, *inputs: Spec) -> Spec:
        return Spec([], INT64)


@register()
class IsEmpty(ShapeQuery):
    """Whether a tensor has no items, as a bool scalar."""

    def answer(self, x: Spec, *others: Spec) -> list[int]:
        return [1 - is_positive(x.size)]


@register()
class HasElements(ShapeQuery):
    """Whether any of the tensors has an item, as a bool scalar."""

    inputs = "X+"

    def answer(self, x: Spec, *others: Spec) -> list[int]:
        return [is_positive(sum(spec.size for spec in (x, *others)))]
