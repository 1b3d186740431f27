"""Elementwise functions on the dtypes that the math family lacks."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import arrays
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import BOOL, BYTES, FLOAT64, INDICES, REALS, DType
from caffe_lite.ops.schema.reading import dtype_of_code


@register()
class DoubleFunction(Operator):
    """One of C's mathematical functions, on each item of a float64 tensor."""

    in_place = {0: 0}
    function: str = arg(REQUIRED, f"One of {', '.join(arrays.FUNCTIONS)}.")

    def check_arguments(self) -> None:
        require(self.function in arrays.FUNCTIONS, f"there is no function {self.function!r}")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT64)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return arrays.Function(self.function)

    def flops(self, x: Spec) -> int:
        return x.size


class _Pairwise(Operator):
    inputs = "A B"
    outputs = "C"
    in_place = {0: 0}
    dtypes: ClassVar[tuple[DType, ...]] = INDICES

    def infer(self, a: Spec, b: Spec) -> Spec:
        a.expect(*self.dtypes)
        b.expect(*self.dtypes, shape=a.shape)
        return a

    def flops(self, a: Spec, b: Spec) -> int:
        return a.size


@register()
class Remainder(_Pairwise):
    """The exact remainder of A divided by B, for floats of one shape."""

    dtypes = REALS
    sign_follow_divisor: bool = arg(False, "Give the remainder the sign of B, as Python does, and not that of A.")

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        return arrays.Remainder(self.sign_follow_divisor)


@register()
class BitShift(_Pairwise):
    """Shifts the integers A by B bits; both have one shape. A negative or too long shift moves all bits out."""

    left: bool = arg(False, "Whether to shift left. A shift to the right keeps the sign.")

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        return arrays.Shift(self.left)


@register()
class IntegerPow(_Pairwise):
    """A to the power B, for integers of one shape. A fraction is rounded towards zero, and an overflow wraps."""

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        return arrays.IntegerPower()


@register()
class BitCast(Operator):
    """The same bytes as numbers of another dtype of the same width."""

    to: int = arg(REQUIRED, "The TensorProto.DataType code of that dtype.")

    def check_arguments(self) -> None:
        self.dtype = dtype_of_code(self.to)

    def infer(self, x: Spec) -> Spec:
        y = Spec(x.shape, self.dtype)
        is_possible = x.dtype.itemsize == y.dtype.itemsize and x.dtype != BYTES and y.dtype not in (BYTES, BOOL)
        require(is_possible, f"{x} cannot be read as {y}")
        return y

    def cpu(self, x: Spec) -> Kernel:
        return plain_copy(x.size)
