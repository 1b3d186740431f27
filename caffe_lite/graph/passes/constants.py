"""Constant folding: an operator on weights alone runs once."""

from __future__ import annotations

from collections.abc import Mapping

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.graph.allowance import Allowance
from caffe_lite.graph.segments import Instruction
from caffe_lite.ops import Spec
from caffe_lite.ops.binding import run_once, spec_of
from caffe_lite.ops.devices import binder_for


class Constants:
    """A Predictor's weights and what was computed from them. All of its plans and threads share one."""

    def __init__(self, weights: Mapping[str, Tensor], allowance: Allowance | None = None) -> None:
        self.weights, self._allowance = weights, allowance or Allowance()
        self._allowance.grant(sum(tensor.nbytes for tensor in weights.values()))
        self._folded: dict[object, list[Tensor]] = {}

    def spec(self, name: str, given: Mapping[str, Tensor]) -> Spec:
        """Of the tensor that is given under this name, or else of the weight."""
        return spec_of(Blob(given.get(name) or self.weights.get(name)), name)

    def fold(self, instruction: Instruction, inputs: list[Spec]) -> list[Spec] | None:
        """The operator's outputs, or None if they aren't constant or cost too much, and so are left to each run."""
        tensors = [spec.tensor for spec in inputs]
        if not instruction.operator.is_pure or any(tensor is None for tensor in tensors):
            return None
        key = instruction, *tensors
        if key not in self._folded:
            with instruction.place.blamed():
                cost = instruction.operator.cost(inputs)
            if not self._allowance.may_fold(cost):
                return None
            binder = binder_for(instruction.operator, instruction.place)
            with checked_at_end():
                outputs = run_once(binder, tensors, len(instruction.writes))
            self._allowance.spend(cost._replace(bytes_written=sum(tensor.nbytes for tensor in outputs)))
            self._folded.setdefault(key, outputs)
        return list(map(Spec.of, self._folded[key], instruction.writes))
