"""Operators that fill a new tensor with random numbers. The device option's `random_seed` makes them repeat."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import REQUIRED, Kernel, Spec, arg, register, require
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, INDICES, INT32, DType
from caffe_lite.ops.schema.reading import dtype_of_code, single_value
from caffe_lite.ops.tensor.fills import Fill


def _check_bounds(low: float, high: float, dtype: DType) -> None:
    limits: Any = np.iinfo(dtype) if dtype.kind == "i" else np.finfo(dtype)
    largest = np.array(limits.max).item()
    require(low <= high, f"min, {low}, must not be above max, {high}")
    require(np.array(limits.min).item() <= low and high <= largest, f"{dtype} cannot hold {low} to {high}")


class _UniformFill(Fill, RandomOperator):
    inputs = "like? min? max?"
    output_dtype: ClassVar[DType]
    min: float
    max: float

    def check_arguments(self) -> None:
        require(self.input_count != 2, "the inputs `min` and `max` go together")
        given = {argument.name for argument in self.definition.arg}
        require(self.input_count < 3 or not given & {"min", "max"}, "give the bounds as arguments or inputs, not both")
        _check_bounds(self.min, self.max, self.output_dtype)

    def bounds(self, *inputs: Spec) -> list[Any]:
        return [single_value(bound, self.output_dtype) for bound in inputs[1:]] or [self.min, self.max]

    def infer(self, *inputs: Spec) -> Spec:
        shape, (low, high) = self.output_shape(*inputs), self.bounds(*inputs)
        if low > high:
            return Spec([0, *shape[1:]], self.output_dtype)
        _check_bounds(low, high, self.output_dtype)
        return Spec(shape, self.output_dtype)


@register()
class UniformFill(_UniformFill):
    """Fills a float32 tensor with draws that are uniform from `min` to `max`.

    The bounds are arguments, or inputs of one item. Where the input `min` is above `max`, the output has no rows.
    """

    output_dtype = FLOAT32
    min: float = arg(0.0, "The least value.")
    max: float = arg(1.0, "The greatest value.")

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.Uniform(self.stream, *self.bounds(*inputs))


@register()
class Float16UniformFill(UniformFill):
    """UniformFill for a float16 tensor."""

    output_dtype = FLOAT16


@register()
class UniformIntFill(_UniformFill):
    """Fills an int32 tensor with draws that are uniform from `min` to `max`, both included.

    The bounds are arguments, or inputs of one item. Where the input `min` is above `max`, the output has no rows.
    """

    output_dtype = INT32
    min: int = arg(0, "The least value.")
    max: int = arg(1, "The greatest value.")

    def cpu(self, *inputs: Spec) -> Kernel:
        low, high = self.bounds(*inputs)
        return tensor.UniformIntegers(self.stream, low, high) if low <= high else Kernel()


@register()
class UniqueUniformFill(Fill, RandomOperator):
    """Fills a tensor with distinct integers, drawn uniformly from `min` to `max`, of which none is in `avoid`."""

    inputs = "like? avoid?"
    min: int = arg(REQUIRED, "The least value.")
    max: int = arg(REQUIRED, "The greatest value, which is included.")
    dtype: int = arg(2, "The TensorProto.DataType code of int32, the default, or of int64.")

    def infer(self, *inputs: Spec) -> Spec:
        y = Spec(self.output_shape(*inputs), dtype_of_code(self.dtype))
        for spec in (y, *inputs[1:]):
            spec.expect(*INDICES)
        _check_bounds(self.min, self.max, y.dtype)
        require(y.size <= self.max - self.min + 1, f"there are not {y.size} values from {self.min} to {self.max}")
        return y

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.DistinctIntegers(self.stream, self.min, self.max)


class _FloatFill(Fill, RandomOperator):
    min_rank: ClassVar[int] = 0

    def infer(self, *like: Spec) -> Spec:
        y = Spec(self.output_shape(*like))
        y.expect(min_rank=self.min_rank)
        return y


@register()
class GaussianFill(_FloatFill):
    """Fills a float32 tensor with draws from a normal distribution."""

    mean: float = arg(0.0, "The distribution's mean.")
    std: float = arg(1.0, "Its standard deviation.")

    def check_arguments(self) -> None:
        require(self.std >= 0, f"std must be 0 or more, not {self.std}")

    def distribution(self, *like: Spec) -> tuple[float, float]:
        return self.mean, self.std

    def cpu(self, *like: Spec) -> Kernel:
        return tensor.Gaussian(self.stream, *self.distribution(*like))


@register()
class XavierFill(_FloatFill):
    """Fills float32 weights [outputs, ...] uniformly around 0, with a variance of 1 / (the items of one output)."""

    min_rank = 1

    def bounds(self, *like: Spec) -> tuple[float, float]:
        bound = math.sqrt(3 / max(self.infer(*like).size_from(1), 1))
        return -bound, bound

    def cpu(self, *like: Spec) -> Kernel:
        return tensor.Uniform(self.stream, *self.bounds(*like))


@register()
class MSRAFill(_FloatFill):
    """Fills float32 weights [outputs, inputs, ...] normally around 0, with variance 2 / (the items of one input)."""

    min_rank = 2

    def distribution(self, *like: Spec) -> tuple[float, float]:
        y = self.infer(*like)
        return 0, math.sqrt(2 / max(y.shape[0] * y.size_from(2), 1))

    def cpu(self, *like: Spec) -> Kernel:
        return tensor.Gaussian(self.stream, *self.distribution(*like))
