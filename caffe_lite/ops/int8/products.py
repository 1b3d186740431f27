"""Convolutions and products on Int8 blobs, and their packed weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.engines.spelling import Coded, Packed, Spelling, content_of
from caffe_lite.ops.int8.base import Int8Operator, ThenRelu
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.int8_tensor import PackedWeight
from caffe_lite.ops.schema.operator import Scope

_BY_ROW = "For float32 weights: whether each output gets a scale of its own."


class _Product(Int8Operator):
    inputs = "X filter bias?"
    parameters = (1, 2)
    quantize_groupwise: bool = arg(False, _BY_ROW)
    quantize_channelwise: bool = arg(False, _BY_ROW)

    def _bias(self, spelling: Spelling, x: Coded, w: Coded | str) -> str:
        name = self.definition.input[2]
        held = spelling.held.get(name)
        bias = held.bias if isinstance(held, Packed) else self.operand(spelling, 2)
        if bias is None:
            raise OperatorError(f"input {name!r} was packed without a bias")
        if isinstance(bias, Coded) and bias.is_wide and isinstance(w, Coded) and not self.is_dnnlowp:
            bias = bias._replace(scale=spelling.add("Mul", x.scale, w.scale))
        return spelling.floats(bias)

    def float_inputs(self, spelling: Spelling) -> list[str]:
        x, held = self.operand(spelling, 0), spelling.held.get(self.definition.input[1])
        x = x if isinstance(x, Coded) else spelling.quantized_to_range(x)
        w = held.weight if isinstance(held, Packed) else self.operand(spelling, 1)
        by_row = self.is_rowwise or self.quantize_groupwise or self.quantize_channelwise
        if isinstance(w, str):
            by_row = held.by_row if isinstance(held, Packed) else by_row
            w = spelling.rounded_by_row(w) if by_row else spelling.quantized_to_range(w)
        return [spelling.floats(x), spelling.floats(w), *([self._bias(spelling, x, w)] if self.input_count > 2 else [])]


@register()
class Int8Conv(_Product):
    """Conv of Int8 tensors. The default engine takes an int32 bias to count steps of X's scale times the filter's."""

    float_type = "Conv"


@register()
class Int8ConvRelu(ThenRelu, Int8Conv):
    """Int8Conv, with a Relu before the rounding."""


@register()
class Int8ConvTranspose(_Product):
    """ConvTranspose of Int8 tensors, with the bias as in Int8Conv."""

    float_type = "ConvTranspose"


@register()
class Int8FC(_Product):
    """FC of Int8 tensors, with the bias as in Int8Conv."""

    float_type, inputs = "FC", "X W b"


@register()
class Int8FCRelu(ThenRelu, Int8FC):
    """Int8FC, with a Relu before the rounding."""

    needs_dnnlowp = True


@register("Int8FCPackWeight", "Int8ConvPackWeight")
class Int8PackWeight(BlobOperator):
    """Weights, as float32 or an Int8 tensor, in a blob that Int8FC or Int8Conv takes for its weights and its bias."""

    inputs, outputs = "W bias?", "packed"
    keeps_to_its_blobs = True
    quantize_groupwise: bool = arg(False, _BY_ROW)
    quantize_channelwise: bool = arg(False, _BY_ROW)

    def infer(self, w: Spec, *bias: Spec) -> Spec:
        return Spec(w.shape, w.dtype)

    def prepare(self, scope: Scope) -> Action:
        is_rowwise = "ROWWISE" in registry.dnnlowp_engine(self.definition)
        by_row = is_rowwise or self.quantize_groupwise or self.quantize_channelwise

        def own(blob: Blob, name: str) -> Any:
            content = content_of(blob, name)
            require(not isinstance(content, PackedWeight), f"input {name!r} is packed already")
            return content.clone() if isinstance(content, Tensor) else content

        def pack(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            w, bias, *_ = *map(own, inputs, self.definition.input), None
            outputs[0].reset(PackedWeight(w, bias, by_row))

        return pack
