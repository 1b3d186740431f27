"""Finds the loops whose turns need no names looked up between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.frame import Cycle
from caffe_lite.graph.compiler import Entry
from caffe_lite.graph.instructions import Instruction


def _appends(instruction: Instruction, inputs: Sequence[str], outputs: Mapping[str, Blob]) -> bool:
    """Whether it adds an output to a sequence that the stage doesn't touch."""
    if instruction.operator.type != "SequenceInsert" or len(instruction.reads) != 2:
        return False
    sequence, item = instruction.reads
    return item in outputs and instruction.writes[0] == sequence and sequence not in (*inputs, *outputs)


def cycle_of(body: Entry, after: Entry, inputs: Sequence[str], outputs: Mapping[str, Blob]) -> Cycle | None:
    """For the stage between two entries, which computes all its outputs. The way back must have been taken.

    None unless that way only appends outputs to sequences, and makes one choice, by an output.
    """
    collected: dict[str, tuple[Instruction, Blob]] = {}
    conditions, passed = [], set()
    entry: Entry | None = after
    while entry is not body:
        if entry is None or entry in passed:
            return None
        passed.add(entry)
        if (instruction := entry.instruction) is None:
            conditions += [entry.condition] if entry.condition else []
            entry = entry.targets[bool(entry.condition)] if entry.targets else None
        elif _appends(instruction, inputs, outputs) and instruction.reads[0] not in collected:
            collected[instruction.reads[0]] = instruction, outputs[instruction.reads[1]]
            entry = entry.following
        else:
            return None
    carried = [(at, outputs[name]) for at, name in enumerate(inputs) if name in outputs]
    if len(conditions) != 1 or conditions[0] not in outputs or len({blob for _, blob in carried}) < len(carried):
        return None
    return Cycle(outputs[conditions[0]], carried, list(collected.values()))
