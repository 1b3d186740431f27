"""Fills. The random ones draw what the CPU draws for the same seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import launch_each
from caffe_lite.ops.execution.gpu_launches import Launches, on_gpu
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.tensor.gpu.moves import fill, strided_copy

if TYPE_CHECKING:
    from caffe_lite.ops.tensor.fills import ConstantFill, DiagonalFill, Float16ConstantFill
    from caffe_lite.ops.tensor.random_fills import UniformIntFill

_WORDS = 2**64


def _random_bits(key: int, index: int) -> int:
    """As in cuda/random.cuh."""
    bits = (key + (index + 1) * 0x9E3779B97F4A7C15) % _WORDS
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % _WORDS
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % _WORDS
    return bits ^ bits >> 31


def keys_from(stream: Array) -> Callable[[], np.uint64]:
    """The argument that gives a kernel a new key for each run, from a RandomOperator's stream."""

    def next_key() -> np.uint64:
        seed, taken = stream.tolist()
        stream[1] += 1
        return np.uint64(_random_bits(_random_bits(seed, 0), taken))

    return next_key


@on_gpu("ConstantFill", "Float16ConstantFill")
def constant(op: ConstantFill | Float16ConstantFill, plan: Launches, *inputs: Spec) -> None:
    y = plan.outputs[0]
    if len(inputs) < 2:
        fill(plan, y, op.item)
    else:
        strided_copy(plan, inputs[1], y, [y.size], [0], [1])


@on_gpu("DiagonalFill")
def diagonal(op: DiagonalFill, plan: Launches, *like: Spec) -> None:
    y = plan.outputs[0]
    plan.zero(y)
    strided_copy(plan, plan.table(op.item), y, [min(y.shape)], [0], [sum(y.strides)])


@on_gpu(*(f"GivenTensor{kind}Fill" for kind in ("", "Double", "Int16", "Int", "Int64", "Bool", "ByteStringToUInt8")))
def given(op: Any, plan: Launches, *like: Spec) -> None:
    plan.copy(plan.table(op.items), plan.outputs[0])


@on_gpu("Range", "RangeFill")
def ramp(op: Any, plan: Launches, *inputs: Spec) -> None:
    y = plan.outputs[0]
    start, _, step = np.array(op.terms(*inputs) if op.type == "Range" else [0, 0, 1], y.dtype)
    launch_each(plan, "tensor_fill", f"ramp_{y.dtype.name}", y.size, y, start, step)


@on_gpu("UniformFill", "Float16UniformFill", "XavierFill", "RandomUniform")
def uniform(op: Any, plan: Launches, *inputs: Spec) -> None:
    y, bounds = plan.outputs[0], map(np.float64, op.bounds(*inputs))
    launch_each(plan, "tensor_fill", f"uniform_{y.dtype.name}", y.size, y, keys_from(op.stream), *bounds)


@on_gpu("UniformIntFill")
def uniform_integers(op: UniformIntFill, plan: Launches, *inputs: Spec) -> None:
    y, (low, high) = plan.outputs[0], op.bounds(*inputs)
    choices = max(high - low + 1, 1)
    last_fair = np.uint64(_WORDS - 1 - _WORDS % choices)
    launch_each(plan, "tensor_fill", "uniform_int32", y.size, y, keys_from(op.stream), low, choices, last_fair)


@on_gpu("GaussianFill", "MSRAFill", "RandomNormal")
def gaussian(op: Any, plan: Launches, *like: Spec) -> None:
    y, moments = plan.outputs[0], map(np.float64, op.distribution(*like))
    launch_each(plan, "tensor_fill", "gaussian", y.size, y, keys_from(op.stream), *moments, per_thread=2)
