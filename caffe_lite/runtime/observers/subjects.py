"""What can be observed, and how an observed program runs.

Its steps still run in C, which times each of them. The run comes back to Python only around an operator that has an
observer with a `start` or a `stop` of its own, or that may run nets.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar, overload

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program
from caffe_lite._ext.locking import BlobLock
from caffe_lite.ops import BlobOperator, Cost, Operator, Spec
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.observer_scope import Work, observer_scope
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.runtime.observers.base import Observer

if TYPE_CHECKING:
    from caffe_lite.gpu.device import Gpu

T = TypeVar("T")
AnyObserver = TypeVar("AnyObserver", bound=Observer)

_LAST, _SECONDS, _RUNS = range(3)  # the columns of a clock
attaching = BlobLock()  # runs never wait for it: they read each subject's tuple of observers once


def _built_in(name: str) -> Observer:
    from caffe_lite.runtime.observers import counting, profiling, values

    kinds: list[type[Observer]] = [counting.TimeObserver, counting.RunCountObserver, profiling.ProfileObserver]
    kinds += [values.MinMaxObserver, values.HistogramObserver]
    by_name = {kind.__name__: kind for kind in kinds}
    if name not in by_name:
        raise RuntimeError(f"there is no observer named {name!r}, only {', '.join(by_name)}")
    return by_name[name]()


class Subject:
    """A net, an operator or a Predictor. Its clock counts only the runs that are observed."""

    observers: tuple[Observer, ...] = ()
    position: tuple[int, ...] = ()

    def __init__(self) -> None:
        self._clock: list[float] | Array = [0.0, 0.0, 0]
        self._bodies: dict[Hashable, Body] = {}
        self._inner_runs: dict[Body, int] = {}

    @property
    def operators(self) -> list[OperatorSubject]:
        """The operators directly inside it. Only a net has them before they have run under an observer."""
        return [operator for body in list(self._bodies.values()) for operator in body.operators]

    @property
    def last_seconds(self) -> float:
        return float(self._clock[_LAST])

    @property
    def seconds(self) -> float:
        return float(self._clock[_SECONDS])

    @property
    def runs(self) -> int:
        return int(self._clock[_RUNS])

    @overload
    def AddObserver(self, observer: str) -> Observer: ...
    @overload
    def AddObserver(self, observer: AnyObserver) -> AnyObserver: ...
    def AddObserver(self, observer: str | Observer) -> Observer:
        """Takes an Observer or the name of a built-in one, and returns it. Any thread may call it, at any time."""
        if isinstance(observer, str):
            observer = _built_in(observer)
        if not isinstance(observer, Observer):
            raise TypeError(f"an observer is an instance of Observer or a name, not {observer!r}")
        with attaching:
            if observer.subject is not None and any(observer is other for other in observer.subject.observers):
                raise RuntimeError(f"the {type(observer).__name__} already has a subject")
            observer.subject, observer.children = self, []
            observer.attached()
            self._set_observers((*self.observers, observer))
            try:
                _spread(observer, self.operators)
            except BaseException:
                self.RemoveObserver(observer)
                raise
        return observer

    def RemoveObserver(self, observer: Observer) -> None:
        """Also removes the observers that it attached to operators."""
        with attaching:
            if not any(observer is other for other in self.observers):
                raise RuntimeError(f"the {type(observer).__name__} is not an observer of this subject")
            leaving = [observer, *observer.descendants()]
            for each in leaving:
                each.subject._set_observers(tuple(other for other in each.subject.observers if other is not each))
            for each in leaving:
                each.detached()

    def NumObservers(self) -> int:
        return len(self.observers)

    def _set_observers(self, observers: tuple[Observer, ...]) -> None:
        self.observers = observers

    def run_inside(self, program: Program, key: Hashable, works: Sequence[Work | None] = ()) -> None:
        if (body := self._bodies.get(key)) is None:
            with attaching:
                body = self._bodies[key] = Body(program, (*self.position, len(self._bodies)), works)
                for observer in self.observers:
                    _spread(observer, body.operators)
        body.iteration = self._inner_runs.get(body, 0)
        self._inner_runs[body] = body.iteration + 1
        body.run(program, works)

    def _observe(self, run: Callable[[], T], *, timed: bool = True) -> T:
        """One run, between the observers' `start` and `stop`. The programs that `run` starts come to `run_inside`."""
        observers = self.observers
        for observer in observers:
            observer.start()
        self._inner_runs.clear()
        outer, started = observer_scope.set(self), perf_counter()
        try:
            result = run()
        finally:
            observer_scope.reset(outer)
        if timed:
            seconds = perf_counter() - started
            self._clock[:] = seconds, self.seconds + seconds, self.runs + 1
        for observer in observers:
            observer.stop()
        return result


def _spread(observer: Observer, operators: Sequence[OperatorSubject]) -> None:
    for operator in operators:
        if operator.is_fused and not observer.accepts_fused:
            continue
        if (child := observer.operator_observer(operator)) is not None:
            if child is not observer:
                child.subject = None  # a copy comes with its original's
            observer.children.append(operator.AddObserver(child))


def _spec(blob: Blob, name: str) -> Spec | None:
    return Spec.of(blob.get(), name) if blob.is_tensor() else None


class OperatorSubject(Subject):
    """One operator of a net, or one fused step of a Predictor.

    `position` is its index in its net, after the enclosing operator's position and the number of the net in that.
    """

    def __init__(self, body: Body, index: int, position: tuple[int, ...]) -> None:
        super().__init__()
        self._body, self._index, self.position = body, index, position
        self._clock, self.is_fused = body.clocks[index], bool(body.works)
        binder = body.program.steps[index].binder
        self.place: OperatorLocation = binder.place
        self.definition = self.place.definition
        self.gpu: Gpu | None = getattr(binder, "gpu", None)
        self.operator: Operator = getattr(binder, "operator", None) or registry.create(self.definition)

    @property
    def work(self) -> Work | None:
        return self._body.works[self._index] if self._body.works else None

    @property
    def type(self) -> str:
        return self.work.kind if self.work else self.definition.type

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def iteration(self) -> int:
        """How often its net ran before, in the enclosing operator's current run: an RNN's time step."""
        return self._body.iteration

    @property
    def inputs(self) -> list[Spec | None]:
        """A Spec for each input as it is now, with its `tensor`; None for a blob that holds no tensor."""
        if self.work:
            return list(self.work.inputs)
        return list(map(_spec, self._body.program.steps[self._index].inputs, self.definition.input))

    @property
    def outputs(self) -> list[Spec | None]:
        if self.work:
            return list(self.work.outputs)
        return list(map(_spec, self._body.program.steps[self._index].outputs, self.definition.output))

    def cost(self) -> Cost:
        """For the inputs as they are now; zero where it isn't known."""
        if self.work:
            return self.work.cost
        inputs = [spec for spec in self.inputs if spec]
        if isinstance(self.operator, BlobOperator) or len(inputs) < self.operator.input_count:
            return Cost(0, 0, 0, 0)
        with self.place.blamed():
            return self.operator.cost(inputs)

    def _set_observers(self, observers: tuple[Observer, ...]) -> None:
        self._body.observer_count += len(observers) - len(self.observers)
        self.observers = observers
        self._body.changed = True

    def _needs_python(self) -> bool:
        hooks = {getattr(hook, "__func__", hook) for each in self.observers for hook in (each.start, each.stop)}
        return bool(hooks if isinstance(self.operator, BlobOperator) else hooks - {Observer.start, Observer.stop})

    def __repr__(self) -> str:
        return f"<{self.type} {self.name!r} at {self.position}>"


class Body:
    """The operators of a program as subjects."""

    def __init__(self, program: Program, position: tuple[int, ...] = (), works: Sequence[Work | None] = ()) -> None:
        self.program, self.works = program, works
        self.clocks = np.zeros((len(program.steps), 3))
        self.operators = [OperatorSubject(self, index, (*position, index)) for index in range(len(program.steps))]
        self.iteration = self.observer_count = 0
        self.changed = False
        self._stops: list[int] = []

    def run(self, program: Program, works: Sequence[Work | None] = ()) -> None:
        self.program, self.works = program, works
        if self.changed:
            self.changed = False
            self._stops = [index for index, operator in enumerate(self.operators) if operator._needs_python()]
        outer, at = observer_scope.set(None), 0
        try:
            for index in self._stops:
                program.run_timed(at, index, self.clocks)
                at = index + 1
                self.operators[index]._observe(partial(program.run_timed, index, at, self.clocks), timed=False)
            program.run_timed(at, len(self.operators), self.clocks)
        finally:
            observer_scope.reset(outer)
