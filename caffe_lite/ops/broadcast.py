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

import numpy as np

from caffe_lite._ext.ops.math import Broadcast
from caffe_lite.ops import Kernel, Operator, Spec, arg, require

Shape = tuple[int, ...]


def padded(shape: Sequence[int], rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


def broadcast_shape(a: Sequence[int], b: Sequence[int]) -> Shape:
    """For shapes that fit each other by NumPy's rule."""
    rank = max(len(a), len(b))
    return tuple(n if m == 1 else m for m, n in zip(padded(a, rank), padded(b, rank)))


def broadcast(function: str, a: Sequence[int], b: Sequence[int]) -> Kernel:
    """The kernel for inputs of these shapes, which fit each other by NumPy's rule. Either may be the output too."""
    shape = broadcast_shape(a, b)
    loops: list[list[int]] = []
    a_size = b_size = 1
    for size, m, n in reversed(list(zip(shape, padded(a, len(shape)), padded(b, len(shape))))):
        if size == 1:
            continue
        strides = [a_size * (m != 1), b_size * (n != 1)]
        if loops and strides == [loops[-1][0] * stride for stride in loops[-1][1:]]:
            loops[-1][0] *= size
        else:
            loops.append([size, *strides])
        a_size, b_size = a_size * m, b_size * n
    return Broadcast(function, loops + [[1, 1, 1]] * (2 - len(loops))) if all(shape) else Kernel()


def with_constant(function: str, x: Spec, constant: float) -> Kernel:
    """The kernel for function(X, constant), which has the one input."""
    return Broadcast(function, [[x.size, 1, 0], [1, 0, 0]], np.array(constant, x.dtype))


class LegacyAxis(Operator):
    """The arguments that say where B's dimensions lie among A's."""

    axis: int = arg(-1, "The dimension of A at which B's dimensions start; -1 lines them up at the end.")
    axis_str: str = arg("", "`axis` as one of the letters of `order`.")
    order: str = arg("NCHW", "The names of A's dimensions, for `axis_str`.")

    def check_arguments(self) -> None:
        if self.axis_str:
            require(self.axis == -1, "give axis or axis_str, not both")
            require(self.axis_str in list(self.order), f"axis_str {self.axis_str!r} is no letter of {self.order!r}")

    def placed(self, a: Spec, b: Spec) -> Shape:
        """B's shape, padded with ones to A's rank."""
        if b.size == 1:
            return (1,) * a.rank
        spare = a.rank - b.rank
        require(spare >= 0, f"{b} has more dimensions than {a}")
        axis = self.order.index(self.axis_str) if self.axis_str else spare if self.axis == -1 else self.axis
        require(0 <= axis <= spare, f"axis {axis} leaves no room for {b} in {a}")
        shape = (1,) * axis + b.shape + (1,) * (spare - axis)
        require(all(n in (1, m) for m, n in zip(a.shape, shape)), f"{b} does not match {a} from axis {axis}")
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
        first, second = padded(a.shape, b.rank), padded(b.shape, a.rank)
        fits = all(m == n or 1 in (m, n) for m, n in zip(first, second))
        require(fits, f"{a} and {b} cannot be broadcast to one shape")
        return first, second
