"""A net's operators with the blobs that they read and write, and what follows from those names alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from caffe_lite.ops import BlobOperator, Operator
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.devices import on_net_device
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.values import ValueOperator
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators

# Their outputs share memory with other blobs.
SHARING = ("Alias", "AliasWithName", "UnsafeCoalesce")


@dataclass(eq=False)
class Instruction:
    operator: Operator
    place: OperatorLocation
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    branches: tuple[tuple[Instruction, ...], ...] = ()  # of an If: else, then
    loop: tuple[tuple[Instruction, ...], ...] = ()  # of a While: what computes the condition, and the body
    # What the nets of any other operator name, which may be its workspace's blobs or their own.
    inner_reads: frozenset[str] = frozenset()
    inner_writes: frozenset[str] = frozenset()

    @property
    def is_on_blobs(self) -> bool:
        """Whether it works on blobs rather than on values, and so runs between compiled graphs."""
        return isinstance(self.operator, BlobOperator) and not (self.branches or self.loop)

    @property
    def has_effects(self) -> bool:
        """Whether it works on blobs in ways that its outputs' values don't tell."""
        return self.is_on_blobs and not isinstance(self.operator, ValueOperator)


def _inner(operator: Operator, *arguments: str) -> tuple[tuple[Instruction, ...], ...]:
    return tuple(instructions_of(getattr(operator, name) or caffe2_pb2.NetDef()) for name in arguments)


def _instruction(operator: Operator, place: OperatorLocation) -> Instruction:
    """An If or a While may list what its nets use; they speak for themselves."""
    reads, writes = tuple(operator.reads), tuple(operator.writes)
    if operator.type == "If":
        return Instruction(operator, place, reads[:1], (), branches=_inner(operator, "else_net", "then_net"))
    if operator.type == "While":
        return Instruction(operator, place, reads[:1], (), loop=_inner(operator, "cond_net", "loop_net"))
    instruction = Instruction(operator, place, reads, writes)
    if isinstance(operator, BlobOperator):
        inner = list(nested_operators([place.definition]))
        instruction.inner_reads = frozenset(name for each in inner for name in each.input)
        instruction.inner_writes = frozenset(name for each in inner for name in each.output)
    return instruction


def instructions_of(net: caffe2_pb2.NetDef) -> tuple[Instruction, ...]:
    found = []
    for index, definition in enumerate(net.op[:]):
        place = OperatorLocation(definition, net.name, index)
        with place.blamed():
            found.append(_instruction(registry.create(on_net_device(definition, net)), place))
    return tuple(found)


def walk(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield instruction
        for inner in instruction.branches or instruction.loop:
            yield from walk(inner)


def prune(
    instructions: Sequence[Instruction], wanted: Iterable[str], *, keep_all: bool = False
) -> tuple[tuple[Instruction, ...], set[str]]:
    """Drops the operators that nothing wanted depends on. Also gives the blobs that the rest need beforehand.

    A loop keeps all of its operators, since its next turn may want them.
    """
    needed, kept = set(wanted), []
    for instruction in reversed(instructions):
        if instruction.branches:
            pruned = [prune(branch, needed, keep_all=keep_all) for branch in instruction.branches]
            instruction = replace(instruction, branches=tuple(branch for branch, _ in pruned))
            needed = set(instruction.reads).union(*(names for _, names in pruned))
        elif instruction.loop:
            test, body = instruction.loop
            needed.update(instruction.reads, prune(body, (), keep_all=True)[1])
            needed = prune(test, needed, keep_all=True)[1]
        elif instruction.operator.is_pure and needed.isdisjoint(instruction.writes) and not keep_all:
            continue
        else:
            needed.difference_update(instruction.writes)
            needed.update(instruction.reads, instruction.inner_reads)
        kept.append(instruction)
    return tuple(reversed(kept)), needed


def required_inputs(instructions: Sequence[Instruction], needs: set[str], declared: Sequence[str]) -> list[str]:
    """The needs that must be met: not those that only a skipped branch or loop would leave without a value."""
    read = {name for instruction in walk(instructions) for name in instruction.reads}
    inner = [each for instruction in instructions for each in instruction.branches or instruction.loop]
    conditional = {name for each in inner for instruction in walk(each) for name in instruction.writes}
    undeclared = sorted((read - conditional).difference(declared))
    return [name for name in dict.fromkeys([*declared, *undeclared]) if name in needs]


def needs_workspace(instructions: Sequence[Instruction]) -> bool:
    """Whether the net depends on blobs as places, which graphs of values cannot express."""
    shared: set[str] = set()
    written = [name for each in instructions if each.loop for inner in walk([each]) for name in inner.writes]
    for instruction in walk(instructions):
        operator = instruction.operator
        if not shared.isdisjoint([*instruction.writes, *instruction.inner_writes]):
            return True
        if instruction.is_on_blobs and not _keeps_to_its_blobs(operator.definition):
            return True
        if operator.type in SHARING:
            shared.update(instruction.reads, instruction.writes)
    return not shared.isdisjoint(written)  # a loop's next turn comes after the sharing


def _keeps_to_its_blobs(definition: caffe2_pb2.OperatorDef) -> bool:
    for each in nested_operators([definition]):
        schema = registry.find(each.type)
        if schema is None or each.type in SHARING or not getattr(schema, "keeps_to_its_blobs", True):
            return False
    return True
