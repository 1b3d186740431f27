"""Constant folding: an operator on weights alone runs once."""

from __future__ import annotations

from collections.abc import Mapping

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.graph.segments import Instruction
from caffe_lite.ops import Spec
from caffe_lite.ops.devices import binder_for


class Constants:
    """A Predictor's weights and what was computed from them. All of its plans and threads share one."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = weights
        self._folded: dict[object, list[Tensor]] = {}

    def fold(self, instruction: Instruction, inputs: list[Spec]) -> list[Spec] | None:
        """The operator's outputs, or None if they aren't constant."""
        tensors = [spec.tensor for spec in inputs]
        if not instruction.operator.is_pure or any(tensor is None for tensor in tensors):
            return None
        key = instruction, *tensors
        if key not in self._folded:
            outputs = [Blob() for _ in instruction.writes]
            with checked_at_end():
                Program([Step(binder_for(instruction.operator, instruction.place), map(Blob, tensors), outputs)]).run()
            self._folded.setdefault(key, [blob.get() for blob in outputs])
        return list(map(Spec.of, self._folded[key], instruction.writes))
