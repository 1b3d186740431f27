"""Keeps the steps of the operators and nets that a program runs "once" again and again."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite.ops.execution.binding import Binding, BlobBinder, OperatorBinder
from caffe_lite.ops.execution.observer_scope import observer_scope
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.operator import Scope

_MOST_DEFINITIONS = 128
_MOST_BYTES = 1 << 16  # of a definition
_MOST_WEIGHT_BYTES = 1 << 22  # that one definition's bindings keep alive; beyond it, binding is the lesser cost


def _is_stateless(step: Step) -> bool:
    if isinstance(step.binder, BlobBinder):
        return step.binder.blob_operator.stateless
    if not isinstance(step.binder, OperatorBinder):
        return False
    return step.binder.operator.is_pure and step.binder.operator.type not in registry.custom_names


def _filled_bytes(steps: Sequence[Step]) -> int:
    """At least as much as a definition's arguments hold of weights."""
    filled = [blob for step in steps if not step.inputs for blob in step.outputs]
    return sum(blob.get().nbytes for blob in filled if blob.is_tensor())


class _Weights:
    """The bytes of the inputs whose values went into each step's binding."""

    def __init__(self) -> None:
        self._by_step: dict[int, int] = {}
        self.are_few = True

    def note(self, index: int, nbytes: int) -> None:
        self._by_step[index] = nbytes
        if nbytes:
            self.are_few = sum(self._by_step.values()) <= _MOST_WEIGHT_BYTES


class _FreshBinder(OperatorBinder):
    """Learns nothing from earlier bindings, so that no rounding depends on them."""

    def __init__(self, like: OperatorBinder, weights: _Weights) -> None:
        super().__init__(like.operator, like.place)
        self._weights = weights

    def bind(self, blobs: Sequence[Blob]) -> Binding:
        binding = OperatorBinder(self.operator, self.place).bind(blobs)
        self._weights.note(self.place.index, sum(blobs[index].get().nbytes for index in binding.watched))
        return binding


class _Repeat:
    def __init__(self, steps: Sequence[Step], scope: Scope) -> None:
        self.weights = _Weights()
        self.program = Program(map(self._renewed, steps))
        self.lock = scope.lock_on(steps=self.program.steps)

    def _renewed(self, step: Step) -> Step:
        if isinstance(step.binder, OperatorBinder):
            return Step(_FreshBinder(step.binder, self.weights), step.inputs, step.outputs)
        return step


class Repeats:
    """For a workspace whose names keep their blobs. Steps are kept if running them again does what new ones would."""

    def __init__(self) -> None:
        # By the serialized definitions; one is out of the table while it runs. None notes a first run: that of a net
        # under its name, for serializing every net would copy the weights in some.
        self._kept: dict[bytes | str, _Repeat | None] = {}

    def __contains__(self, mark: bytes | str) -> bool:
        return mark in self._kept

    def run(self, key: bytes) -> bool:
        """False if it has no steps for this definition."""
        repeat = self._kept.pop(key, None) if self._kept.get(key) and not observer_scope.get() else None
        if repeat is None:
            return False
        with repeat.lock:
            repeat.program.run()
        if repeat.weights.are_few:
            self._kept[key] = repeat
        return True

    def note(self, mark: bytes | str, steps: Sequence[Step]) -> None:
        """After a first run."""
        if len(mark) <= _MOST_BYTES and (isinstance(mark, bytes) or _filled_bytes(steps) <= _MOST_BYTES):
            self._add(mark, None)

    def keep(self, key: bytes, steps: Sequence[Step], scope: Scope) -> None:
        """After a later one. The steps' definitions must not change."""
        if len(key) <= _MOST_BYTES and all(map(_is_stateless, steps)):
            self._add(key, _Repeat(steps, scope))

    def _add(self, key: bytes | str, repeat: _Repeat | None) -> None:
        if len(self._kept) >= _MOST_DEFINITIONS:
            self._kept.clear()
        self._kept[key] = repeat
