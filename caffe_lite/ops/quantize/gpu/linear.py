"""8-bit tensors, as in ONNX. The layers between them run in float32."""

from __future__ import annotations

from typing import TYPE_CHECKING

from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.gpu_arguments import divisor, launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.math.gpu.engines import launch_reduction, split_axes
from caffe_lite.ops.schema.dtypes import INT8

if TYPE_CHECKING:
    from caffe_lite.ops.quantize.linear import DequantizeLinear


@on_gpu("QuantizeLinear")
def quantize(op: Operator, plan: Launches, x: Spec, scale: Spec, zero: Spec) -> None:
    y = plan.outputs[0]
    launch_each(plan, "quantize_linear", "quantize", x.size, y, x, scale, zero, y.dtype == INT8, per_thread=4)


@on_gpu("DynamicQuantizeLinear")
def quantize_to_range(op: Operator, plan: Launches, x: Spec) -> None:
    coding = plan.outputs[1:]
    launch_reduction(plan, "quantize_linear", "find_coding", split_axes([x.size], [0]), *coding, x)
    quantize(op, plan, x, *coding)


@on_gpu("DequantizeLinear")
def dequantize(op: DequantizeLinear, plan: Launches, x: Spec, scale: Spec, zero: Spec) -> None:
    sizes, strides = (1, 1, 1), (0, 0, 0)
    if scale.rank:
        axis = x.axis(op.axis)
        sizes = x.size_from(axis + 1), x.shape[axis], op.block_size or 1
        strides = (scale.size_from(axis), scale.size_from(axis + 1), 1) if op.block_size else (0, 1, 0)
    blocks = *map(divisor, sizes), *strides
    launch_each(plan, "quantize_linear", "dequantize", x.size, blocks, plan.outputs[0], x, scale, zero, x.dtype == INT8)
