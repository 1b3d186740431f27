"""The gradient operators written so far. Their blobs get names last, once it is known how long each is needed."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from caffe_lite.graph.autodiff.history import SAME_WORKSPACE, Names, nets_of
from caffe_lite.proto import caffe2_pb2


@dataclass(eq=False, slots=True)
class Slot:
    """One value of a blob. `name` is the one that it should get, unless another value there is still needed."""

    name: str
    written: int = -1  # a place on the tape; -1 for a value that is there beforehand, and keeps its name
    last_read: float = -1


class Tape:
    def __init__(self) -> None:
        self._entries: list[tuple[caffe2_pb2.OperatorDef, Sequence[Slot], Sequence[Slot]]] = []
        self._existing: dict[str, Slot] = {}

    def existing(self, name: str) -> Slot:
        """What a blob holds before the first operator."""
        if name not in self._existing:
            self._existing[name] = Slot(name)
        return self._existing[name]

    def append(
        self, operator: caffe2_pb2.OperatorDef, inputs: Sequence[Slot], updated: Collection[str] = ()
    ) -> list[Slot]:
        """Gives the operator's outputs. Those in `updated` are existing blobs that it changes.

        An operator with nets knows a blob that it both reads and writes by one name, so that stays one slot.
        """
        place = len(self._entries)
        for slot in inputs:
            slot.last_read = place
        written = operator.output[:]
        kept = {name: slot for name, slot in zip(operator.input[:], inputs) if name in written}
        kept = kept if kept and nets_of(operator) else {}
        outputs = [
            kept.get(name) or (self.existing(name) if name in updated else Slot(name, place, place)) for name in written
        ]
        self._entries.append((operator, inputs, outputs))
        return outputs

    def finish(self, results: Iterable[Slot], names: Names) -> list[caffe2_pb2.OperatorDef]:
        """Names the slots, so that none overwrites a result or a value that is yet to be read."""
        for slot in results:
            slot.last_read = math.inf
        names.taken.update(self._existing, (slot.name for _, _, outputs in self._entries for slot in outputs))
        next_write: dict[str, int] = {}
        for place in reversed(range(len(self._entries))):
            for slot in self._entries[place][2]:
                if slot.written == place:
                    if not self._fits(slot, next_write.get(slot.name)):
                        slot.name = names.unused(f"_{slot.name}_autosplit")
                    next_write[slot.name] = place
        for operator, inputs, outputs in self._entries:
            reads, writes = [slot.name for slot in inputs], [slot.name for slot in outputs]
            if operator.type in SAME_WORKSPACE:
                _rename(operator, dict(zip([*operator.input, *operator.output], reads + writes)))
            elif operator.input[:] != reads or operator.output[:] != writes:
                operator.input[:], operator.output[:] = reads, writes
        return [operator for operator, _, _ in self._entries]

    def _fits(self, slot: Slot, next_write: int | None) -> bool:
        before = self._existing.get(slot.name)
        if before is not None and not self._may_overwrite(before, slot.written):
            return False
        return next_write is None or (next_write > slot.written and self._may_overwrite(slot, next_write))

    def _may_overwrite(self, slot: Slot, place: int) -> bool:
        """An operator may overwrite what it reads itself, unless it runs nets, whose operators read in turn."""
        return slot.last_read < place or (slot.last_read == place and not nets_of(self._entries[place][0]))


def _rename(operator: caffe2_pb2.OperatorDef, names: Mapping[str, str]) -> None:
    for blobs in (operator.input, operator.output):
        blobs[:] = [names.get(name, name) for name in blobs]
    for net in nets_of(operator).values() if operator.type in SAME_WORKSPACE else ():
        for inner in net.op:
            _rename(inner, names)
