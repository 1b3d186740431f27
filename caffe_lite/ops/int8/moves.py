"""Operators that move an Int8 tensor's items. By default the result has the input's scale and zero point."""

from __future__ import annotations

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops import Spec, arg, register, require
from caffe_lite.ops.engines.spelling import Spelling
from caffe_lite.ops.int8.base import Int8Operator
from caffe_lite.ops.schema.dtypes import INT64
from caffe_lite.proto.arguments import make_operator


class _Move(Int8Operator):
    coded_inputs, keeps_coding = 1, True


@register()
class Int8ChannelShuffle(_Move):
    """ChannelShuffle of an Int8 tensor."""

    float_type = "ChannelShuffle"


@register()
class Int8Flatten(_Move):
    """Flatten of an Int8 tensor."""

    float_type = "Flatten"


@register()
class Int8Transpose(_Move):
    """Transpose of an Int8 tensor."""

    float_type = "Transpose"


@register()
class Int8Reshape(_Move):
    """Reshape of an Int8 tensor."""

    float_type, inputs, outputs = "Reshape", "data new_shape?", "reshaped old_shape?"


@register()
class Int8Gather(_Move):
    """Gather from an Int8 tensor."""

    float_type, inputs, needs_dnnlowp = "Gather", "data indices", True


@register()
class Int8Slice(_Move):
    """Slice of an Int8 tensor, or its part along the one axis `dim`."""

    float_type, inputs = "Slice", "X starts? ends?"
    dim: int | None = arg(None, "Instead of `starts` and `ends`: the axis to cut.")
    start_idx: int = arg(0, "The first position along `dim`.")
    end_idx: int = arg(-1, "The position after the last; -1 is the end.")

    def float_arguments(self) -> dict[str, object]:
        if self.dim is None:
            return {}
        require(0 <= self.dim < RANK_LIMIT, f"dim cannot be {self.dim}")
        return {"starts": [*[0] * self.dim, self.start_idx], "ends": [*[-1] * self.dim, self.end_idx]}


@register()
class Int8Concat(Int8Operator):
    """Concat of Int8 tensors. With neither `axis` nor `order`, the default engine joins them along axis 0."""

    float_type, inputs, outputs, keeps_coding = "Concat", "X+", "joined split_info?", True
    axis: int | None
    order: str | None

    @property
    def takes_coding_of_input(self) -> bool:
        return self.Y_scale is None and not self.is_dnnlowp

    def float_arguments(self) -> dict[str, object]:
        if self.axis is not None:
            return {"order": None}
        return {} if self.order or self.is_dnnlowp else {"axis": 0}


@register()
class Int8ResizeNearest(_Move):
    """ResizeNearest of an Int8 tensor, whose channels are last by default."""

    float_type = "ResizeNearest"
    defaults = MappingProxyType({"order": "NHWC"})
    order: str
    output_size: tuple[int, ...] = arg((), "Instead of the scales: the result's height and width.")

    def check_arguments(self) -> None:
        super().check_arguments()
        size = list(self.output_size)
        require(not size or (len(size) == 2 and min(size) > 0), f"output_size must be a height and a width, not {size}")

    def infer(self, *inputs: Spec) -> list[Spec]:
        (y,) = super().infer(*inputs)
        shape, first = list(y.shape), 1 if self.order.upper() == "NHWC" else 2
        shape[first : first + len(self.output_size)] = self.output_size
        return [Spec(shape, y.dtype)]

    def compute(self, spelling: Spelling, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        if not self.output_size:
            super().compute(spelling, inputs, outputs)
            return
        size = spelling.constant(outputs[0], np.array(self.output_size, INT64))
        rule = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        spelling.write(
            make_operator("Interpolate", [*inputs, size], outputs, {"order": self.order, "axes": [2, 3], **rule})
        )
