"""Net: a NetDef's operators as steps on a workspace's blobs."""

from __future__ import annotations

from caffe_lite._ext.executor import Program, Step
from caffe_lite.ops import BlobOperator, OperatorError, registry
from caffe_lite.ops.binding import Binding, FixedBinder, OperatorBinder, Place
from caffe_lite.ops.devices import on_net_device
from caffe_lite.ops.operator import Scope
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.locks import Lock


def make_step(definition: caffe2_pb2.OperatorDef, place: Place, scope: Scope) -> Step:
    """The inputs must exist in the scope; the outputs are created."""
    operator = registry.create(definition)
    inputs = []
    for name in definition.input:
        if (blob := scope.find_blob(name)) is None:
            raise OperatorError(f"input {name!r} does not exist in the workspace")
        inputs.append(blob)
    outputs = [scope.create_blob(name) for name in definition.output]
    if isinstance(operator, BlobOperator):
        return Step(FixedBinder(Binding(operator.prepare(scope)), place), inputs, outputs)
    return Step(OperatorBinder(operator, place), inputs, outputs)


class Net:
    """Runs its operators in order, whatever the net's `type`. Every blob stays fetchable."""

    def __init__(
        self,
        definition: caffe2_pb2.NetDef,
        scope: Scope,
        lock: Lock,
        *,
        lone: bool = False,
        flush_denormals: bool = False,
    ) -> None:
        """`definition` must not change afterwards. `lone` leaves the net out of the messages about its one operator."""
        self.definition, self._lock = definition, lock
        steps = []
        for index, operator in enumerate(definition.op):
            place = Place(operator, None if lone else definition.name, index)
            with place.blamed():
                steps.append(make_step(on_net_device(operator, definition), place, scope))
        self._program = Program(steps, flush_denormals)

    def run(self, times: int = 1) -> None:
        with self._lock:
            self._program.run(times)
