"""Elementwise functions of two tensors, with NumPy's broadcasting or Caffe2's legacy kind.

Both operands have one dtype. The functions, by the dtypes that they take:

    add sub mul div max min    float32, float64, int32, int64
    pow                        float32, float64
    mod floor_mod              int32, int64
    and or xor                 int32, int64, bool
    eq ne lt le gt ge          all five; the output is bool
    the rest of kernels/isa/binary.c    float32
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import numpy as np

from caffe_lite._ext.ops.math import Broadcast
from caffe_lite.ops import Kernel, Operator, OperatorError, Spec, arg, require
from caffe_lite.ops.schema.sizes import broadcast_size, same

Shape = tuple[int, ...]


def padded(shape: Sequence[int], rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> Shape:
    """For shapes that fit each other by NumPy's rule."""
    return cast("Shape", tuple(map(broadcast_size, padded(a, len(b)), padded(b, len(a)))))


def can_broadcast(a: Sequence[int], b: Sequence[int]) -> bool:
    return None not in broadcast_shape(a, b)


def broadcast(function: str, a: Sequence[int], b: Sequence[int]) -> Kernel:
    """The kernel for inputs of these shapes, which fit each other by NumPy's rule. Either may be the output too."""
    return Broadcast(function, padded(a, len(b)), padded(b, len(a)))


def with_constant(function: str, x: Spec, constant: float) -> Kernel:
    """The kernel for function(X, constant), which has the one input."""
    return Broadcast(function, [x.size], [1], np.array(constant, x.dtype))


class LegacyAxis(Operator):
    """The arguments that say where B's dimensions lie among A's."""

    axis: int = arg(-1, "The dimension of A at which B's dimensions start; -1 lines them up at the end.")
    axis_str: str = arg("", "`axis` as one of the letters of `order`.")
    order: str = arg("NCHW", "The names of A's dimensions, for `axis_str`.")

    def check_arguments(self) -> None:
        if self.axis_str:
            require(self.axis == -1, "give axis or axis_str, not both")
            require(self.axis_str in list(self.order), f"axis_str {self.axis_str!r} is no letter of {self.order!r}")

    def _lines_up(self, a: Spec, b: Spec) -> bool:
        """Whether B has a place among A's dimensions, so that its having one item would change nothing."""
        return not self.axis_str and b.rank <= a.rank and -1 <= self.axis <= a.rank - b.rank

    def placed(self, a: Spec, b: Spec) -> Shape:
        """B's shape, padded with ones to A's rank."""
        if not self._lines_up(a, b) and b.size == 1:
            return (1,) * a.rank
        spare = a.rank - b.rank
        require(spare >= 0, f"{b} has more dimensions than {a}")
        axis = self.order.index(self.axis_str) if self.axis_str else spare if self.axis == -1 else self.axis
        require(0 <= axis <= spare, f"axis {axis} leaves no room for {b} in {a}")
        shape = (1,) * axis + b.shape + (1,) * (spare - axis)
        require(
            all(same(n, 1) or n in (m, 1) for m, n in zip(a.shape, shape)), f"{b} does not match {a} from axis {axis}"
        )
        return shape


class Broadcasting(LegacyAxis):
    """The base of operators whose two inputs broadcast."""

    broadcast: bool = arg(False, "Repeat B alone, placed by `axis`, to A's shape; otherwise NumPy's rule applies.")

    def check_arguments(self) -> None:
        if self.broadcast:  # otherwise `axis` and `axis_str` are ignored, as in Caffe2
            super().check_arguments()

    def aligned_shapes(self, a: Spec, b: Spec) -> tuple[Shape, Shape]:
        """Both inputs' shapes, padded with ones to the output's rank."""
        if self.broadcast:
            return a.shape, self.placed(a, b)
        if not can_broadcast(a.shape, b.shape):
            raise OperatorError(f"{a} and {b} cannot be broadcast to one shape")
        return padded(a.shape, b.rank), padded(b.shape, a.rank)
