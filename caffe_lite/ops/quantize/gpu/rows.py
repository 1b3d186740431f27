"""Row-wise quantization, the bags that read its rows, and conversions to and from float16."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import NO_CHECK, ceil_div, divisor, integers, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_lines
from caffe_lite.ops.quantize.fused import DEFINED, LAYOUTS, Fuse, FusedBags, Layout, PrunedBags, Unfuse
from caffe_lite.ops.quantize.half import LARGEST_HALF
from caffe_lite.ops.ragged.gpu.segments import bags

if TYPE_CHECKING:
    from caffe_lite.ops import Operator
    from caffe_lite.ops.quantize.half import FloatToHalf

on_gpu(*DEFINED[FusedBags], *DEFINED[PrunedBags])(bags)


def _suffix(layout: Layout, plain: Spec) -> str:
    return f"{layout.bits}_{layout.coefficient.name}_{plain.dtype.name}"


@on_gpu(*(name for name in DEFINED[Fuse] if "Fake" not in name))  # those write their codes in the 8-bit layout
def fuse(op: Fuse, plan: Launches, x: Spec) -> None:
    layout = x.size_to(x.rank - 1), ceil_div(x.shape[-1], 4), 1
    launch_lines(plan, "quantize", f"fuse_{_suffix(op.layout, x)}", layout, x.shape[-1], plan.outputs[0], x)


@on_gpu(*DEFINED[Unfuse], "GatherFused8BitRowwise")
def unfuse(op: Any, plan: Launches, fused: Spec, indices: Spec | None = None) -> None:
    y = plan.outputs[0]
    kernel, fours = f"unfuse_{_suffix(LAYOUTS[8] if indices else op.layout, y)}", ceil_div(y.shape[-1], 4)
    check = plan.check(indices, "index {} is out of range for {} rows") if indices else NO_CHECK
    rows = fused, fused.size_to(fused.rank - 1), y.shape[-1], divisor(fours), integers(indices), check
    launch_each(plan, "quantize", kernel, y.size_to(y.rank - 1) * fours, rows, y)


@on_gpu("FloatToHalf")
def to_half(op: FloatToHalf, plan: Launches, x: Spec) -> None:
    limit = LARGEST_HALF if op.clip else math.inf
    launch_each(plan, "quantize", "float_to_half", x.size, plan.outputs[0], x, limit, per_thread=4)


@on_gpu("HalfToFloat")
def from_half(op: Operator, plan: Launches, x: Spec) -> None:
    launch_each(plan, "quantize", "half_to_float", x.size, plan.outputs[0], x, per_thread=4)
