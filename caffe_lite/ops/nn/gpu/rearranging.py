"""Operators that only move an image's items."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.engines.copies import to_channels_first, to_channels_last
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.tensor.gpu.moves import transpose

if TYPE_CHECKING:
    from caffe_lite.ops.nn.rearranging import ChannelShuffle


@on_gpu("NCHW2NHWC", "NHWC2NCHW")
def switch_order(op: Operator, plan: Launches, x: Spec) -> None:
    transpose(plan, x, (to_channels_last if op.type == "NCHW2NHWC" else to_channels_first)(x.rank), plan.outputs[0])


@on_gpu("ChannelShuffle", "ChannelShuffleGradient")
def shuffle(op: ChannelShuffle, plan: Launches, x: Spec) -> None:
    transpose(plan, x.viewed(*op.layout(x)), (0, 2, 1, 3), plan.outputs[0])
