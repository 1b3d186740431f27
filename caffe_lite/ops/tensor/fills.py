"""Operators that fill a new tensor with given values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from caffe_lite._ext.ops import tensor
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Action, Kernel, Operator, OperatorError, Pipeline, Spec, arg, in_python, register, require
from caffe_lite.ops.schema.dtypes import (
    BOOL,
    BYTES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INDICES,
    INT16,
    INT32,
    INT64,
    NUMBERS,
    UINT8,
    Array,
    DType,
    name_of,
)
from caffe_lite.ops.schema.reading import dtype_of_code, integers_of, single_value
from caffe_lite.ops.schema.sizes import maximum
from caffe_lite.proto import caffe2_pb2


def array_of_argument(argument: caffe2_pb2.Argument | None, dtype: DType) -> Array:
    """An argument's one or many values as a vector of `dtype`, which must be able to hold them."""
    given = [] if argument is None else [pair for pair in argument.ListFields() if pair[0].name != "name"]
    if argument is None or not given:
        return np.empty(0, dtype)
    field = given[0][0].name
    values: Sequence[Any] = [given[0][1]] if field in ("f", "i", "s") else given[0][1]
    cause = f"argument {argument.name!r} holds values that are not {name_of(dtype)}"
    require(field in (("s", "strings") if dtype == BYTES else ("f", "floats", "i", "ints")), cause)
    stored = np.fromiter(values, {"f": FLOAT32, "i": INT64, "s": BYTES}[field[0]], len(values))
    with np.errstate(all="ignore"):
        array = stored.astype(dtype, copy=False)
    require(dtype.kind not in "iu" or np.array_equal(array, stored), cause)
    return array


class Fill(Operator):
    """The base of operators that take their output's shape from an argument or from their first input."""

    inputs = "like?"
    shape: tuple[int, ...] = arg((), "The output's shape, when there is no input; a scalar by default.")
    extra_shape: tuple[int, ...] = arg((), "Dimensions to put after those that the input gives.")
    input_as_shape: bool = arg(False, "Whether the first input is a vector of sizes, not a tensor of the wanted shape.")

    def output_shape(self, like: Spec | None = None, *others: Spec) -> list[int]:
        if like is None:
            require(not self.extra_shape and not self.input_as_shape, "extra_shape and input_as_shape need an input")
            shape = list(self.shape)
        else:
            require(not self.shape, "give the argument `shape` or an input, not both")
            shape = [*(integers_of(like) if self.input_as_shape else like.shape), *self.extra_shape]
        require(all(size >= 0 for size in shape), f"the shape {shape} has a negative size")
        return shape


class _ValueFill(Fill):
    value: caffe2_pb2.Argument | None = arg(None, "The value; zero or the empty string by default.")
    dtype: int | None = arg(None, "A TensorProto.DataType code. By default int64 for an integer `value`, else float32.")

    @cached_property
    def item(self) -> Array:
        """The value, as a vector of one item of the output's dtype."""
        whole = self.value is not None and self.value.HasField("i")
        dtype = (INT64 if whole else FLOAT32) if self.dtype is None else dtype_of_code(self.dtype)
        if self.value is None:
            return np.full(1, b"" if dtype == BYTES else 0, dtype)
        item = array_of_argument(self.value, dtype)
        require(item.size == 1, f"argument 'value' must hold one value, not {item.size}")
        return item


@register()
class ConstantFill(_ValueFill):
    """Fills a tensor with one value: the argument, or a second input of one item and of the output's dtype."""

    inputs = "like? value?"

    def infer(self, *inputs: Spec) -> Spec:
        for value in inputs[1:]:
            value.expect(self.item.dtype)
            require(value.size == 1, f"{value} must have one item")
        return Spec(self.output_shape(*inputs), self.item.dtype)

    def cpu(self, *inputs: Spec) -> Kernel | Action:
        y = self.infer(*inputs)
        if y.dtype == BYTES:
            return in_python(lambda like=None, value=self.item: np.full(y.shape, value.reshape(())))
        if len(inputs) < 2:
            return Constant(self.item)
        pipeline = Pipeline(inputs, [y])
        pipeline.add(StridedCopy([y.size], [0], [1]), [inputs[1]], [y])
        return pipeline.kernel()


@register()
class DiagonalFill(_ValueFill):
    """Puts `value` where all of an item's indices are equal, and zeros elsewhere.

    The output is a matrix, or has more dimensions that are all of one size.
    """

    def infer(self, *like: Spec) -> Spec:
        y = Spec(self.output_shape(*like), self.item.dtype)
        require(y.rank == 2 or (y.rank > 2 and len(set(y.shape)) == 1), f"{y} is neither a matrix nor a cube")
        require(y.dtype != BYTES, "it cannot make a bytes tensor")
        return y

    def cpu(self, *like: Spec) -> Kernel:
        y, value = self.infer(*like), Spec([1], self.item.dtype)
        pipeline = Pipeline(like, [y])
        pipeline.add(Constant(np.zeros(1, y.dtype)), [], [y])
        pipeline.add(Constant(self.item), [], [value])
        pipeline.add(StridedCopy([min(y.shape)], [0], [sum(y.strides)]), [value], [y])
        return pipeline.kernel()


@register()
class RangeFill(Fill):
    """Fills a float32 tensor with 0, 1, 2 and so on, in row-major order."""

    def infer(self, *like: Spec) -> Spec:
        return Spec(self.output_shape(*like))

    def cpu(self, *like: Spec) -> Kernel:
        return tensor.Ramp(0.0, 1.0)


@register()
class Range(Operator):
    """The vector start, start + step, and so on, that ends before `stop`.

    The inputs are `stop`, or `start` and `stop`, or those and `step`: single numbers of the output's dtype.
    """

    inputs = "start? stop step?"

    @staticmethod
    def terms(*inputs: Spec) -> list[Any]:
        """start, stop and step."""
        inputs[0].expect(*NUMBERS)
        given = [single_value(term, inputs[0].dtype) for term in inputs]
        start, stop = given[:2] if len(given) > 1 else (0, given[0])
        step = given[2] if len(given) > 2 else 1
        return [start, stop, step] if inputs[0].dtype in INDICES else [float(start), float(stop), float(step)]

    def infer(self, *inputs: Spec) -> Spec:
        start, stop, step = self.terms(*inputs)
        require(step != 0, "the step cannot be 0")
        if inputs[0].dtype in INDICES:
            return Spec([maximum(0, -((start - stop) // step))], inputs[0].dtype)
        start, stop, step = terms = np.array([start, stop, step], inputs[0].dtype)
        with np.errstate(all="ignore"):
            steps = (stop - start) / step
        require(np.isfinite([*terms, steps]).all(), f"the range from {start} to {stop} by {step} is not finite")
        return Spec([max(0, math.ceil(steps))], terms.dtype)

    def cpu(self, *inputs: Spec) -> Kernel:
        return tensor.Ramp(*self.terms(*inputs)[::2])


@register()
class Float16ConstantFill(Fill):
    """Fills a float16 tensor with one value."""

    value: float = arg(0.0, "The value.")

    @property
    def item(self) -> Array:
        with np.errstate(over="ignore"):
            return np.array(self.value, FLOAT16)

    def infer(self, *like: Spec) -> Spec:
        return Spec(self.output_shape(*like), FLOAT16)

    def cpu(self, *like: Spec) -> Kernel:
        return Constant(self.item)


class _GivenFill(Fill):
    values: caffe2_pb2.Argument | None = arg(None, "One value for each item of the output, in row-major order.")
    output_dtype: DType

    @cached_property
    def items(self) -> Array:
        return array_of_argument(self.values, self.output_dtype)

    def infer(self, *like: Spec) -> Spec:
        shape = self.output_shape(*like)
        if math.prod(shape) != self.items.size:
            raise OperatorError(f"the shape {shape} needs {math.prod(shape)} values, but there are {self.items.size}")
        return Spec(shape, self.items.dtype)

    def cpu(self, *like: Spec) -> Kernel | Action:
        if self.items.dtype == BYTES:
            shape = self.output_shape(*like)
            return in_python(lambda *_: self.items.reshape(shape))
        return Constant(self.items)


@register()
class GivenTensorFill(_GivenFill):
    """Makes a tensor of the given values: how an init net holds weights."""

    dtype: int = arg(1, "A TensorProto.DataType code; float32 by default.")

    def check_arguments(self) -> None:
        self.output_dtype = dtype_of_code(self.dtype)


@register()
class GivenTensorDoubleFill(_GivenFill):
    """Makes a float64 tensor of the given values, which the file holds as float32."""

    output_dtype = FLOAT64


@register()
class GivenTensorInt16Fill(_GivenFill):
    """Makes an int16 tensor of the given values."""

    output_dtype = INT16


@register()
class GivenTensorIntFill(_GivenFill):
    """Makes an int32 tensor of the given values."""

    output_dtype = INT32


@register()
class GivenTensorInt64Fill(_GivenFill):
    """Makes an int64 tensor of the given values."""

    output_dtype = INT64


@register()
class GivenTensorBoolFill(_GivenFill):
    """Makes a bool tensor of the given values."""

    output_dtype = BOOL


@register()
class GivenTensorStringFill(_GivenFill):
    """Makes a bytes tensor of the given strings."""

    output_dtype = BYTES


@register()
class GivenTensorByteStringToUInt8Fill(_GivenFill):
    """Makes a uint8 tensor of the bytes of one string, which is all that `values` holds."""

    @cached_property
    def items(self) -> Array:
        strings = array_of_argument(self.values, BYTES)
        require(strings.size == 1, f"argument 'values' must hold one string, not {strings.size}")
        return np.frombuffer(strings[0], UINT8)
