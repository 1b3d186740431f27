"""Constant folding: an operator on weights alone runs once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.graph.budget import FoldingBudget
from caffe_lite.graph.instructions import Instruction
from caffe_lite.graph.passes.fake_quantization import as_integers
from caffe_lite.graph.weights import FEWEST_DROPPED, DequantizedWeight, Weight, WidenedWeight
from caffe_lite.ops import Operator, Spec
from caffe_lite.ops.execution.binding import run_once
from caffe_lite.ops.execution.devices import binder_for
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32


def _widens(operator: Operator, x: Spec) -> bool:
    return operator.type == "Cast" and x.dtype == FLOAT16 and operator.infer_all([x])[0].dtype == FLOAT32


def fold(instruction: Instruction, inputs: Sequence[Spec], budget: FoldingBudget) -> list[Weight] | None:
    """The operator's outputs, or None if they aren't constant or cost too much, and so are left to each run."""
    if not instruction.operator.is_pure or not all(spec.is_constant for spec in inputs):
        return None
    with instruction.place.blamed():
        cost = instruction.operator.cost(inputs)
    if inputs and isinstance(x := inputs[0], Weight) and x.size >= FEWEST_DROPPED and _widens(instruction.operator, x):
        return [WidenedWeight(x, instruction.writes[0])]
    if instruction.operator.type == "DequantizeLinear" and inputs[0].rank > 1:
        return [DequantizedWeight(instruction.operator, inputs, instruction.writes[0])]
    if not budget.may_fold(cost):
        return None
    binder = binder_for(instruction.operator, instruction.place)
    with checked_at_end():
        outputs = run_once(binder, [spec.tensor for spec in inputs], len(instruction.writes))
    budget.spend(cost._replace(bytes_written=sum(tensor.nbytes for tensor in outputs)))
    return as_integers(instruction.operator, inputs, list(map(Weight, outputs, instruction.writes)))


class Constants:
    """A Predictor's weights and what was computed from them. All of its graphs and threads share one."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.weights = {name: Weight(tensor, name) for name, tensor in tensors.items()}
        self._budget = FoldingBudget()
        self._budget.grant(sum(tensor.nbytes for tensor in tensors.values()))
        self._folded: dict[object, list[Weight]] = {}

    def fold(self, instruction: Instruction, inputs: Sequence[Spec]) -> list[Weight] | None:
        key = instruction, *inputs
        if key not in self._folded and (outputs := fold(instruction, inputs, self._budget)) is not None:
            self._folded[key] = outputs
        return self._folded.get(key)
