"""The gradient operators written so far. Their blobs get names last, once it is known how long each is needed."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from caffe_lite.proto import caffe2_pb2


@dataclass(eq=False)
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
        """Gives the operator's outputs. Those in `updated` are existing blobs that it changes."""
        place = len(self._entries)
        for slot in inputs:
            slot.last_read = place
        outputs = [self.existing(name) if name in updated else Slot(name, place, place) for name in operator.output]
        self._entries.append((operator, inputs, outputs))
        return outputs

    def finish(self, results: Iterable[Slot], taken: Collection[str]) -> list[caffe2_pb2.OperatorDef]:
        """Names the slots, so that none overwrites a result or a value yet to be read. New names avoid `taken`."""
        for slot in results:
            slot.last_read = math.inf
        next_write: dict[str, int] = {}
        splits: dict[str, int] = {}
        for place in reversed(range(len(self._entries))):
            for slot in self._entries[place][2]:
                if slot.written >= 0 and not self._fits(slot, next_write.get(slot.name, math.inf)):
                    wanted = slot.name
                    while slot.name in taken or slot.name in next_write or slot.name in self._existing:
                        splits[wanted] = splits.get(wanted, -1) + 1
                        slot.name = split_name(wanted, splits[wanted])
                next_write[slot.name] = place
        for operator, inputs, outputs in self._entries:
            _rename(operator, [slot.name for slot in inputs], [slot.name for slot in outputs])
        return [operator for operator, _, _ in self._entries]

    def _fits(self, slot: Slot, next_write: float) -> bool:
        """An operator may overwrite what it reads itself, unless it runs nets, whose operators read in turn."""
        before = self._existing.get(slot.name)
        if before is not None and not self._may_overwrite(before, slot.written):
            return False
        return next_write == math.inf or (next_write > slot.written and self._may_overwrite(slot, int(next_write)))

    def _may_overwrite(self, slot: Slot, place: int) -> bool:
        return slot.last_read < place or (slot.last_read == place and not nets_of(self._entries[place][0]))


def split_name(name: str, number: int) -> str:
    return f"_{name}_autosplit_{number}"


def nets_of(operator: caffe2_pb2.OperatorDef) -> list[caffe2_pb2.NetDef]:
    return [argument.n for argument in operator.arg if argument.HasField("n")]


def _rename(operator: caffe2_pb2.OperatorDef, inputs: list[str], outputs: list[str]) -> None:
    if operator.input != inputs or operator.output != outputs:
        operator.input[:], operator.output[:] = inputs, outputs
