"""Activation functions."""

from __future__ import annotations

from caffe_lite.ops import arg, register, require
from caffe_lite.ops.elementwise import FloatMap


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
