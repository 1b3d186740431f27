"""The gradients of the activations."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Action, Kernel, Spec, in_python, register
from caffe_lite.ops.math.backward.unary import UnaryGradient
from caffe_lite.ops.nn import activations as forward
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS, Array
from caffe_lite.ops.schema.gradients import Backward, gradient_of, gradient_rule


class ActivationGradient(UnaryGradient):
    """Its `slope` is one of kernels/isa/activation_gradients.c, which also do the multiplying by dY."""

    inputs = "Y dY"
    in_place = {0: 1}

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return nn.ActivationGradient(self.slope, *self.places(), *self.coefficients())


@gradient_of("Relu")
class ReluGradient(ActivationGradient):
    """dY where Y is positive, and 0 elsewhere."""

    slope = "relu"


@register()
class LeakyReluGradient(ActivationGradient, forward.LeakyRelu):
    """`alpha` times dY where Y is negative, and dY elsewhere. Unless `alpha` is positive, give it X in place of Y."""

    slope = "leaky_relu"


@gradient_rule("LeakyRelu")
def _leaky_relu(g: Backward) -> None:
    g.add("LeakyReluGradient", [g.x[0] if g.forward.alpha <= 0 else g.y[0], g.dy()], [g.dx()], inherit=True)


@gradient_of("ReluN")
class ReluNGradient(ActivationGradient, forward.ReluN):
    """dY where Y is between 0 and `n`, and 0 elsewhere."""

    slope = "clip"


@register()
class ThresholdedReluGradient(ActivationGradient):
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
class HardSigmoidGradient(ActivationGradient, forward.HardSigmoid):
    """`alpha` times dY where Y is between 0 and 1, and 0 elsewhere."""

    slope = "hard_sigmoid"


@gradient_of("HardSwish")
class HardSwishGradient(ActivationGradient):
    """dY times X / 3 + 1 / 2 where X is between -3 and 3; dY above that range, and 0 below it."""

    inputs = "X dY"
    slope = "hard_swish"


@gradient_of("Elu")
class EluGradient(ActivationGradient, forward.Elu):
    """dY times Y + `alpha` where Y is negative, and dY elsewhere."""

    slope = "elu"


@gradient_of("Selu")
class SeluGradient(ActivationGradient, forward.Selu):
    """dY times `scale` where Y is positive, and times Y + `scale` * `alpha` elsewhere."""

    slope = "selu"


@gradient_of("Sigmoid")
class SigmoidGradient(ActivationGradient):
    """dY * Y * (1 - Y)."""

    slope = "sigmoid"


@gradient_of("Tanh")
class TanhGradient(ActivationGradient):
    """dY * (1 - Y * Y)."""

    slope = "tanh"


@gradient_of("Softplus")
class SoftplusGradient(ActivationGradient):
    """dY * (1 - exp(-Y))."""

    slope = "softplus"


@gradient_of("Softsign")
class SoftsignGradient(ActivationGradient):
    """dY / (1 + |X|)²."""

    inputs = "X dY"
    slope = "softsign"


@gradient_of("Swish")
class SwishGradient(ActivationGradient):
    """dY times the slope of Swish at X. Only the shape of Y is used."""

    inputs = "X Y dY"
    in_place = {0: 2}
    slope = "swish"


@gradient_of("Mish")
class MishGradient(ActivationGradient):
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
class GeluGradient(ActivationGradient, forward.Gelu):
    """dY times the slope of Gelu at X."""

    inputs = "dY X"
    in_place = {0: 0}
    slope = "gelu"

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        return nn.ActivationGradient("fast_gelu", *self.places()) if self.fast_gelu else super().cpu(*inputs)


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
