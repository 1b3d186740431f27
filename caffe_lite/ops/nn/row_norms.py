"""Normalisations of vectors."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from caffe_lite._ext.ops import nn
from caffe_lite.ops import Action, Kernel, Operator, Spec, arg, in_python, register, require
from caffe_lite.ops.schema.dtypes import FLOAT32, REALS, Array


class RowOperator(Operator):
    """An operator on X seen as a matrix."""

    in_place = {0: 0}
    axis: int = arg(1, "The dimensions from this one on make up a row.")

    def matrix(self, x: Spec) -> tuple[int, int]:
        axis = x.axis(self.axis)
        return x.size_to(axis), x.size_from(axis)


@register()
class Softmax(RowOperator):
    """exp(X) divided by its sum over each row. Large values don't overflow."""

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        x.axis(self.axis)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return nn.Softmax(*self.matrix(x))

    def flops(self, x: Spec) -> int:
        return x.size


@register()
class LogSoftmax(Softmax):
    """The logarithm of Softmax, which stays finite where that would be 0. Caffe2 lacks it."""

    def cpu(self, x: Spec) -> Kernel:
        return nn.LogSoftmax(*self.matrix(x))


class RowNorm(RowOperator):
    parameters: ClassVar[tuple[int, ...]] = (1, 2)

    def check(self, x: Spec, epsilon: float, *affine: Spec) -> None:
        x.expect(*REALS)
        require(epsilon >= 0, f"epsilon must not be negative, but it is {epsilon:g}")
        width = self.matrix(x)[1]
        for spec in affine:
            spec.expect(x.dtype)
            require(spec.size == width, f"{spec} must have one value for each of the {width} items of a row")

    def normalize(self, x: Spec, statistic: Spec, epsilon: float, *, centered: bool, affine: bool) -> Kernel | Action:
        rows, width = self.matrix(x)
        if x.dtype == FLOAT32:
            return nn.RowNorm(rows, width, epsilon, centered, affine)

        @np.errstate(all="ignore")
        def compute(values: Array, *others: Array) -> list[Array]:
            values = values.reshape(rows, width)
            unit = np.ldexp(0.5, np.frexp(np.abs(values).max(1, keepdims=True, initial=0))[1])
            values = values / unit  # exactly, and into the range where squares don't overflow
            mean = values.sum(1, keepdims=True) / max(width, 1) if centered else np.zeros((rows, 1))
            spread = np.sqrt(np.square(values - mean).sum(1, keepdims=True) / max(width, 1))
            deviation = np.hypot(spread * unit, np.sqrt(epsilon))
            y = np.where(spread == 0, 0 / deviation, (values - mean) * (unit / deviation))
            if affine:
                y = y * others[0].ravel() + others[1].ravel()
            statistics = (mean * unit, deviation) if centered else (1 / deviation,)
            return [y.reshape(x.shape), *(array.reshape(statistic.shape) for array in statistics)]

        return in_python(compute)

    def flops(self, x: Spec, *others: Spec) -> int:
        return 4 * x.size


@register()
class LayerNorm(RowNorm):
    """Brings each row of X to mean 0 and variance 1. X is float32 or float64.

    `mean` and `std`, which is sqrt(variance + epsilon), have X's dimensions before `axis`, and then a 1.
    """

    inputs = "X gamma? beta?"
    outputs = "Y mean? std?"
    epsilon: float = arg(1e-5, "Added to the variance.")
    elementwise_affine: bool = arg(False, "Whether to multiply each row by `gamma` and add `beta` afterwards.")

    def check_arguments(self) -> None:
        require(self.input_count == 3 or not self.elementwise_affine, "elementwise_affine needs gamma and beta")

    def infer(self, x: Spec, *affine: Spec) -> list[Spec]:
        self.check(x, self.epsilon, *(affine if self.elementwise_affine else ()))
        statistic = Spec([*x.shape[: x.axis(self.axis)], 1], x.dtype)
        return [x, statistic, statistic]

    def cpu(self, x: Spec, *affine: Spec) -> Kernel | Action:
        return self.normalize(x, self.infer(x, *affine)[1], self.epsilon, centered=True, affine=self.elementwise_affine)


@register()
class RMSNorm(RowNorm):
    """Each row of X divided by its root mean square, times `gamma`, plus `beta`. X is float32 or float64.

    `rrms`, which is 1 / sqrt(mean square + eps), has X's dimensions before `axis`.
    """

    inputs = "X gamma beta"
    outputs = "Y rrms?"
    eps: float = arg(0.0, "Added to the mean square.")

    def infer(self, x: Spec, *affine: Spec) -> list[Spec]:
        self.check(x, self.eps, *affine)
        return [x, Spec(x.shape[: x.axis(self.axis)], x.dtype)]

    def cpu(self, x: Spec, *affine: Spec) -> Kernel | Action:
        return self.normalize(x, self.infer(x, *affine)[1], self.eps, centered=False, affine=True)


class VectorOperator(Operator):
    p: ClassVar[int]
    least_norm: ClassVar[float]
    axis: int = arg(-1, "The dimension along which the vectors lie.")

    def vectors(self, x: Spec) -> tuple[int, int, int, float]:
        """The arguments of nn.UnitNorm."""
        axis = x.axis(self.axis)
        return x.shape[axis], x.size_from(axis + 1), self.p, self.least_norm


class UnitNorm(VectorOperator):
    in_place = {0: 0}

    def infer(self, x: Spec) -> Spec:
        x.expect(FLOAT32)
        x.axis(self.axis)
        return x

    def cpu(self, x: Spec) -> Kernel:
        return nn.UnitNorm(*self.vectors(x))

    def flops(self, x: Spec) -> int:
        return 3 * x.size


@register()
class Normalize(UnitNorm):
    """Divides each vector by its Euclidean length, or by 1e-12 if that is more, so a zero vector stays zero."""

    p = 2
    least_norm = 1e-12


@register()
class NormalizeL1(UnitNorm):
    """Divides each vector by the sum of its magnitudes. A zero vector stays zero."""

    p = 1
    least_norm = 0.0
