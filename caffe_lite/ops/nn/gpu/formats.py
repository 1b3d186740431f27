"""The formats of cuda/narrow.cuh, in which products and attention read their operands."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.engines.halves import FORMATS
from caffe_lite.ops.execution.gpu_arguments import Struct
from caffe_lite.ops.execution.gpu_launches import Launches
from caffe_lite.ops.schema.dtypes import FLOAT32

_SUFFIXES = {FLOAT32: "", **{dtype: f"_{name}" for name, dtype in FORMATS.items()}}


def source_for(plan: Launches, name: str, operand: Spec) -> str:
    """Each format has a source of its own, so that a net compiles only what it uses."""
    plan.expect(operand, *_SUFFIXES)
    return name + _SUFFIXES[operand.dtype]


def target(plan: Launches, y: Spec, start: int = 0) -> Struct:
    """`y` is float32, or has the operands' format."""
    return plan.at(y, start), y.dtype != FLOAT32
