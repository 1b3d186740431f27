"""Int8Operator: a float operator on what its inputs stand for, with the result rounded once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from typing import Any, ClassVar

from caffe_lite.ops import Operator, OperatorError, Spec, arg, require
from caffe_lite.ops.engines.spelling import Coded, Packed, Spelling, SpeltOperator
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.arguments import Argument
from caffe_lite.ops.schema.dtypes import FLOAT32, UINT8
from caffe_lite.ops.schema.int8_tensor import check_coding
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument


class Int8Operator(SpeltOperator):
    """It takes the arguments of the float operator `float_type` too."""

    float_type: ClassVar[str] = "Copy"
    defaults: ClassVar[Mapping[str, object]] = {}  # where they differ from that one's
    coded_inputs: ClassVar[int | None] = None  # how many of the leading inputs are Int8 blobs; by default all
    coded_outputs: ClassVar[int] = 1  # likewise
    keeps_coding: ClassVar[bool] = False  # whether the result's values are among the input's
    needs_dnnlowp: ClassVar[bool] = False  # whether Caffe2 has it for those engines alone

    Y_scale: float | None = arg(
        None, "The result's scale. By default 1, or for a DNNLOWP engine what spans the result."
    )
    Y_zero_point: int = arg(0, "The result's zero point, from 0 to 255.")
    dequantize_output: bool = arg(False, "For a DNNLOWP engine: whether the result is a float32 tensor.")

    @classmethod
    @cache
    def arguments(cls) -> dict[str, Argument]:
        found = {**(registry.find(cls.float_type) or Operator).arguments(), **super().arguments()}
        for name in cls.defaults.keys() & found.keys():
            found[name] = copy(found[name])
            found[name].default = cls.defaults[name]
        return found

    def check_arguments(self) -> None:
        engine = registry.dnnlowp_engine(self.definition)
        if engine.endswith("_16"):
            raise OperatorError(f"engine {engine} has 16-bit activations, which are not supported")
        self.is_dnnlowp, self.is_rowwise = bool(engine) or self.needs_dnnlowp, "ROWWISE" in engine
        self.gives_floats = self.is_dnnlowp and self.dequantize_output
        if not self.gives_floats:
            check_coding(UINT8, 1 if self.Y_scale is None else self.Y_scale, self.Y_zero_point)
        registry.create(self.float_definition(self.definition.input, self.definition.output))

    def float_arguments(self) -> dict[str, object]:
        """Those that the float operator gets in place of the definition's. None leaves one out."""
        return {name: getattr(self, name) for name in self.defaults}

    def float_definition(self, inputs: Sequence[str], outputs: Sequence[str]) -> caffe2_pb2.OperatorDef:
        changed = self.float_arguments()
        arguments = [given for given in self.definition.arg if given.name not in changed]
        arguments += [make_argument(name, value) for name, value in changed.items() if value is not None]
        return caffe2_pb2.OperatorDef(type=self.float_type, input=inputs, output=outputs, arg=arguments)

    @cached_property
    def _float_operator(self) -> Operator:
        return registry.create(self.float_definition(self.definition.input, self.definition.output))

    def _is_coded(self, at: int) -> bool:
        return self.coded_inputs is None or at < self.coded_inputs

    def _float_specs(self, inputs: Sequence[Spec]) -> list[Spec]:
        return [Spec(x.shape, FLOAT32, x.name) if self._is_coded(at) else x for at, x in enumerate(inputs)]

    def infer(self, *inputs: Spec) -> list[Spec]:
        """An Int8 blob has the Spec of its integers."""
        found = self._float_operator.infer_all(self._float_specs(inputs))
        count = 0 if self.gives_floats else self.coded_outputs
        return [Spec(y.dims, UINT8) for y in found[:count]] + found[count:]

    def flops(self, *inputs: Spec) -> int:
        return self._float_operator.flops(*self._float_specs(inputs))

    def operand(self, spelling: Spelling, at: int) -> Coded | str:
        name = self.definition.input[at]
        held = spelling.held.get(name, name)
        if isinstance(held, Packed):
            raise OperatorError(f"input {name!r} holds packed weights, which it cannot take there")
        if not self._is_coded(at):
            require(isinstance(held, str), f"input {name!r} holds an Int8 tensor, not a plain one")
        elif isinstance(held, str):
            require(self.is_dnnlowp, f"input {name!r} is not an Int8 tensor; Int8Quantize makes one")
        return held

    def float_inputs(self, spelling: Spelling) -> list[str]:
        return [spelling.floats(self.operand(spelling, at)) for at in range(self.input_count)]

    def compute(self, spelling: Spelling, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        spelling.write(self.float_definition(inputs, outputs))

    def _rounded(self, spelling: Spelling, y: str) -> Coded:
        x: Any = spelling.held.get(self.definition.input[0])
        if self.keeps_coding and isinstance(x, Coded) and not x.is_wide and self.takes_coding_of_input:
            return spelling.quantized(y, x.scale, x.zero)
        if self.Y_scale is None and self.is_dnnlowp:
            return spelling.quantized_to_range(y)
        return spelling.quantized(y, *spelling.coding(y, self.Y_scale or 1, self.Y_zero_point))

    @property
    def takes_coding_of_input(self) -> bool:
        return self.Y_scale is None or self.is_dnnlowp

    def is_float_result(self, spelling: Spelling) -> bool:
        return self.gives_floats

    def spell(self, spelling: Spelling) -> None:
        names, count = self.definition.output, 0 if self.is_float_result(spelling) else self.coded_outputs
        unrounded = [spelling.name_after(name) for name in names[:count]]
        self.compute(spelling, self.float_inputs(spelling), [*unrounded, *names[count:]])
        results = [self._rounded(spelling, y) for y in unrounded[:1]]
        results += [spelling.quantized_to_range(y) for y in unrounded[1:]]
        for written in names:
            spelling.held.pop(written, None)
        spelling.held.update(zip(names, results))


class ThenRelu(Int8Operator):
    def compute(self, spelling: Spelling, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().compute(spelling, inputs, [before := spelling.name_after(outputs[0])])
        spelling.write(caffe2_pb2.OperatorDef(type="Relu", input=[before], output=outputs))
