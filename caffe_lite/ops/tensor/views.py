"""Operators whose output has the bytes of their input: copies and changes of shape."""

from __future__ import annotations

import math

from caffe_lite._ext.ops.engines import Sizes
from caffe_lite.ops import REQUIRED, Action, Kernel, Operator, OperatorError, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.ops.schema.reading import integers_of
from caffe_lite.ops.schema.sizes import same


class View(Operator):
    """A subclass gives the output's shape in `infer`. In place, nothing is copied."""

    in_place = {0: 0}

    def cpu(self, x: Spec, *others: Spec) -> Kernel | Action:
        return plain_copy(x.size)

    @property
    def is_view(self) -> bool:
        return True


class Identity(View):
    def infer(self, x: Spec, *others: Spec) -> Spec:
        return x


@register()
class Copy(Identity):
    """Copies a tensor."""


@register()
class StopGradient(Identity):
    """Copies a tensor. No gradient flows back through it."""


@register()
class NegateGradient(Identity):
    """Copies a tensor. The gradient that flows back through it changes its sign."""


@register()
class EnsureDense(Identity):
    """Copies a tensor. A sparse gradient that flows back through it becomes dense."""


@register()
class Flatten(View):
    """Makes a matrix: the dimensions before `axis` become its rows, and the others its columns."""

    axis: int = arg(1, "The first dimension that goes to the columns; it may equal the rank.")

    def infer(self, x: Spec) -> Spec:
        axis = x.axis(self.axis, past_end=True)
        return Spec([x.size_to(axis), x.size_from(axis)], x.dtype)


@register()
class FlattenToVec(View):
    """Makes a vector of all the items."""

    def infer(self, x: Spec) -> Spec:
        return Spec([x.size], x.dtype)


@register()
class MergeDim(View):
    """Merges the first two dimensions: [a, b, ...] becomes [a * b, ...]."""

    def infer(self, x: Spec) -> Spec:
        x.expect(min_rank=2)
        return Spec([x.size_to(2), *x.shape[2:]], x.dtype)


@register()
class PrependDim(View):
    """Splits the first dimension: [n, ...] becomes [dim_size, n / dim_size, ...]."""

    dim_size: int = arg(REQUIRED, "The new first dimension, which must divide the old one.")

    def check_arguments(self) -> None:
        require(self.dim_size > 0, f"dim_size must be positive, not {self.dim_size}")

    def infer(self, x: Spec) -> Spec:
        x.expect(min_rank=1)
        require(x.shape[0] % self.dim_size == 0, f"dim_size {self.dim_size} does not divide the rows of {x}")
        return Spec([self.dim_size, x.shape[0] // self.dim_size, *x.shape[1:]], x.dtype)


class _UnitDimensions(View):
    dims: tuple[int, ...] = arg(REQUIRED, "The positions of the dimensions of size 1, from 0 up; repeats count once.")

    def check_arguments(self) -> None:
        require(self.dims and min(self.dims) >= 0, f"dims must be one or more axes from 0 up, not {list(self.dims)}")


@register()
class ExpandDims(_UnitDimensions):
    """Inserts dimensions of size 1, so that they stand at `dims` in the output."""

    def infer(self, x: Spec) -> Spec:
        shape = list(x.shape)
        for axis in sorted(set(self.dims)):
            require(axis <= len(shape), f"dims {list(self.dims)} reach past the output's dimensions for {x}")
            shape.insert(axis, 1)
        return Spec(shape, x.dtype)


@register()
class Squeeze(_UnitDimensions):
    """Removes the dimensions at `dims`, which must have size 1."""

    def infer(self, x: Spec) -> Spec:
        for axis in self.dims:
            require(x.shape[x.axis(axis)] == 1, f"dimension {axis} of {x} does not have size 1")
        return Spec([size for axis, size in enumerate(x.shape) if axis not in self.dims], x.dtype)


@register()
class ResizeLike(View):
    """Gives `X` the shape of `like`, which has as many items."""

    inputs = "X like"

    def infer(self, x: Spec, like: Spec) -> Spec:
        require(x.size == like.size, f"{x} and {like} must have as many items as each other")
        return Spec(like.shape, x.dtype)


@register()
class Reshape(View):
    """Gives a tensor the shape in the argument `shape` or in the vector `new_shape`.

    One size may be -1, for whatever makes the count of items right, and a 0 keeps the input's size in that place.
    For an empty input, both mean 0. `old_shape` has the dtype of `new_shape`, or else int64.
    """

    inputs = "data new_shape?"
    outputs = "reshaped old_shape?"
    shape: tuple[int, ...] | None = arg(None, "The new shape, unless an input gives it.")
    zeros: str = arg("", "`keep` or `zero`: what a 0 means whether or not the input is empty, as in ONNX.")

    def check_arguments(self) -> None:
        require(self.zeros in ("", "keep", "zero"), f"zeros must be keep or zero, not {self.zeros!r}")
        require(
            (self.shape is None) == (self.input_count == 2), "it needs either the argument `shape` or a second input"
        )

    def infer(self, x: Spec, new_shape: Spec | None = None) -> tuple[Spec, Spec]:
        if new_shape is None:
            return _reshaped(x, list(self.shape or ()), self.zeros), Spec([x.rank], INT64)
        return _reshaped(x, integers_of(new_shape), self.zeros), Spec([x.rank], new_shape.dtype)

    def cpu(self, x: Spec, *new_shape: Spec) -> Kernel:
        if self.output_count == 1:
            return plain_copy(x.size)
        y, old_shape = self.infer(x, *new_shape)
        pipeline = Pipeline([x, *new_shape], [y, old_shape])
        pipeline.add(plain_copy(x.size), [x], [y])
        pipeline.add(Sizes(x.shape), [], [old_shape])
        return pipeline.kernel()


def _reshaped(x: Spec, wanted: list[int], zeros: str) -> Spec:
    if wanted.count(-1) > 1 or any(size < -1 for size in wanted):
        raise OperatorError(f"the shape {wanted} may have one -1, and no other negative size")
    shape = list(wanted)
    for axis, (size, own) in enumerate(zip(wanted, () if zeros == "zero" else x.shape)):
        if not same(size, own) and size == 0 and (zeros == "keep" or x.size):
            shape[axis] = own
    if -1 in shape:
        others = -math.prod(shape)
        shape[shape.index(-1)] = x.size // others if others else x.size
    require(math.prod(shape) == x.size, f"{x} cannot take the shape {wanted}")
    return Spec(shape, x.dtype)
