"""Spells a net's operators on Int8 blobs as plain ones, of which the compiler makes integer layers."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.instructions import Instruction
from caffe_lite.ops import Operator, OperatorError
from caffe_lite.ops.engines.spelling import Spelling, SpeltOperator
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema.int8_tensor import Int8TensorCPU, PackedWeight


class SpeltNet(NamedTuple):
    instructions: tuple[Instruction, ...]
    tensors: dict[str, Tensor]  # its constants
    weights: frozenset[str]  # the blobs that are among those under other names

    def takes(self, inputs: Mapping[str, Any]) -> bool:
        return self.weights.isdisjoint(inputs) and all(isinstance(x, Tensor) for x in inputs.values())


def instruction_for(operator: Operator, place: OperatorLocation) -> Instruction:
    return Instruction(operator, place, tuple(operator.definition.input), tuple(operator.definition.output))


def spell_int8(
    instructions: Sequence[Instruction], contents: Mapping[str, object], outputs: Collection[str]
) -> SpeltNet | None:
    """`contents` is what the init net made. None unless Int8 blobs pass only from one such operator to another."""
    others = [each for each in instructions if not isinstance(each.operator, SpeltOperator)]
    if len(others) == len(instructions) or any(each.is_on_blobs or each.branches or each.loop for each in others):
        return None
    written = {name for each in instructions for name in each.writes}
    spelling = Spelling([*contents, *written, *(name for each in instructions for name in each.reads)])
    for name, content in contents.items():
        if isinstance(content, Int8TensorCPU | PackedWeight):
            spelling.hold(name, content)
    weights, spelt = frozenset(spelling.held), list[Instruction]()
    for each in instructions:
        if isinstance(each.operator, SpeltOperator):
            try:
                each.operator.spell(spelling)
            except OperatorError:  # an input may yet be fed as an Int8 tensor; if not, the run raises this
                return None
            spelt += [instruction_for(operator, each.place) for operator in spelling.operators]
            spelling.operators.clear()
        elif spelling.held.keys().isdisjoint(each.reads):
            spelt.append(each)
            for name in each.writes:
                spelling.held.pop(name, None)
        else:
            return None
    is_plain = weights.isdisjoint(written) and spelling.held.keys().isdisjoint(outputs)
    return SpeltNet(tuple(spelt), spelling.tensors, weights) if is_plain else None
