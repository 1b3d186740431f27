"""The formats of cuda/narrow.cuh, in which products and attention read their operands."""

from __future__ import annotations

import numpy as np

from caffe_lite.ops import Spec
from caffe_lite.ops.execution.gpu_arguments import Struct
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, UINT16, Array, DType

BFLOAT16 = UINT16  # its bits; no operator that a user can write takes this for a product
FORMATS = {"float16": FLOAT16, "bfloat16": BFLOAT16}
_SUFFIXES = {FLOAT32: "", **{dtype: f"_{name}" for name, dtype in FORMATS.items()}}


def narrowed(values: Array, dtype: DType) -> Array:
    """From float32, rounded as the kernels round."""
    if dtype != BFLOAT16:
        return values.astype(dtype)
    bits = values.view(np.uint32)
    return np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(dtype)


def widened(values: Array) -> Array:
    return (values.astype(np.uint32) << 16).view(FLOAT32) if values.dtype == BFLOAT16 else values.astype(FLOAT32)


def source_for(plan: Launches, name: str, operand: Spec) -> str:
    """Each format has a source of its own, so that a net compiles only what it uses."""
    plan.expect(operand, *_SUFFIXES)
    return name + _SUFFIXES[operand.dtype]


def target(plan: Launches, y: Spec, start: int = 0) -> Struct:
    """`y` is float32, or has the operands' format."""
    return plan.at(y, start), y.dtype != FLOAT32


def shapes_of(*operands: Spec) -> list[Spec]:
    """As float32, for asking a schema about sizes."""
    return [Spec(x.shape, FLOAT32, x.name) for x in operands]
