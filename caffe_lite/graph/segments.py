"""What can be known of a predict net from its blob names alone.

A Segment is the operators that remain to run. Taking a branch of an If, or finishing a stage, leads to another.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from caffe_lite.ops import BlobOperator, Operator, registry
from caffe_lite.ops.binding import Place
from caffe_lite.ops.devices import on_net_device
from caffe_lite.proto import caffe2_pb2

# Their outputs share memory with other blobs.
SHARING = ("Alias", "AliasWithName", "UnsafeCoalesce")


@dataclass(eq=False)
class Instruction:
    operator: Operator
    place: Place
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    branches: tuple[tuple[Instruction, ...], ...] = ()  # of an If: else, then


def instructions_of(net: caffe2_pb2.NetDef) -> tuple[Instruction, ...]:
    found = []
    for index, definition in enumerate(net.op):
        place = Place(definition, net.name, index)
        with place.blamed():
            operator = registry.create(on_net_device(definition, net))
            nets = [getattr(operator, name) for name in ("else_net", "then_net") if operator.type == "If"]
            branches = tuple(instructions_of(branch or caffe2_pb2.NetDef()) for branch in nets)
        # An If may list what its branches use; they speak for themselves.
        reads, writes = (definition.input[:1], []) if branches else (definition.input, definition.output)
        found.append(Instruction(operator, place, tuple(reads), tuple(writes), branches))
    return tuple(found)


def walk(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield instruction
        for branch in instruction.branches:
            yield from walk(branch)


def prune(instructions: Sequence[Instruction], wanted: Iterable[str]) -> tuple[tuple[Instruction, ...], set[str]]:
    """Drops the operators that nothing wanted depends on. Also gives the blobs that the rest need beforehand."""
    needed, kept = set(wanted), []
    for instruction in reversed(instructions):
        if instruction.branches:
            needed = set().union(*(prune(branch, needed)[1] for branch in instruction.branches))
        elif instruction.operator.is_pure and needed.isdisjoint(instruction.writes):
            continue
        needed.difference_update(instruction.writes)
        needed.update(instruction.reads)
        kept.append(instruction)
    return tuple(reversed(kept)), needed


def needs_blobs(instructions: Sequence[Instruction]) -> bool:
    """Whether the net depends on blobs as places, which a graph of values cannot express."""
    shared: set[str] = set()
    for instruction in walk(instructions):
        if not shared.isdisjoint(instruction.writes):
            return True
        if isinstance(instruction.operator, BlobOperator) and not instruction.branches:
            return True
        if instruction.operator.type in SHARING:
            shared.update(instruction.reads, instruction.writes)
    return False


class Segment:
    def __init__(
        self, instructions: Sequence[Instruction], wanted: Sequence[str], known: dict[object, Segment] | None = None
    ) -> None:
        self.instructions, needed = prune(instructions, wanted)
        self.needs = dict.fromkeys(sorted(needed)).keys()
        self._wanted = wanted
        self._known = {} if known is None else known

    def after(self, count: int, first: tuple[Instruction, ...] = ()) -> Segment:
        """What follows the first `count` operators. Paths that meet again get the same object."""
        rest = first + self.instructions[count:]
        return self._known.get(rest) or self._known.setdefault(rest, Segment(rest, self._wanted, self._known))

    def inputs(self, declared: Sequence[str]) -> list[str]:
        """The needs that must be met: not those that only one branch of an If would leave without a value."""
        read = {name for instruction in walk(self.instructions) for name in instruction.reads}
        branches = [branch for instruction in self.instructions for branch in instruction.branches]
        conditional = {name for branch in branches for instruction in walk(branch) for name in instruction.writes}
        undeclared = sorted((read - conditional).difference(declared))
        return [name for name in dict.fromkeys([*declared, *undeclared]) if name in self.needs]

    @cached_property
    def branches(self) -> list[Segment]:
        """If it starts with an If: what remains when the condition is false, and when it is true."""
        return [self.after(1, branch) for branch in self.instructions[0].branches]

    @cached_property
    def ragged(self) -> frozenset[str]:
        """The blobs whose first dimension has no bearing on a plan."""
        reads = [
            (name, index in instruction.operator.ragged)
            for instruction in walk(self.instructions)
            for index, name in enumerate(instruction.reads)
        ]
        return frozenset(name for name, _ in reads) - {name for name, ragged in reads if not ragged}
