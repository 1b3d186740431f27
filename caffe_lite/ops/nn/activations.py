"""Activation functions."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite._ext.ops.engines import Map
from caffe_lite.ops import Action, Kernel, Operator, Pipeline, Spec, arg, in_python, register, require
from caffe_lite.ops.engines.broadcast import with_constant
from caffe_lite.ops.engines.elementwise import FloatMap
from caffe_lite.ops.math.variadic import Sum
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@register()
class Relu(FloatMap):
    """max(X, 0). NaN stays NaN."""

    function = "relu"


@register()
class LeakyRelu(FloatMap):
    """X where it is positive, and `alpha` times X elsewhere."""

    function = "leaky_relu"
    alpha: float = arg(0.01, "The slope below zero.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.alpha,)


@register()
class Sigmoid(FloatMap):
    """1 / (1 + exp(-X))."""

    function = "sigmoid"


@register()
class ReluN(FloatMap):
    """X clipped to the range from 0 to `n`. NaN stays NaN."""

    function = "clip"
    n: float = arg(6.0, "The largest output.")

    def check_arguments(self) -> None:
        require(self.n > 0, f"n must be positive, not {self.n:g}")

    def coefficients(self) -> tuple[float, ...]:
        return (0, self.n)


@register()
class ThresholdedRelu(FloatMap):
    """X where it is above `alpha`, and 0 elsewhere. NaN stays NaN."""

    function = "thresholded_relu"
    alpha: float = arg(1.0, "The threshold.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.alpha,)


@register()
class HardSigmoid(FloatMap):
    """`alpha` * X + `beta`, clipped to the range from 0 to 1. NaN stays NaN."""

    function = "hard_sigmoid"
    alpha: float = arg(0.2, "The slope.")
    beta: float = arg(0.5, "The value at zero.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.alpha, self.beta)


@register()
class Elu(FloatMap):
    """X where it is positive, and `alpha` * (exp(X) - 1) elsewhere."""

    function = "selu"
    alpha: float = arg(1.0, "The output tends to minus this.")

    def coefficients(self) -> tuple[float, ...]:
        return (1, self.alpha)


@register()
class Selu(FloatMap):
    """`scale` times Elu(X). The defaults keep a standard normal input's mean and variance."""

    function = "selu"
    alpha: float = arg(SELU_ALPHA, "As in Elu.")
    scale: float = arg(SELU_SCALE, "The factor on the whole result.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.scale, self.scale * self.alpha)


@register()
class Tanh(FloatMap):
    """The hyperbolic tangent of X."""

    function = "tanh"


@register()
class Softplus(FloatMap):
    """log(1 + exp(X)), without overflow."""

    function = "softplus"


@register()
class Softsign(FloatMap):
    """X / (1 + |X|)."""

    function = "softsign"


@register()
class Swish(FloatMap):
    """X times Sigmoid(X)."""

    function = "swish"


@register()
class HardSwish(FloatMap):
    """X times X / 6 + 1 / 2 clipped to the range from 0 to 1, as in MobileNetV3. NaN stays NaN."""

    function = "hard_swish"


@register()
class Mish(FloatMap):
    """X times Tanh(Softplus(X)). X is float32 or float64."""

    function = "mish"

    def infer(self, x: Spec) -> Spec:
        x.expect(*REALS)
        return x

    def cpu(self, x: Spec) -> Kernel | Action:
        if x.dtype == FLOAT32:
            return super().cpu(x)
        quietly = np.errstate(all="ignore")
        return in_python(quietly(lambda values: np.maximum(values, -800) * np.tanh(np.logaddexp(0, values))))


@register()
class Gelu(FloatMap):
    """X times the probability that a standard normal value is below X."""

    function = "gelu"
    fast_gelu: bool = arg(False, "Approximate it by X * (1 + tanh(sqrt(2 / pi) * (X + 0.044715 * X^3))) / 2.")

    def cpu(self, x: Spec) -> Kernel | Action:
        return Map("fast_gelu") if self.fast_gelu else super().cpu(x)


@register()
class Glu(Operator):
    """Splits X in two along a dimension, and gives the first half times Sigmoid of the second."""

    dim: int = arg(-1, "The dimension to split, whose size must be even.")

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        axis = x.axis(self.dim)
        require(x.shape[axis] % 2 == 0, f"dimension {axis} of {x} must have an even size")
        return Spec([*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :]])

    def cpu(self, x: Spec) -> Kernel:
        axis = x.axis(self.dim)
        return nn.Gate(x.size_to(axis), x.size_from(axis) // 2)

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class SumRelu(Sum):
    """Relu of the elementwise sum of tensors of one shape and dtype."""

    def infer(self, first: Spec, *others: Spec) -> Spec:
        first.expect(*self.dtypes)
        return super().infer(first, *others)

    def cpu(self, first: Spec, *others: Spec) -> Kernel:
        y = Spec(first.shape, first.dtype)
        pipeline = Pipeline([first, *others], [y])
        pipeline.add(super().cpu(first, *others), [first, *others], [y])
        pipeline.add(with_constant("max", y, 0), [y], [y])
        return pipeline.kernel()

    def flops(self, first: Spec, *others: Spec) -> int:
        return first.size * (1 + len(others))
