"""The parts of a split model, ready to run. Each takes its inputs from a call's values, and adds its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.feeding import borrow, first_overlap
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.delegates.providers import cause_of
from caffe_lite.graph.compiler import CompiledNet
from caffe_lite.ops.execution.binding import Binding, FixedBinder, OperatorLocation
from caffe_lite.ops.execution.observer_scope import Work, observer_scope
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.operator import Action, BlobOperator, Cost, Scope
from caffe_lite.ops.schema.spec import Spec, tensor_of
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.session import Session

HERE, UNDECIDED = "caffe_lite", "undecided"


class Assignment(NamedTuple):
    """An operator of `model.net`, or of a branch in it. `cause` says why the delegate doesn't run it."""

    place: OperatorLocation
    cause: str = ""

    @property
    def type(self) -> str:
        return self.place.definition.type

    @property
    def name(self) -> str:
        return self.place.name


class Part(NamedTuple):
    """`runs_on` is the providers' names, "caffe_lite", or "undecided" until a call has told its inputs' types."""

    runs_on: str
    operators: list[Assignment]
    inputs: list[str]
    outputs: list[str]
    conditions: tuple[tuple[str, bool], ...] = ()  # inside Ifs: their blobs, and the values for which it runs


@dataclass
class Values:
    """Of one call. The memory of a `fresh` tensor or of one of the `arrays` may go to the caller."""

    tensors: dict[str, Any]
    fresh: dict[str, Tensor] = field(default_factory=dict)
    arrays: dict[str, tuple[Tensor, Array]] = field(default_factory=dict)


class LocalPart:
    def __init__(self, summary: Part, net: CompiledNet, workspace: Scope, compiling: BlobLock) -> None:
        self.summary, self._net, self._workspace, self._compiling = summary, net, workspace, compiling
        self._idle: list[Session] = []

    def run(self, values: Values) -> None:
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self._net, self._workspace, self._compiling)
        try:
            values.fresh.update(session.run(values.tensors))
        finally:
            self._idle.append(session)


class _Delegate(BlobOperator):
    inputs, outputs = "X*", "Y*"


class _Binder(FixedBinder):
    """Shows observers a delegated part as one fused step."""

    def __init__(self, action: Action, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.operator = _Delegate(make_operator("Delegate", inputs, outputs))
        super().__init__(Binding(action), OperatorLocation(self.operator.definition))


class DelegatedPart:
    """`inputs` and `outputs` give the session's name for each blob. Neither is copied."""

    def __init__(self, summary: Part, session: Any, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
        self.summary, self._session, self._inputs = summary, session, inputs
        self._blobs, self._fetched = list(outputs), list(outputs.values())

    def run(self, values: Values) -> None:
        if not (observed := observer_scope.get()):
            self._run(values)
            return
        outputs: list[Spec] = []

        def action(*_: Sequence[Blob]) -> None:
            self._run(values)
            outputs.extend(Spec.of(values.tensors[name], name) for name in self._blobs)

        inputs = [Spec.of(values.tensors[name], name) for name in self._inputs]
        step = Step(_Binder(action, list(self._inputs), self._blobs), [], [])
        observed.run_inside(Program([step]), self, [Work(self.summary.runs_on, inputs, outputs, Cost(0, 0, 0, 0))])

    def _run(self, values: Values) -> None:
        tensors = values.tensors
        feed = {fed: tensors[name].numpy(writable=False) for name, fed in self._inputs.items()}
        try:
            arrays = self._session.run(self._fetched, feed)
        except Exception as error:  # ONNX Runtime's have no other base in common
            raise RuntimeError(f"{self.summary.runs_on} failed: {cause_of(error)}") from None
        if first_overlap([*arrays, *feed.values()], len(arrays)):  # version 1.23 may give an input back as it is
            arrays = [array.copy() for array in arrays]
        for name, array in zip(self._blobs, arrays):
            tensors[name] = tensor = borrow(array) or tensor_of(array)
            values.arrays[name] = tensor, array
