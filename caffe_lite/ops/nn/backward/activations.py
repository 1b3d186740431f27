"""The gradients of the activations, of Softmax and of Dropout."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Action, Kernel, Operator, Spec, arg, in_python, register, require
from caffe_lite.ops.copies import plain_copy
from caffe_lite.ops.dtypes import BOOL, FLOAT32, REALS, Array, DType
from caffe_lite.ops.gradients import Backward, gradient_of, gradient_rule
from caffe_lite.ops.nn import activations as forward
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.row_norms import RowOperator


class SlopeGradient(Operator):
    """A subclass names a slope of kernels/isa/backward.c, which is told from the first input that isn't dY."""

    inputs = "Y dY"
    outputs = "dX"
    in_place = {0: 1}
    slope: ClassVar[str]
    dtypes: ClassVar[tuple[DType, ...]] = (FLOAT32,)

    def coefficients(self) -> tuple[float, ...]:
        return ()

    def infer(self, *inputs: Spec) -> Spec:
        inputs[0].expect(*self.dtypes)
        for spec in inputs:
            spec.expect(inputs[0].dtype)
            require(spec.size == inputs[0].size, f"{spec} must have as many items as {inputs[0]}")
        return inputs[0]

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        names = self.inputs.split()
        return nn.Slope(self.slope, int(names[0] == "dY"), names.index("dY"), *self.coefficients())

    def flops(self, *inputs: Spec) -> int:
        return 2 * inputs[0].size

    @property
    def is_elementwise(self) -> bool:
        return True


@gradient_of("Relu")
class ReluGradient(SlopeGradient):
    """dY where Y is positive, and 0 elsewhere."""

    slope = "relu"


@register()
class LeakyReluGradient(SlopeGradient):
    """`alpha` times dY where Y is negative, and dY elsewhere. Unless `alpha` is positive, give it X in place of Y."""

    slope = "leaky_relu"
    alpha: float = arg(0.01, "The slope below zero.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.alpha,)


@gradient_rule("LeakyRelu")
def _leaky_relu(g: Backward) -> None:
    g.add("LeakyReluGradient", [g.x[0] if g.forward.alpha <= 0 else g.y[0], g.dy()], [g.dx()], inherit=True)


@gradient_of("ReluN")
class ReluNGradient(SlopeGradient):
    """dY where Y is between 0 and `n`, and 0 elsewhere."""

    slope = "clip"
    n: float = arg(6.0, "The largest output.")

    def coefficients(self) -> tuple[float, ...]:
        return (0, self.n)


@register()
class ThresholdedReluGradient(SlopeGradient):
    """dY where Y is not 0, and 0 elsewhere."""

    slope = "thresholded_relu"


@gradient_rule("ThresholdedRelu")
def _thresholded_relu(g: Backward) -> None:
    kept, dx = g.y[0], g.dx()
    if g.forward.alpha < 0:  # a 0 in Y may have been kept
        kept = f"{dx}_margin"
        g.add("ConstantFill", g.x, [kept], value=g.forward.alpha)
        g.add("Sub", [g.x[0], kept], [kept])
        g.add("Relu", [kept], [kept])
    g.add("ThresholdedReluGradient", [kept, g.dy()], [dx], inherit=True)


@gradient_of("HardSigmoid")
class HardSigmoidGradient(SlopeGradient):
    """`alpha` times dY where Y is between 0 and 1, and 0 elsewhere."""

    slope = "hard_sigmoid"
    alpha: float = arg(0.2, "The slope.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.alpha,)


@gradient_of("HardSwish")
class HardSwishGradient(SlopeGradient):
    """dY times X / 3 + 1 / 2 where X is between -3 and 3; dY above that range, and 0 below it."""

    inputs = "X dY"
    slope = "hard_swish"


@gradient_of("Elu")
class EluGradient(SlopeGradient):
    """dY times Y + `alpha` where Y is negative, and dY elsewhere."""

    slope = "elu"
    alpha: float = arg(1.0, "As in Elu.")

    def coefficients(self) -> tuple[float, ...]:
        return (1, self.alpha)


@gradient_of("Selu")
class SeluGradient(SlopeGradient):
    """dY times `scale` where Y is positive, and times Y + `scale` * `alpha` elsewhere."""

    slope = "selu"
    alpha: float = arg(forward.SELU_ALPHA, "As in Selu.")
    scale: float = arg(forward.SELU_SCALE, "As in Selu.")

    def coefficients(self) -> tuple[float, ...]:
        return (self.scale, self.scale * self.alpha)


@gradient_of("Sigmoid")
class SigmoidGradient(SlopeGradient):
    """dY * Y * (1 - Y)."""

    slope = "sigmoid"


@gradient_of("Tanh")
class TanhGradient(SlopeGradient):
    """dY * (1 - Y * Y)."""

    slope = "tanh"


@gradient_of("Softplus")
class SoftplusGradient(SlopeGradient):
    """dY * (1 - exp(-Y))."""

    slope = "softplus"


@gradient_of("Softsign")
class SoftsignGradient(SlopeGradient):
    """dY / (1 + |X|)²."""

    inputs = "X dY"
    slope = "softsign"


@gradient_of("Swish")
class SwishGradient(SlopeGradient):
    """dY times the slope of Swish at X. Only the shape of Y is used."""

    inputs = "X Y dY"
    in_place = {0: 2}
    slope = "swish"


@gradient_of("Mish")
class MishGradient(SlopeGradient):
    """dY times the slope of Mish at X, in float32 or float64. Only the shape of Y is used."""

    inputs = "X Y dY"
    in_place = {0: 2}
    slope = "mish"
    dtypes = REALS

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        @np.errstate(all="ignore")
        def compute(x: Array, y: Array, dy: Array) -> Array:
            x, dy = x.clip(-800, 40), dy.reshape(x.shape)
            gate = np.tanh(np.logaddexp(0, x))
            return np.asarray(dy * (gate + x * (1 - gate * gate) / (1 + np.exp(-x))))

        return super().cpu(*inputs) if inputs[0].dtype == FLOAT32 else in_python(compute)


@gradient_of("Gelu")
class GeluGradient(SlopeGradient):
    """dY times the slope of Gelu at X."""

    inputs = "dY X"
    in_place = {0: 0}
    slope = "gelu"
    fast_gelu: bool = arg(False, "As in Gelu.")

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return nn.Slope("fast_gelu", 1, 0) if self.fast_gelu else super().cpu(*inputs)


@gradient_rule("Glu")
def _glu(g: Backward) -> None:
    dx, axis = g.dx(), g.forward.dim
    values, gates, dvalues, dgates, sizes = (f"{dx}_{part}" for part in ("a", "b", "da", "db", "sizes"))
    g.add("Split", g.x, [values, gates], axis=axis)
    g.add("Sigmoid", [gates], [gates])
    g.add("Mul", [g.dy(), gates], [dvalues])
    g.add("Mul", [g.dy(), values], [dgates])
    g.add("SigmoidGradient", [gates, dgates], [dgates])
    g.add("Concat", [dvalues, dgates], [dx, sizes], axis=axis)


@gradient_rule("SumRelu")
def _sum_relu(g: Backward) -> None:
    first = g.dx()
    g.add("ReluGradient", [g.y[0], g.dy()], [first])
    for index in range(1, len(g.x)):
        g.add("Copy", [first], [g.dx(index)])


@gradient_of("Softmax")
class SoftmaxGradient(RowOperator):
    """Y * (dY - the sum of Y * dY over each row)."""

    inputs = "Y dY"
    outputs = "dX"
    in_place = {0: 1}

    def infer(self, y: Spec, dy: Spec) -> Spec:
        expect_like(y, y, dy)
        y.axis(self.axis)
        return y

    def cpu(self, y: Spec, dy: Spec) -> Kernel:
        return nn.SoftmaxGradient(*self.matrix(y))

    def flops(self, y: Spec, dy: Spec) -> int:
        return 4 * y.size


@register()
class DropoutGrad(Operator):
    """dY divided by 1 - `ratio` where `mask` is true, and 0 elsewhere."""

    inputs = "dY mask?"
    outputs = "dX"
    in_place = {0: 0}
    is_test: bool = arg(False, "If set, dX is dY and no mask is needed.")
    ratio: float = arg(0.5, "As in Dropout.")

    def check_arguments(self) -> None:
        require(0 <= self.ratio < 1, f"ratio must be at least 0 and below 1, not {self.ratio:g}")
        require(self.is_test or self.input_count == 2, "it needs the mask without is_test")

    def infer(self, dy: Spec, *mask: Spec) -> Spec:
        dy.expect(FLOAT32)
        if not self.is_test:
            mask[0].expect(BOOL, shape=dy.shape)
        return dy

    def cpu(self, dy: Spec, *mask: Spec) -> Kernel:
        return plain_copy(dy.size) if self.is_test else nn.DropGradient(self.ratio)

    def flops(self, dy: Spec, *mask: Spec) -> int:
        return 0 if self.is_test else dy.size


@gradient_rule("Dropout")
def _dropout(g: Backward) -> None:
    require(g.forward.is_test or len(g.y) == 2, "its gradient needs the mask: name a second output")
    g.add("DropoutGrad", [g.dy(), *([] if g.forward.is_test else g.y[1:])], [g.dx()], inherit=True)
