"""Arithmetic, comparisons and logic on two tensors that broadcast."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite.ops import Kernel, Spec, register
from caffe_lite.ops.engines.broadcast import Broadcasting, broadcast, broadcast_shape
from caffe_lite.ops.execution.binding import ANY_INPUT
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, NUMBERS, DType


class Binary(Broadcasting):
    """A subclass names a function of ops/engines/broadcast.py."""

    inputs = "A B"
    outputs = "C"
    in_place = {0: ANY_INPUT}
    function: ClassVar[str]
    dtypes: ClassVar[tuple[DType, ...]] = NUMBERS

    def infer(self, a: Spec, b: Spec) -> Spec:
        a.expect(*self.dtypes)
        b.expect(a.dtype)
        return Spec(broadcast_shape(*self.aligned_shapes(a, b)), a.dtype)

    def cpu(self, a: Spec, b: Spec) -> Kernel:
        return broadcast(self.function, *self.aligned_shapes(a, b))

    def flops(self, a: Spec, b: Spec) -> int:
        return self.infer(a, b).size

    @property
    def is_elementwise(self) -> bool:
        return True


class Comparison(Binary):
    dtypes = (*NUMBERS, BOOL)

    def infer(self, a: Spec, b: Spec) -> Spec:
        return Spec(super().infer(a, b).shape, BOOL)


@register()
class Add(Binary):
    """A + B, with broadcasting."""

    function = "add"


@register()
class Sub(Binary):
    """A - B, with broadcasting."""

    function = "sub"


@register()
class Mul(Binary):
    """A * B, with broadcasting."""

    function = "mul"


@register()
class Div(Binary):
    """A / B, with broadcasting. Integer division rounds towards zero, and refuses a zero in B."""

    function = "div"


@register()
class EQ(Comparison):
    """A == B as bools, with broadcasting."""

    function = "eq"


@register()
class NE(Comparison):
    """A != B as bools, with broadcasting."""

    function = "ne"


@register()
class LT(Comparison):
    """A < B as bools, with broadcasting."""

    function = "lt"


@register()
class LE(Comparison):
    """A <= B as bools, with broadcasting."""

    function = "le"


@register()
class GT(Comparison):
    """A > B as bools, with broadcasting."""

    function = "gt"


@register()
class GE(Comparison):
    """A >= B as bools, with broadcasting."""

    function = "ge"


@register()
class And(Binary):
    """Whether both A and B are true, with broadcasting."""

    function = "and"
    dtypes = (BOOL,)


@register()
class Or(Binary):
    """Whether A or B is true, with broadcasting."""

    function = "or"
    dtypes = (BOOL,)


@register()
class Xor(Binary):
    """Whether exactly one of A and B is true, with broadcasting."""

    function = "xor"
    dtypes = (BOOL,)


@register()
class BitwiseAnd(Binary):
    """The bits that are set in both A and B, with broadcasting."""

    function = "and"
    dtypes = (*INDICES, BOOL)


@register()
class BitwiseOr(Binary):
    """The bits that are set in A or B, with broadcasting."""

    function = "or"
    dtypes = (*INDICES, BOOL)


@register()
class BitwiseXor(Binary):
    """The bits that are set in exactly one of A and B, with broadcasting."""

    function = "xor"
    dtypes = (*INDICES, BOOL)
