"""The types of an exported model's inputs. Caffe2's nets don't declare them, so their readers have to tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.graph.segments import Instruction, walk
from caffe_lite.onnx.draft import Dims
from caffe_lite.ops.dtypes import FLOAT32, INT32, INT64, DType
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.nn.window import ImageOperator, WindowOperator

Type = tuple[DType | None, Dims | None]

# By an input's name in an operator's schema.
_BY_ROLE: dict[str, Type] = {
    "indices": (INT64, (None,)),
    "lengths": (INT32, (None,)),
    "segment_ids": (INT32, (None,)),
    "weights": (FLOAT32, (None,)),
    "im_info": (FLOAT32, (None, 3)),
    "rois": (FLOAT32, (None, 5)),
}


def _roles(instruction: Instruction) -> dict[str, str]:
    return dict(zip(instruction.reads, (role.rstrip("?*+") for role in instruction.operator.inputs.split())))


def _by_first_input(operator: Any) -> Type | None:
    if isinstance(operator, FC) and operator.axis == 1:
        return FLOAT32, (None, None)
    if isinstance(operator, WindowOperator):
        sides = int(operator.type[-2]) if operator.type.endswith("D") else len(operator.kernels) or 2
        return FLOAT32, (None,) * (2 + sides)
    return (FLOAT32, (None,) * 4) if isinstance(operator, ImageOperator) else None


def guess_type(name: str, instructions: Sequence[Instruction]) -> Type:
    """From the first operator that takes only one kind of tensor there, looking past elementwise ones."""
    names = {name}
    for instruction in walk(instructions):
        operator, leads = instruction.operator, not names.isdisjoint(instruction.reads[:1])
        for read, role in _roles(instruction).items():
            if read in names and role in _BY_ROLE:
                return _BY_ROLE[role]
        if leads and (found := _by_first_input(operator)):
            return found
        names.difference_update(instruction.writes)
        if leads and operator.is_elementwise and operator.type != "Cast":
            names.update(instruction.writes)
    return None, None
