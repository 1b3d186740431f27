"""Divides a net's operators between a delegate and caffe_lite, into parts that run one after another.

Parts alternate: the even ones run here and the odd ones on the delegate. An operator joins the first part on its side
that comes no earlier than any operator that it must follow. So the parts form no cycle, and no split has fewer.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import groupby

from caffe_lite.graph.instructions import Instruction, prune, walk
from caffe_lite.graph.partial_inference import infer_partially
from caffe_lite.onnx.draft import Node, Term
from caffe_lite.onnx.exporting.builder import RULES, Graph
from caffe_lite.onnx.exporting.translation import translate
from caffe_lite.ops import OperatorError
from caffe_lite.ops.schema.dtypes import BYTES, FLOAT32

_LATER = sys.maxsize  # as a part's number: after all others, and divided once those have told their results' types


class PartDraft(Graph):
    """The draft that all parts of a net are cut from."""

    def __init__(self) -> None:
        super().__init__()
        self.cause = ""  # of the last refusal
        # Nodes on weights alone that are not folded, such as DequantizeLinear. Each part that needs one repeats it.
        self.weight_nodes: list[Node] = []

    def refuse(self, kind: str, cause: object, output: str) -> None:
        self.cause = str(cause)


@dataclass(eq=False)
class Member:
    """An operator in a part. Its terms are those of the blobs that it reads and writes."""

    instruction: Instruction
    reads: dict[str, Term]
    writes: dict[str, Term] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    cause: str = ""  # why it runs here


class Kind(Enum):
    LOCAL = auto()
    DELEGATED = auto()
    CHOICE = auto()  # one If that runs here, though the delegate can take some of what is in it


@dataclass
class Partition:
    """The operators in `later` follow those of all `parts`."""

    parts: list[tuple[Kind, list[Member]]]
    later: list[Member]


def is_constant(term: Term) -> bool:
    return term.array is not None or term.is_deferred


def is_pending(term: Term) -> bool:
    """Whether only a run can tell its type."""
    return term.element is None


def names_of(instruction: Instruction) -> set[str]:
    """What the user may call it by: its type and its name, as `inspect` shows them."""
    return {instruction.place.definition.type, instruction.place.name}


def _lasting_cause(instruction: Instruction, excepted: Collection[str]) -> str:
    """Why it runs here whatever its inputs are, if it does."""
    if not names_of(instruction).isdisjoint(excepted):
        return "it is excepted"
    if instruction.branches:
        inner = [each for branch in instruction.branches for each in branch]
        return "some of its operators run here" if any(_lasting_cause(each, excepted) for each in inner) else ""
    if instruction.operator.type not in RULES or instruction.is_on_blobs:
        return "ONNX cannot express this operator"
    return "" if instruction.operator.is_pure else "a delegate would draw other random numbers"


def may_delegate(instructions: Sequence[Instruction], excepted: Collection[str]) -> bool:
    """Whether there are inputs for which the delegate would take any of them, or any in their branches."""
    for each in instructions:
        if each.branches and names_of(each).isdisjoint(excepted):
            if any(may_delegate(branch, excepted) for branch in each.branches):
                return True
        elif not _lasting_cause(each, excepted):
            return True
    return False


def _written(instruction: Instruction) -> list[str]:
    return list(dict.fromkeys(name for each in walk([instruction]) for name in (*each.writes, *each.inner_writes)))


def _dataflow(
    instructions: Sequence[Instruction], outputs: Collection[str]
) -> Iterator[tuple[Instruction, list[str], list[str]]]:
    """From the last operator to the first, with what each needs and those of its results that are read."""
    live = set(outputs)
    for instruction in reversed(instructions):
        used = [name for name in _written(instruction) if name in live]
        kept, needed = prune([instruction], used)
        if kept:
            live.difference_update(used)
            live.update(needed)
            yield instruction, sorted(needed), used


class _Order:
    """Which part an operator may join at the earliest, given the blobs that those before it read and wrote."""

    def __init__(self) -> None:
        self._written: dict[str, int] = defaultdict(int)
        self._touched: dict[str, int] = defaultdict(int)
        self._last_effect = 0

    def earliest(self, reads: Collection[str], writes: Collection[str], *, has_effects: bool) -> int:
        before = [*(self._written[name] for name in reads), *(self._touched[name] for name in writes)]
        return max([self._last_effect if has_effects else 0, *before])

    def note(self, part: int, reads: Collection[str], writes: Collection[str], *, has_effects: bool) -> None:
        self._touched.update({name: max(self._touched[name], part) for name in (*reads, *writes)})
        self._written.update(dict.fromkeys(writes, part))
        if has_effects:
            self._last_effect = part


def _export(g: PartDraft, member: Member, used: list[str]) -> str:
    """Gives the member its nodes and results, or else says why ONNX cannot."""
    blobs, g.cause = dict(member.reads), ""
    with g.branch() as body:
        translate(g, [member.instruction], blobs, used)
    results = {name: blobs[name] for name in used}
    if g.cause or any(y.element is None or y.shape is None for y in results.values()):
        return g.cause or "the number of dimensions of its result depends on the data"
    if any(term.dtype == BYTES for term in (*member.reads.values(), *results.values())):
        return "it works on strings"
    member.nodes, member.writes = body.nodes, results
    return ""


def _inferred(g: PartDraft, member: Member) -> dict[str, Term]:
    """The results of an operator that runs here, as far as their types hold for all of the free sizes."""
    instruction = member.instruction
    inputs = [member.reads.get(name, Term(g)) for name in instruction.reads]
    if instruction.is_on_blobs or instruction.branches or instruction.loop or any(map(is_pending, inputs)):
        return {}
    specs = None
    with suppress(OperatorError):  # the run will say so
        specs = infer_partially(instruction.operator, [x.spec(with_values=x.is_small) for x in inputs])
    # A float32 vector of unknown length is also how an operator says that it cannot tell.
    results = zip(instruction.writes, specs or ())
    told = {name: y for name, y in results if y and (y.dtype, y.dims) != (FLOAT32, (None,))}
    return {name: Term(g, y.dtype, y.dims, name=name) for name, y in told.items()}


def _place(g: PartDraft, member: Member, used: list[str], excepted: Collection[str]) -> bool | None:
    """Fills in a member. Gives whether it is delegated, or None where it adds no node and so may join any part."""
    member.cause = _lasting_cause(member.instruction, excepted)
    on_weights = all(map(is_constant, member.reads.values()))
    may_fold = on_weights and member.instruction.operator.is_pure
    if may_fold or not member.cause:
        refusal = _export(g, member, used)
        member.cause = member.cause or refusal
        if not refusal and not member.nodes and (may_fold or not member.cause):
            member.cause = ""
            return None
    if member.cause:
        member.nodes, member.writes = [], _inferred(g, member)
        return False
    if on_weights:
        g.weight_nodes += member.nodes
        for y in (y for node in member.nodes for y in node.outputs):
            y.is_deferred = True
        member.nodes = []
        return None
    return True


def _around_choices(members: list[Member], excepted: Collection[str]) -> Iterator[tuple[Kind, list[Member]]]:
    def is_choice(member: Member) -> bool:
        return bool(member.cause and member.instruction.branches) and may_delegate([member.instruction], excepted)

    for choice, run in groupby(members, lambda member: member if is_choice(member) else None):
        yield Kind.CHOICE if choice else Kind.LOCAL, list(run)


def partition(
    g: PartDraft,
    instructions: Sequence[Instruction],
    given: Mapping[str, Term],
    outputs: Collection[str],
    excepted: Collection[str],
) -> Partition:
    """`given` has the tensors that exist beforehand. The `excepted` types and names of operators run here."""
    blobs, order, parts = dict(given), _Order(), defaultdict(list)
    for instruction, needed, used in reversed(list(_dataflow(instructions, outputs))):
        member = Member(instruction, {name: blobs[name] for name in needed if name in blobs})
        writes = _written(instruction)
        has_effects = not all(each.branches or each.operator.is_pure for each in walk([instruction]))
        part = order.earliest(needed, writes, has_effects=has_effects)
        if any(map(is_pending, member.reads.values())) and not _lasting_cause(instruction, excepted):
            part = _LATER
        if part != _LATER and (delegated := _place(g, member, used, excepted)) is not None:
            if delegated:  # its constants go into its graph, so it waits for none of them
                fed = [name for name, x in member.reads.items() if not is_constant(x)]
                part = order.earliest(fed, writes, has_effects=has_effects)
            part += part % 2 != delegated
        order.note(part, needed, writes, has_effects=has_effects)
        member.writes = {name: member.writes.get(name) or Term(g) for name in writes}
        blobs.update(member.writes)
        parts[part].append(member)
    later = parts.pop(_LATER, [])
    divided: list[tuple[Kind, list[Member]]] = []
    for part in sorted(parts):
        divided += [(Kind.DELEGATED, parts[part])] if part % 2 else _around_choices(parts[part], excepted)
    return Partition(divided, later)


def incoming(members: Sequence[Member]) -> dict[str, Term]:
    """The values that a part's operators read and that come from outside it."""
    found: dict[str, Term] = {}
    written: set[str] = set()
    for member in members:
        found.update({name: x for name, x in member.reads.items() if name not in written and name not in found})
        written.update(member.writes)
    return found
