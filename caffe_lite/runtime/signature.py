"""Which of a net's blobs are its inputs. An init net may fill those too, with stand-ins."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import BY_CODE, FLOAT32, FLOAT64, DType
from caffe_lite.ops.schema.values import Absent, TensorSequence
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.runtime.inputs import Declared, Expected, Shape, listed, recorded_inputs

# Operators that may stand between an input and the first layer, and keep its dtype, its rank and its channels.
_PREPROCESSING = {
    *("Add", "Sub", "Mul", "Div", "Scale", "Clip", "Relu", "AffineChannel", "SpatialBN", "InstanceNorm"),
    *("Alias", "Copy", "StopGradient", "Dropout", "PadImage", "AveragePool", "MaxPool", "Int8Quantize", "Quantize"),
}
_REORDERING = {"NHWC2NCHW": True, "NCHW2NHWC": False}  # whether each takes its channels last
_READING_IMAGE_SIZES = ("GenerateProposals", "BBoxTransform")  # as their third input, `im_info`


def _argument(operator: caffe2_pb2.OperatorDef, name: str) -> caffe2_pb2.Argument:
    """An empty one if it is absent."""
    return next((argument for argument in operator.arg[:] if argument.name == name), caffe2_pb2.Argument())


def _shape(fill: caffe2_pb2.OperatorDef) -> tuple[int, ...]:
    """Empty if no tensor can have it."""
    sizes = _argument(fill, "shape").ints
    return tuple(sizes) if len(sizes) <= RANK_LIMIT else ()


def _fill_dtype(fill: caffe2_pb2.OperatorDef) -> DType | None:
    if fill.type in ("GivenTensorFill", "ConstantFill"):
        return BY_CODE.get(_argument(fill, "dtype").i or caffe2_pb2.TensorProto.FLOAT)
    return FLOAT64 if fill.type == "GivenTensorDoubleFill" else None


def _is_blank(fill: caffe2_pb2.OperatorDef | None) -> bool:
    """Whether it makes zeros, or nothing. A fill whose values were split off holds weights."""
    if fill is None or fill.input:
        return False
    if fill.type == "ConstantFill":
        value = _argument(fill, "value")
        return not (value.f or value.i or value.s)
    values = _argument(fill, "values")
    numbers = values.floats or values.ints
    return fill.type.startswith("GivenTensor") and (0 in _shape(fill) or (bool(numbers) and not any(numbers)))


def _mobile_stand_ins(init: caffe2_pb2.NetDef, net: caffe2_pb2.NetDef) -> list[str]:
    """`mobile_exporter` ends the init net with [[0]] for each input, and starts `external_input` with those names."""
    names: list[str] = []
    for fill in reversed(init.op):
        if fill.type != "GivenTensorFill" or _shape(fill) != (1, 1) or not _is_blank(fill) or len(fill.output) != 1:
            break
        names.append(fill.output[0])
        if fill.output == net.external_input[:1]:
            return names[::-1] if names[::-1] == net.external_input[: len(names)] else []
    return []


class _Uses:
    """What the two nets do with each blob."""

    def __init__(self, init: caffe2_pb2.NetDef, net: caffe2_pb2.NetDef) -> None:
        self.init, self.net = init, net
        self.fills = {name: operator for operator in init.op for name in operator.output[:]}
        self.read, self.written = set(net.external_output), set[str]()
        self.parameters, self.image_sizes = set[str](), set[str]()
        for operator in nested_operators(net.op[:]):
            names = operator.input[:]
            self.read.update(names)
            self.written.update(operator.output[:])
            if schema := registry.find(operator.type):
                self.parameters.update(names[index] for index in schema.parameters if index < len(names))
            if operator.type in _READING_IMAGE_SIZES:
                self.image_sizes.update(names[2:3])

    @cached_property
    def _led(self) -> dict[str, list[int]]:
        """The operators whose first input each blob is."""
        led = defaultdict(list)
        for index, operator in enumerate(self.net.op):
            if operator.input and operator.output:
                led[operator.input[0]].append(index)
        return led

    def is_blank(self, name: str) -> bool:
        return _is_blank(self.fills.get(name))

    def first_layer(self, name: str) -> tuple[DType | None, Shape | None, bool]:
        """The dtype, the shape and `channels_last` that the input's first Conv or FC calls for."""
        reordered, index = None, -1
        while (at := bisect_right(self._led[name], index)) < len(self._led[name]):
            operator = self.net.op[index := self._led[name][at]]
            if operator.type in _PREPROCESSING or operator.type in _REORDERING:
                name = operator.output[0]
                reordered = _REORDERING.get(operator.type) if reordered is None else reordered
                continue
            weight = self.fills.get(operator.input[1]) if len(operator.input) > 1 else None
            if weight is None or len(sizes := _shape(weight)) < 2:
                break
            if operator.type == "FC" and not any(each.name.startswith("axis") and each.i != 1 for each in operator.arg):
                return _fill_dtype(weight), (None, math.prod(sizes[1:])), False
            if operator.type in ("Conv", "Conv1D", "Conv2D", "Conv3D", "Int8Conv", "Int8ConvRelu"):
                last = _argument(operator, "order").s.upper() == b"NHWC"
                channels = sizes[-1 if last else 1] * (_argument(operator, "group").i or 1)
                last, free = last if reordered is None else reordered, (None,) * (len(sizes) - 2)
                return _fill_dtype(weight), (None, *free, channels) if last else (None, channels, *free), last
            break
        return None, None, False

    def possible_inputs(self, filled: Sequence[str], *, others: bool) -> tuple[list[str], bool]:
        """Those of these blobs that may be stand-ins, and whether that is sure. `others`: the net has other inputs."""
        data = [name for name in filled if name not in self.parameters]
        blank = [name for name in data if self.is_blank(name)]
        leading = {*self.net.external_input[:1], *next((op.input[:1] for op in self.net.op if op.input), ())}
        if others:
            return [name for name in blank if name in leading and name not in self.written], False
        last = self.init.op[-1] if self.init.op else caffe2_pb2.OperatorDef()
        appended = [name for name in last.output if name in filled and last.type == "ConstantFill" and _is_blank(last)]
        if len(blank) == 1 and (blank[0] in leading or len(data) == 1):
            return blank, True
        if blank and blank == appended and _shape(last) == (1,):  # as Caffe's translator and the zoo have it
            return blank, True
        layered = {op.input[0] for op in self.net.op if op.input and self.parameters.intersection(op.input[1:])}
        possible = leading.intersection(data)
        if blank or not possible & layered:
            possible.update(blank or data)
        if any(self.fills[name].type.startswith("GivenTensor") for name in possible & self.fills.keys()):
            possible.update(appended)  # stored values make a likelier weight than zeros do, even in a weight's place
        return [name for name in filled if name in possible], len(possible) == 1


class Signature:
    """A model's inputs.

    `needed` are the blobs that the predict net reads before it writes them, in order, and `filled` those that the
    init net makes.
    """

    def __init__(
        self, init: caffe2_pb2.NetDef, net: caffe2_pb2.NetDef, needed: Sequence[str], filled: Collection[str]
    ) -> None:
        uses = _Uses(init, net)
        needs = dict.fromkeys(name for name in needed if name in uses.read)
        unfilled = [name for name in needs if name not in filled]
        record = recorded_inputs(net)
        # A net may have been edited since it was exported.
        present = {*needs, *set(net.external_input) - uses.written}
        recorded = {name: each for name, each in (record or {}).items() if name in present}
        if record is not None and len(recorded) == len(record):
            stated, self.exported = list(recorded), True
        else:
            stated = _mobile_stand_ins(init, net) if uses.written.issuperset(unfilled) else []
            self.exported = bool(stated)  # whether an exporter has said which blobs are the inputs
        self._recorded = list(recorded)
        stated = [name for name in stated if name in needs]
        declared = [name for name in recorded if name in needs or recorded[name]]
        inputs = {*stated, *declared, *unfilled, *uses.image_sizes.intersection(needs)}
        # What every call must give, although the init net fills it.
        self.stand_ins = {name for name in stated if uses.is_blank(name)}
        self.candidates: list[str] = []  # filled blobs, each of which may be an input or a weight
        self.required = {*self.stand_ins, *(name for name in inputs if name not in filled or name in uses.image_sizes)}
        if not self.exported:
            rest = [name for name in needs if name not in inputs]
            possible, sure = uses.possible_inputs(rest, others=bool(inputs - uses.image_sizes))
            inputs.update(possible)
            if sure:
                self.required.update(name for name in possible if uses.is_blank(name) and name not in uses.written)
            else:
                self.candidates = possible
        self.parameters = uses.parameters
        self.weights = needs.keys() - inputs
        dtypes = {_fill_dtype(operator) for operator in init.op} - {None}
        narrow = FLOAT32 in dtypes and FLOAT64 not in dtypes
        self.expected: dict[str, Expected] = {}
        for name in filter(inputs.__contains__, dict.fromkeys([*net.external_input, *needs])):
            shape = _shape(uses.fills[name]) if name in uses.fills else ()
            example = shape if math.prod(shape) > 1 else None
            self.expected[name] = recorded.get(name) or Expected(*uses.first_layer(name), example, narrow)
        self._declared = {name: each for name, each in self.expected.items() if isinstance(each, Declared)}

    def order(self, count: int = 0) -> list[str]:
        """The inputs that values without names go to. A `count` of them may cover recorded inputs that go unused."""
        if count == len(self._recorded) > len(self.expected):
            return self._recorded
        if self.candidates:
            raise RuntimeError(
                f"the model doesn't tell which of {listed(list(self.expected))} are inputs and which are weights: "
                f"give the inputs by name, as in {{{self.candidates[0]!r}: array}} or --input {self.candidates[0]}=FILE"
            )
        return list(self.expected)

    def chosen(self, given: Collection[str]) -> list[str]:
        """The inputs, for a caller who has named these. The candidates that they left out are weights."""
        if not given:
            return self.order()
        return [name for name in self.expected if name in given or name not in self.candidates]

    def fixed_sizes(self) -> dict[str, Shape]:
        """What the model declares of its inputs' shapes."""
        return {name: declared.shape for name, declared in self._declared.items() if declared.shape is not None}

    def check(self, inputs: Mapping[str, ArrayLike | Tensor]) -> None:
        for name, declared in self._declared.items():
            if name in inputs and not isinstance(inputs[name], TensorSequence | Absent):
                value = inputs[name]
                if not declared.fits(value if isinstance(value, Tensor) else np.asarray(value)):
                    raise RuntimeError(f"the model declares {declared} for {name!r}")
