"""The types of an exported model's inputs. Caffe2's nets don't declare them, so their readers have to tell."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from caffe_lite.graph.instructions import Instruction, walk
from caffe_lite.onnx.draft import Dims
from caffe_lite.ops.nn.linear import FC
from caffe_lite.ops.nn.window import ImageOperator, WindowOperator
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32, INT64, DType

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


def guess_types(names: Iterable[str], instructions: Sequence[Instruction]) -> dict[str, Type]:
    """Each from the first operator that takes only one kind of tensor there, looking past elementwise ones."""
    sources = {name: name for name in names}  # the input whose type each blob has
    types: dict[str, Type] = {}
    for instruction in walk(instructions):
        operator = instruction.operator
        for read, role in _roles(instruction).items():
            if read in sources and role in _BY_ROLE:
                types.setdefault(sources[read], _BY_ROLE[role])
        source = sources.get(instruction.reads[0]) if instruction.reads else None
        if source is not None and (found := _by_first_input(operator)):
            types.setdefault(source, found)
        for name in instruction.writes:
            sources.pop(name, None)
        if source is not None and operator.is_elementwise and operator.type != "Cast":
            sources.update(dict.fromkeys(instruction.writes, source))
    return types
