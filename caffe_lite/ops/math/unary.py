"""Functions of each item of one tensor."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops.engines import Map
from caffe_lite._ext.ops.math import WideMap
from caffe_lite.ops import REQUIRED, Kernel, Pipeline, Spec, arg, register, require
from caffe_lite.ops.engines.broadcast import broadcast, with_constant
from caffe_lite.ops.engines.elementwise import FloatMap
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, INDICES, NUMBERS, REALS, UINT8, DType

LARGEST_FLOAT = float(np.finfo(np.float32).max)


class Unary(FloatMap):
    """A FloatMap that takes other dtypes too, through WideMap or a subclass's own kernel."""

    dtypes: ClassVar[tuple[DType, ...]] = NUMBERS

    def infer(self, x: Spec) -> Spec:
        x.expect(*self.dtypes)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return (Map if x.dtype == FLOAT32 else WideMap)(self.function, *self.coefficients())


@register()
class Abs(FloatMap):
    """|X|."""

    function = "abs"


@register()
class Sqr(FloatMap):
    """X * X."""

    function = "square"


@register()
class Rsqrt(FloatMap):
    """1 / sqrt(X)."""

    function = "rsqrt"


@register()
class Cbrt(FloatMap):
    """The real cube root of X."""

    function = "cbrt"


@register()
class Reciprocal(FloatMap):
    """1 / X."""

    function = "reciprocal"


@register()
class Floor(FloatMap):
    """The largest whole number that is not above X."""

    function = "floor"


@register()
class Ceil(FloatMap):
    """The least whole number that is not below X."""

    function = "ceil"


@register()
class RoundToEven(FloatMap):
    """The whole number that is nearest to X; of two, the even one."""

    function = "nearest"


@register()
class Exp(FloatMap):
    """e to the power X."""

    function = "exp"


@register()
class Log(FloatMap):
    """The natural logarithm of X."""

    function = "log"


@register()
class Log1p(FloatMap):
    """ln(1 + X), accurate near zero."""

    function = "log1p"


@register()
class Erf(FloatMap):
    """The error function of X."""

    function = "erf"


@register()
class Sin(FloatMap):
    """The sine of X, which is in radians."""

    function = "sin"


@register()
class Cos(FloatMap):
    """The cosine of X, which is in radians."""

    function = "cos"


@register()
class Tan(FloatMap):
    """The tangent of X, which is in radians."""

    function = "tan"


@register()
class Asin(FloatMap):
    """The angle in [-pi/2, pi/2] whose sine is X."""

    function = "asin"


@register()
class Acos(FloatMap):
    """The angle in [0, pi] whose cosine is X."""

    function = "acos"


@register()
class Atan(FloatMap):
    """The angle in [-pi/2, pi/2] whose tangent is X."""

    function = "atan"


@register()
class Sinh(FloatMap):
    """The hyperbolic sine of X."""

    function = "sinh"


@register()
class Cosh(FloatMap):
    """The hyperbolic cosine of X."""

    function = "cosh"


@register()
class Sqrt(Unary):
    """The square root of X."""

    function = "sqrt"
    dtypes = REALS


@register()
class Cube(Unary):
    """X * X * X."""

    function = "cube"


@register()
class Sign(Unary):
    """1 where X is positive, -1 where it is negative, and 0 elsewhere, even for NaN."""

    function = "sign"


@register()
class Negative(Unary):
    """-X."""

    function = "scale"

    def coefficients(self) -> tuple[float, ...]:
        return (-1,)


@register()
class Scale(Unary):
    """X times `scale`."""

    function = "scale"
    dtypes = REALS
    scale: float = arg(1.0, "The factor.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.scale,)


@register()
class ReplaceNaN(Unary):
    """X, with `value` in place of each NaN."""

    function = "replace_nan"
    dtypes = REALS
    value: float = arg(0.0, "What replaces NaN.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.value,)


@register()
class Clip(FloatMap):
    """X, raised to `min` and then lowered to `max`. NaN stays NaN."""

    function = "clip"
    min: float = arg(-LARGEST_FLOAT, "The lowest result.")
    max: float = arg(LARGEST_FLOAT, "The highest result.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.min, self.max)


@register()
class Logit(FloatMap):
    """ln(p / (1 - p)), where p is X clipped to [eps, 1 - eps]."""

    function = "logit"
    eps: float = arg(1e-6, "How far p stays from 0 and 1; above 0 and below 0.5.")

    def check_arguments(self) -> None:
        require(0 < self.eps < 0.5, f"eps must be above 0 and below 0.5, not {self.eps:g}")

    def coefficients(self) -> tuple[float, ...]:
        return (self.eps, 1 - self.eps)


@register()
class Not(Unary):
    """Whether X, a bool tensor, is false."""

    dtypes = (BOOL,)

    def cpu(self, x: Spec) -> Kernel:
        return with_constant("eq", x, False)


@register()
class Mod(Unary):
    """The remainder of an integer X divided by `divisor`."""

    dtypes = INDICES
    divisor: int = arg(REQUIRED, "Not zero, and within the range of X's dtype.")
    sign_follow_divisor: bool = arg(False, "Give the remainder the divisor's sign, as Python does, and not X's.")

    def check_arguments(self) -> None:
        require(self.divisor != 0, "divisor must not be zero")

    def infer(self, x: Spec) -> Spec:
        limits = np.iinfo(super().infer(x).dtype)
        require(limits.min <= self.divisor <= limits.max, f"divisor {self.divisor} is out of range for {x}")
        return x

    def cpu(self, x: Spec) -> Kernel:
        return with_constant("floor_mod" if self.sign_follow_divisor else "mod", x, self.divisor)


@register()
class IsNaN(Unary):
    """A uint8 tensor with 1 where X is NaN, and 0 elsewhere."""

    dtypes = REALS

    def infer(self, x: Spec) -> Spec:
        return Spec(super().infer(x).shape, UINT8)

    def cpu(self, x: Spec) -> Kernel:
        y = self.infer(x)
        pipeline = Pipeline([x], [y])
        pipeline.add(broadcast("ne", x.shape, x.shape), [x, x], [y])
        return pipeline.kernel()
