"""Gradients of the functions of each item of one tensor."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops.math import ChainRule
from caffe_lite.ops import Action, Kernel, Pipeline, Spec, require
from caffe_lite.ops.engines.broadcast import with_constant
from caffe_lite.ops.engines.elementwise import FloatMap
from caffe_lite.ops.execution.binding import ANY_INPUT
from caffe_lite.ops.math.backward.terms import apply
from caffe_lite.ops.math.unary import Clip, Logit
from caffe_lite.ops.schema.dtypes import FLOAT32, NUMBERS, DType
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule, no_gradient


class UnaryGradient(FloatMap):
    """dX = dY * f(X or Y), where f, the `slope`, is a function of kernels/isa/vector.c.

    A subclass gets any arguments and `coefficients` by having its forward operator as a second base.
    """

    inputs = "X dY"
    outputs = "dX"
    in_place = {0: ANY_INPUT}
    slope: ClassVar[str]
    dtypes: ClassVar[tuple[DType, ...]] = (FLOAT32,)

    def places(self) -> tuple[int, int]:
        """Among the inputs: that of the slope's argument, which is the first one but dY, and that of dY."""
        dy = self.inputs.split().index("dY")
        return (1 if dy == 0 else 0), dy

    def infer(self, *inputs: Spec) -> Spec:
        x = inputs[self.places()[0]]
        x.expect(*self.dtypes)
        for spec in inputs:
            spec.expect(x.dtype)
            require(spec.size == x.size, f"{spec} must have as many items as {x}")
        return x

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return ChainRule(self.places()[1], self.slope, *self.coefficients())

    def flops(self, *inputs: Spec) -> int:
        return 2 * inputs[0].size


@gradient_of("Abs")
class AbsGradient(UnaryGradient):
    """The gradient of Abs: dY times the sign of X."""

    slope = "sign"


@gradient_of("Sin")
class SinGradient(UnaryGradient):
    """The gradient of Sin: dY * cos(X)."""

    slope = "cos"


@gradient_of("Cos")
class CosGradient(UnaryGradient):
    """The gradient of Cos: -dY * sin(X)."""

    slope = "cos_slope"


@gradient_of("Tan")
class TanGradient(UnaryGradient):
    """The gradient of Tan: dY / cos(X)^2."""

    slope = "tan_slope"


@gradient_of("Asin")
class AsinGradient(UnaryGradient):
    """The gradient of Asin: dY / sqrt(1 - X^2)."""

    slope = "asin_slope"


@gradient_of("Acos")
class AcosGradient(UnaryGradient):
    """The gradient of Acos: -dY / sqrt(1 - X^2)."""

    slope = "acos_slope"


@gradient_of("Atan")
class AtanGradient(UnaryGradient):
    """The gradient of Atan: dY / (1 + X^2)."""

    slope = "atan_slope"


@gradient_of("Sinh")
class SinhGradient(UnaryGradient):
    """The gradient of Sinh: dY * cosh(X)."""

    inputs = "dY X"
    slope = "cosh"


@gradient_of("Cosh")
class CoshGradient(UnaryGradient):
    """The gradient of Cosh: dY * sinh(X)."""

    inputs = "dY X"
    slope = "sinh"


@gradient_of("Erf")
class ErfGradient(UnaryGradient):
    """The gradient of Erf: dY * exp(-X^2) * 2 / sqrt(pi)."""

    slope = "erf_slope"


@gradient_of("Log1p")
class Log1pGradient(UnaryGradient):
    """The gradient of Log1p: dY / (1 + X)."""

    slope = "log1p_slope"


@gradient_of("Cube")
class CubeGradient(UnaryGradient):
    """The gradient of Cube: 3 * dY * X^2."""

    inputs = "dY X"
    slope = "cube_slope"
    dtypes = NUMBERS

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        dy, x = inputs
        if x.dtype == FLOAT32:
            return super().cpu(dy, x)
        dx = Spec(x.shape, x.dtype)
        pipeline = Pipeline([dy, x], [dx])
        slopes = apply(pipeline, "mul", x, x)
        pipeline.add(with_constant("mul", slopes, 3), [slopes], [slopes])
        apply(pipeline, "mul", slopes, dy.viewed(*x.shape), dx)
        return pipeline.kernel()


@gradient_of("Cbrt")
class CbrtGradient(UnaryGradient):
    """The gradient of Cbrt: dY / (3 * Y^2)."""

    inputs = "dY Y"
    slope = "cbrt_slope"


@gradient_of("Rsqrt")
class RsqrtGradient(UnaryGradient):
    """The gradient of Rsqrt: -dY * Y^3 / 2."""

    inputs = "dY Y"
    slope = "rsqrt_slope"


@gradient_of("Reciprocal")
class ReciprocalGradient(UnaryGradient):
    """The gradient of Reciprocal: -dY * Y^2."""

    inputs = "Y dY"
    slope = "reciprocal_slope"


@gradient_of("ReplaceNaN")
class ReplaceNaNGradient(UnaryGradient):
    """The gradient of ReplaceNaN: dY, but 0 where X is NaN."""

    slope = "is_number"


@gradient_of("Clip")
class ClipGradient(UnaryGradient, Clip):
    """The gradient of Clip: dY where Y lies strictly between the bounds, and else 0."""

    inputs = "Y dY"
    slope = "is_between"


@gradient_of("Logit")
class LogitGradient(UnaryGradient, Logit):
    """The gradient of Logit: dY / (X * (1 - X)), but 0 where X was clipped."""

    slope = "logit_slope"


@gradient_rule("Exp")
def _exp(g: Backward) -> None:
    g.add("Mul", [g.y[0], g.dy()], [g.dx()])


@gradient_rule("Log")
def _log(g: Backward) -> None:
    g.add("Div", [g.dy(), g.x[0]], [g.dx()])


@gradient_rule("Sqr")
def _sqr(g: Backward) -> None:
    g.add("Mul", [g.dy(), g.x[0]], [g.dx()])
    g.add("Scale", [g.dx()], [g.dx()], scale=2.0)


@gradient_rule("Sqrt")
def _sqrt(g: Backward) -> None:
    g.add("Scale", [g.dy()], [g.dx()], scale=0.5)
    g.add("Div", [g.dx(), g.y[0]], [g.dx()])


@gradient_rule("Negative", "NegateGradient")
def _negative(g: Backward) -> None:
    g.add("Negative", [g.dy()], [g.dx()])


@gradient_rule("Scale", "ScaleBlobs")
def _scale(g: Backward) -> None:
    for index, gradient in enumerate(g.output_gradients):
        if gradient is not None:
            g.add("Scale", [g.dy(index)], [g.dx(index)], inherit=True)


@gradient_rule("NanCheck")
def _nan_check(g: Backward) -> None:
    g.add("NanCheck", [g.dy()], [g.dx()])


no_gradient("Floor", "Ceil", "RoundToEven", "Sign", "Not", "Mod", "IsNaN", "EnforceFinite")
