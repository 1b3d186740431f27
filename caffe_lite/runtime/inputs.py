"""What a model's nets tell of its inputs, and the conversions that this makes unambiguous."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.dtypes import BY_CODE, FLOAT32, FLOAT64, Array, DType, name_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators

# Operators that may stand between an input and the first layer, and keep its dtype, its rank and its channels.
_PREPROCESSING = {
    *("Add", "Sub", "Mul", "Div", "Scale", "Clip", "Relu", "AffineChannel", "SpatialBN", "InstanceNorm"),
    *("Alias", "Copy", "StopGradient", "Dropout", "PadImage", "AveragePool", "MaxPool"),
}
_REORDERING = {"NHWC2NCHW": True, "NCHW2NHWC": False}  # whether each takes its channels last


@dataclass(frozen=True)
class Expected:
    """What is known of one input. None stands for anything."""

    dtype: DType | None = None
    shape: tuple[int | None, ...] | None = None  # the batch size is never fixed
    channels_last: bool = False
    example: tuple[int, ...] | None = None  # the shape of the init net's stand-in for it
    narrow: bool = False  # whether float64 is taken to mean float32

    def fits(self, array: Array) -> bool:
        return (self.dtype is None or array.dtype == self.dtype) and self._has_shape(array.shape)

    def misfit(self, array: Array) -> str | None:
        """How the array differs from what is known, as the likely cause of a run that failed."""
        if not self.fits(array):
            return f"but should be {self}"
        if self.example and array.shape[1:] != self.example[1:]:
            return f"and the model was saved with the shape {list(self.example)}"
        return None

    def _has_shape(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(size in (None, given) for size, given in zip(self.shape, shape))

    def convert(self, array: Array) -> Array:
        """Mends the dtype and a missing batch axis; anything else is left for the operators to refuse."""
        wants_floats = self.dtype is not None and self.dtype == FLOAT32 and array.dtype.kind in "fiub"
        if wants_floats or (self.narrow and array.dtype.kind == "f" and array.itemsize == 8):
            array = array.astype(FLOAT32, copy=False)
        if self.shape is None or array.ndim >= len(self.shape):
            return array
        one_channel = (1, *array.shape, 1) if self.channels_last else (1, 1, *array.shape)
        return next(
            (array.reshape(shape) for shape in ((1, *array.shape), one_channel) if self._has_shape(shape)), array
        )

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{'' if self.dtype is None else name_of(self.dtype)}[{sizes}]"


def _argument(operator: caffe2_pb2.OperatorDef, name: str) -> caffe2_pb2.Argument:
    """An empty one if it is absent."""
    return next((argument for argument in operator.arg if argument.name == name), caffe2_pb2.Argument())


def _shape(fill: caffe2_pb2.OperatorDef) -> tuple[int, ...]:
    """Empty if no tensor can have it."""
    sizes = _argument(fill, "shape").ints
    return tuple(sizes) if len(sizes) <= RANK_LIMIT else ()


def _fill_dtype(fill: caffe2_pb2.OperatorDef) -> DType | None:
    if fill.type in ("GivenTensorFill", "ConstantFill"):
        return BY_CODE.get(_argument(fill, "dtype").i or caffe2_pb2.TensorProto.FLOAT)
    return FLOAT64 if fill.type == "GivenTensorDoubleFill" else None


def _first_layer(
    name: str, net: caffe2_pb2.NetDef, fills: Mapping[str, caffe2_pb2.OperatorDef]
) -> tuple[DType | None, tuple[int | None, ...] | None, bool]:
    """The dtype, the shape and `channels_last` that the input's first Conv or FC calls for."""
    reordered = None
    for operator in net.op:
        if operator.input[:1] != [name] or not operator.output:
            continue
        if operator.type in _PREPROCESSING or operator.type in _REORDERING:
            name = operator.output[0]
            reordered = _REORDERING.get(operator.type) if reordered is None else reordered
            continue
        weight = fills.get(operator.input[1]) if len(operator.input) > 1 else None
        if weight is None or len(sizes := _shape(weight)) < 2:
            break
        if operator.type == "FC" and not any(given.name.startswith("axis") and given.i != 1 for given in operator.arg):
            return _fill_dtype(weight), (None, math.prod(sizes[1:])), False
        if operator.type in ("Conv", "Conv1D", "Conv2D", "Conv3D"):
            last = _argument(operator, "order").s.upper() == b"NHWC"
            channels = sizes[-1 if last else 1] * (_argument(operator, "group").i or 1)
            last, free = last if reordered is None else reordered, (None,) * (len(sizes) - 2)
            return _fill_dtype(weight), (None, *free, channels) if last else (None, channels, *free), last
        break
    return None, None, False


def presumed_input(net: caffe2_pb2.NetDef) -> Sequence[str]:
    """The input of a model whose init net fills every blob, as exported models do: the one that leads an operator."""
    leading = [name for operator in net.op for name in operator.input[:1]]
    return [name for name in net.external_input[:1] if name in leading] or leading[:1]


def expected_inputs(init: caffe2_pb2.NetDef, net: caffe2_pb2.NetDef, unfilled: Sequence[str]) -> dict[str, Expected]:
    """The inputs that a caller should give, in order. `unfilled` are the external inputs that aren't weights."""
    fills = {name: operator for operator in init.op for name in operator.output}
    dtypes = {dtype for operator in init.op if (dtype := _fill_dtype(operator)) is not None}
    used = {name for operator in nested_operators(net.op) for name in operator.input}
    used.update(net.external_output)
    found = {}
    for name in [name for name in unfilled if name in used] or [name for name in presumed_input(net) if name in fills]:
        example = _shape(fills[name]) if name in fills else ()
        found[name] = Expected(
            *_first_layer(name, net, fills),
            example=example if math.prod(example) > 1 else None,
            narrow=FLOAT32 in dtypes and FLOAT64 not in dtypes,
        )
    return found
