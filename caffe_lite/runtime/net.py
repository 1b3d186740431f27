"""BoundNet: a NetDef's operators as steps on a workspace's blobs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from time import perf_counter

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite._ext.locking import BlobLock, check_cancelled
from caffe_lite.ops import OperatorError
from caffe_lite.ops.execution.binding import BlobBinder, OperatorBinder, OperatorLocation
from caffe_lite.ops.execution.devices import binder_for, blob_binder, on_net_device
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import BlobOperator, Runnable, Scope
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.runtime.aliases import LINKING, AliasCheck, Links
from caffe_lite.runtime.observers.subjects import Body, OperatorSubject, Subject, attaching

_BRANCHING_TYPES = ("dag", "async_", "parallel")
_SECONDS_OF_A_TURN = 0.005


def in_turns(run: Callable[[int], None], times: int) -> None:
    """Divides many runs among calls, between which other threads get their turn at the blobs."""
    count = 1
    while times > 0:
        started = perf_counter()
        run(count)
        check_cancelled()
        times -= count
        count = min(times, 8 * count if perf_counter() - started < _SECONDS_OF_A_TURN / 8 else count)


def make_step(definition: caffe2_pb2.OperatorDef, place: OperatorLocation, scope: Scope) -> Step:
    """The inputs must exist in the scope; the outputs are created."""
    operator = registry.create(definition)
    if scope.confined and (deed := operator.reaches_outside(definition)):
        raise OperatorError(f"a loaded model may not {deed}")
    inputs = []
    for name in operator.reads:
        if (blob := scope.find_blob(name)) is None:
            raise OperatorError(f"input {name!r} does not exist in the workspace")
        inputs.append(blob)
    outputs = list(map(scope.create_blob, operator.writes))
    if len(outputs) > 1:  # of several outputs with one name, such as "_", the last gets the blob
        last = {blob: index for index, blob in enumerate(outputs)}
        outputs = [blob if last[blob] == index else Blob() for index, blob in enumerate(outputs)]
    if isinstance(operator, BlobOperator):
        return Step(blob_binder(operator, place, scope), inputs, outputs)
    return Step(binder_for(operator, place), inputs, outputs)


def _steps_of(net: caffe2_pb2.NetDef, scope: Scope) -> list[Step]:
    steps = []
    for index, operator in enumerate(net.op[:]):
        place = OperatorLocation(operator, net.name, index)
        with place.blamed():
            steps.append(make_step(on_net_device(operator, net), place, scope))
    return steps


def needs_net(step: Step) -> bool:
    """Whether running it takes more than a Program under a lock on its own blobs."""
    binder = step.binder
    return type(binder) is not OperatorBinder or binder.operator.type in LINKING or observer_scope.get() is not None


def lock_for(steps: Sequence[Step], scope: Scope, links: Links | None = None) -> BlobLock:
    """On the steps' blobs, and on those that the nets inside them name. A write may go through an Alias."""
    reads: list[Blob] = []
    writes = list(links.blobs.values()) if links else []
    for step in steps:
        if isinstance(step.binder, BlobBinder):
            for inner in nested_operators([step.binder.place.definition]):
                reads += filter(None, map(scope.find_blob, inner.input))
                writes += filter(None, map(scope.find_blob, inner.output))
    return scope.lock_on(reads, writes, steps)


class BoundNet(Subject):
    """Gives the results of its operators in order, whatever the net's `type`. Every blob stays fetchable."""

    def __init__(
        self,
        definition: caffe2_pb2.NetDef,
        scope: Scope,
        *,
        lone: Step | None = None,
        flush_denormals: bool = False,
    ) -> None:
        """`definition` must not change afterwards. `lone` is the step of its one operator, if that has been made."""
        super().__init__()
        self.definition = definition
        self._body: Body | None = None
        self.alias_check: AliasCheck | None = None
        steps = [lone] if lone else _steps_of(definition, scope)
        self._program = Program(steps, flush_denormals, keeps_temporaries=True)
        self._links = Links.of(definition, scope)
        self._lock = lock_for(steps, scope, self._links)
        self._runner: Runnable = self._program
        if definition.type.startswith(_BRANCHING_TYPES) and not flush_denormals:
            from caffe_lite.runtime.branches import BranchRunner

            self._runner = BranchRunner(self._program, self._lock, max(definition.num_workers, 0))
        if not lone and any(hasattr(step.binder, "gpu") for step in steps):
            from caffe_lite.runtime.gpu_runner import GpuRunner

            self._runner = GpuRunner(steps, self._runner, flush_denormals)

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._program.steps

    def run(self, times: int = 1) -> None:
        if times > 1:
            in_turns(self._run_turn, times)
        elif self.alias_check or self._links:
            self._run_turn(times)
        else:
            with self._lock:
                self._run(times)

    def _run_turn(self, times: int) -> None:
        with self._lock:
            check = self.alias_check
            if check and (check.epoch != Links.epoch or check.may_link):
                check.around(self._run_linking if self._links else self._run, times)
            elif self._links:
                self._run_linking(times)
            else:
                self._run(times)

    def _run_linking(self, times: int) -> None:
        assert self._links
        self._links.around(self._run, times)

    def _run(self, times: int = 1) -> None:
        if self.observers or (self._body and self._body.observer_count):
            for _ in range(times):
                self._observe(lambda: self._own_body().run(self._program))
        elif outer := observer_scope.get():
            for _ in range(times):
                outer.run_inside(self._program, self._key)
        else:
            self._runner.run(times)

    @property
    def operators(self) -> list[OperatorSubject]:
        return list(self._own_body().operators)

    def _own_body(self) -> Body:
        with attaching:
            self._body = self._body or Body(self._program)
            return self._body

    @cached_property
    def _key(self) -> bytes:
        return self.definition.SerializeToString()

    def __repr__(self) -> str:
        return f"<net {self.definition.name!r} of {len(self.definition.op)} operators>"
