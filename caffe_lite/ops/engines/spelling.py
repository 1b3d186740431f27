"""Operators on Int8 blobs, spelt as float operators between DequantizeLinear and QuantizeLinear for the compiler."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import CODES, FLOAT32, UINT8, Array
from caffe_lite.ops.schema.int8_tensor import Int8TensorCPU, PackedWeight
from caffe_lite.ops.schema.operator import Action, BlobOperator, Operator, Scope, TensorFunction
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator


class Coded(NamedTuple):
    """An Int8 blob as the names of three plain tensors."""

    data: str
    scale: str
    zero: str
    is_wide: bool = False  # int32


class Packed(NamedTuple):
    weight: Coded | str
    bias: Coded | str | None
    by_row: bool


def _array(tensor: Tensor) -> Array:
    return tensor.numpy(writable=False)


class Spelling:
    """Collects plain operators and their constants. What it names never is one of `names`, and is written once."""

    def __init__(self, names: Iterable[str]) -> None:
        self._mark = "#" * (1 + max((name.count("#") for name in names), default=0))
        self._count = 0
        self.operators: list[Operator] = []
        self.tensors: dict[str, Tensor] = {}
        self.held: dict[str, Coded | Packed] = {}  # the blobs that aren't plain tensors

    def name_after(self, name: str) -> str:
        self._count += 1
        return f"{name.partition(self._mark)[0]}{self._mark}{self._count}"

    def write(self, definition: caffe2_pb2.OperatorDef) -> None:
        self.operators.append(registry.create(definition))

    def add(self, kind: str, *inputs: str, **arguments: object) -> str:
        self.write(make_operator(kind, inputs, [output := self.name_after(inputs[0])], arguments))
        return output

    def constant(self, name: str, value: Tensor | Array) -> str:
        self.tensors[name := self.name_after(name)] = value if isinstance(value, Tensor) else tensor_of(value)
        return name

    def coding(self, name: str, scale: float, zero: int, dtype: Any = UINT8) -> tuple[str, str]:
        return self.constant(name, np.array(scale, FLOAT32)), self.constant(name, np.array(zero, dtype))

    def _parts(self, name: str, content: Tensor | Int8TensorCPU) -> Coded | str:
        if isinstance(content, Tensor):
            return self.constant(name, content)
        dtype = content.tensor.dtype
        coding = self.coding(name, content.scale, content.zero_point, dtype)
        return Coded(self.constant(name, content.tensor), *coding, dtype != UINT8)

    def hold(self, name: str, content: Int8TensorCPU | PackedWeight) -> None:
        parts: Any
        if isinstance(content, PackedWeight):
            bias = None if content.bias is None else self._parts(name, content.bias)
            parts = Packed(self._parts(name, content.weight), bias, content.by_row)
        else:
            parts = self._parts(name, content)
        self.held[name] = parts

    def cast(self, x: str, dtype: Any = FLOAT32) -> str:
        return self.add("Cast", x, to=CODES[dtype])

    def floats(self, x: Coded | str) -> str:
        if isinstance(x, str):
            return x
        if x.is_wide:
            return self.add("Mul", self.add("Sub", self.cast(x.data), self.cast(x.zero)), x.scale)
        return self.add("DequantizeLinear", x.data, x.scale, x.zero)

    def quantized(self, x: str, scale: str, zero: str) -> Coded:
        return Coded(self.add("QuantizeLinear", x, scale, zero), scale, zero)

    def quantized_to_range(self, x: str) -> Coded:
        data, scale, zero = (self.name_after(x) for _ in range(3))
        self.write(make_operator("DynamicQuantizeLinear", [x], [data, scale, zero]))
        return Coded(data, scale, zero)

    def rounded_by_row(self, w: str) -> str:
        """Floats that went through 8 bits, with a range for each index of their first axis."""
        rows, half = self.add("Flatten", w), self.constant(w, np.array(0.5, FLOAT32))
        above, below = (self.add("Relu", self.add("ReduceBackMax", x)) for x in (rows, self.add("Negative", rows)))
        scale = self.add("Clip", self.add("Scale", self.add("Add", above, below), scale=1 / 255), min=1e-30)

        def nearest(steps: str) -> str:
            return self.cast(self.add("Clip", self.add("Add", steps, half), min=0.0, max=255.0), UINT8)

        zero, steps = nearest(self.add("Div", below, scale)), self.add("Div", w, scale, broadcast=1, axis=0)
        data = nearest(self.add("Add", steps, self.cast(zero), broadcast=1, axis=0))
        return self.add("DequantizeLinear", data, scale, zero, axis=0)


class SpeltOperator(BlobOperator):
    """An operator that is defined by its spelling. A Predictor spells its whole net; a workspace compiles each one."""

    keeps_to_its_blobs = True

    def spell(self, spelling: Spelling) -> None:
        """Adds its operators, and holds the outputs that are Int8 blobs."""
        raise NotImplementedError

    def prepare(self, scope: Scope) -> Action:
        return _Compiled(self, scope)


def _stamp(content: object) -> Hashable:
    """Differs once the values may have changed."""
    if not isinstance(content, Tensor):
        return content
    return object() if content.storage and content.storage.volatile else (content, content.data_ptr, content.version)


class _Compiled:
    """One operator in a workspace. Its inputs' codings and its weights are constants, until they are seen to change."""

    def __init__(self, operator: SpeltOperator, scope: Scope) -> None:
        self._operator, self._scope, self._definition = operator, scope, operator.definition
        self._names = list(self._definition.input)
        self._weights = {name for at, name in enumerate(self._names) if at in operator.parameters}
        self._changing: set[tuple[str, str]] = set()
        self._facts: dict[tuple[str, str], Hashable] = {}
        self._held: dict[str, Coded | Packed] = {}
        self._results: dict[str, Coded | Packed] = {}
        self._function: TensorFunction | None = None

    def _facts_of(self, contents: Mapping[str, Any]) -> dict[tuple[str, str], Hashable]:
        """What the compiled function takes for granted."""
        facts: dict[tuple[str, str], Hashable] = {}
        for name, content in contents.items():
            is_coded = isinstance(content, Int8TensorCPU)
            facts[name, "kind"] = content.tensor.dtype.name if is_coded else isinstance(content, Tensor) or content
            if is_coded:
                facts[name, "coding"] = content.scale, content.zero_point
            if name in self._weights:
                facts[name, "data"] = _stamp(content)
        return {key: fact for key, fact in facts.items() if key not in self._changing}

    def _fed(self, contents: Mapping[str, Any]) -> dict[str, Tensor]:
        fed = {}
        for name, content in contents.items():
            held, is_fixed = self._held.get(name), (name, "data") in self._facts
            if held is None and not is_fixed:
                fed[name] = content
            if isinstance(held, Coded) and not is_fixed:
                fed[held.data] = content.tensor
            if isinstance(held, Coded) and (name, "coding") in self._changing:
                fed[held.scale] = tensor_of(np.array(content.scale, FLOAT32))
                fed[held.zero] = tensor_of(np.array(content.zero_point, content.tensor.dtype))
        return fed

    def _compile(self, contents: Mapping[str, Any], facts: Mapping[tuple[str, str], Hashable]) -> TensorFunction:
        self._function = None
        changed = {key for key in facts.keys() & self._facts.keys() if facts[key] != self._facts[key]}
        self._changing.update(key for key in changed if key[1] != "kind")
        self._facts = self._facts_of(contents)
        spelling = Spelling([*self._names, *self._definition.output])
        for name, content in contents.items():
            if not isinstance(content, Tensor):
                spelling.hold(name, content)
            elif (name, "data") in self._facts:
                spelling.tensors[name] = content.clone()
        self._held = dict(spelling.held)
        self._operator.spell(spelling)
        self._results = spelling.held
        outputs = [part for name in self._definition.output for part in self._result_parts(name)]
        fed = self._fed(contents)
        constants = {name: tensor for name, tensor in spelling.tensors.items() if name not in fed}
        self._function = self._scope.compile(spelling.operators, constants, outputs)
        return self._function

    def _result_parts(self, name: str) -> Sequence[str]:
        held = self._results.get(name)
        return held[:3] if isinstance(held, Coded) else [name]

    def __call__(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        contents = {name: content_of(blob, name) for name, blob in zip(self._names, inputs)}
        facts = self._facts_of(contents)
        function = self._function if self._function and facts == self._facts else self._compile(contents, facts)
        results = function(self._fed(contents))
        for name, blob in zip(self._definition.output, outputs):
            data, *coding = (results[part] for part in self._result_parts(name))
            blob.reset(Int8TensorCPU(data, *(_array(part).item() for part in coding)) if coding else data)


def content_of(blob: Blob, name: str) -> Any:
    """Raises unless it is a tensor, an Int8 tensor or packed weights."""
    if not (blob.is_type(Int8TensorCPU) or blob.is_type(PackedWeight)):
        spec_of(blob, name)
    return blob.get()
