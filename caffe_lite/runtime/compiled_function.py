"""CompiledFunction: a few operators, compiled to run inside another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.compiler import CompiledNet
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.int8 import instruction_for
from caffe_lite.ops import Operator
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.runtime.session import Session


class _Inside(OperatorLocation):
    """The outer operator words the failure."""

    def failure(self, error: Exception) -> Exception:
        return error


class CompiledFunction:
    """For one thread at a time. Its results are tensors that nothing else holds."""

    def __init__(
        self, operators: Sequence[Operator], constants: Mapping[str, Tensor], outputs: Sequence[str], scope: Scope
    ) -> None:
        instructions = [instruction_for(operator, _Inside(operator.definition)) for operator in operators]
        self._constants, self._outputs = constants, outputs
        self._session = Session(CompiledNet(instructions, outputs, Constants(constants)), scope, BlobLock())

    def __call__(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        outer = observer_scope.set(None)
        try:
            fresh = self._session.run(tensors)
        finally:
            observer_scope.reset(outer)
        values = {**self._constants, **tensors}
        return {name: fresh[name] if name in fresh else values[name].clone() for name in self._outputs}
