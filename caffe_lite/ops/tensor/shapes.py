"""Operators that tell of their inputs' shapes, and never read their data."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops.engines import Constant
from caffe_lite.ops import Kernel, Operator, Spec, arg, register
from caffe_lite.ops.dtypes import INT64, Array


class ShapeQuery(Operator):
    def answer(self, x: Spec, *others: Spec) -> Array:
        """The output, from the shapes alone."""
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> Spec:
        answer = self.answer(*inputs)
        return Spec(answer.shape, answer.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return Constant(self.answer(*inputs))


@register()
class Shape(ShapeQuery):
    """A tensor's sizes, as an int64 vector."""

    axes: tuple[int, ...] = arg((), "The axes whose sizes are wanted; all by default.")

    def answer(self, x: Spec, *others: Spec) -> Array:
        return np.array([x.shape[x.axis(axis)] for axis in self.axes] or x.shape, INT64)


@register()
class Size(ShapeQuery):
    """A tensor's number of items, as an int64 scalar."""

    def answer(self, x: Spec, *others: Spec) -> Array:
        return np.array(x.size, INT64)


@register()
class IsEmpty(ShapeQuery):
    """Whether a tensor has no items, as a bool scalar."""

    def answer(self, x: Spec, *others: Spec) -> Array:
        return np.array(x.size == 0)


@register()
class HasElements(ShapeQuery):
    """Whether any of the tensors has an item, as a bool scalar."""

    inputs = "X+"

    def answer(self, x: Spec, *others: Spec) -> Array:
        return np.array(any(spec.size for spec in (x, *others)))
