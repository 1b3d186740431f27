"""Turns a partition into parts that run. A net is split once for the dtypes and ranks of its inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite.delegates.partition import Kind, Member, PartDraft, incoming, is_pending, partition
from caffe_lite.delegates.parts import HERE, UNDECIDED, Assignment, DelegatedPart, LocalPart, Part, Values
from caffe_lite.delegates.providers import Delegate
from caffe_lite.delegates.subgraph import subgraph_of
from caffe_lite.graph.compiler import CompiledNet
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.instructions import Instruction, prune, walk
from caffe_lite.onnx.draft import Dims, Term
from caffe_lite.ops.execution.binding import OperatorLocation, spec_of
from caffe_lite.ops.schema.dtypes import DType
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import is_true

MOST_SCHEDULES = 4  # of one net, each with its own sessions; the oldest goes first

# For each value, in order. None stands for one that is not a tensor.
Types = tuple[tuple[str, tuple[DType, Dims] | None], ...]


@dataclass(frozen=True)
class Setting:
    """What all parts of a model share."""

    delegate: Delegate
    excepted: Collection[str]
    constants: Constants
    workspace: Scope
    compiling: BlobLock


@dataclass
class Schedule:
    parts: list[LocalPart | DelegatedPart | Choice]
    rest: Continuation | None = None

    def run(self, values: Values) -> None:
        schedule: Schedule | None = self
        while schedule:
            for part in schedule.parts:
                part.run(values)
            schedule = schedule.rest.schedule_after(values.tensors) if schedule.rest else None

    def summaries(self) -> Iterator[Part]:
        schedule: Schedule | None = self
        while schedule:
            for part in schedule.parts:
                yield from part.summaries() if isinstance(part, Choice) else [part.summary]
            if schedule.rest and not schedule.rest.last:
                yield schedule.rest.summary
            schedule = schedule.rest.last if schedule.rest else None


def type_of(value: Any) -> tuple[DType, Dims] | None:
    """With every size free."""
    if not isinstance(value, Tensor) or value.dtype is None:
        return None
    return value.dtype, (None,) * len(value.shape)


def _summary(runs_on: str, members: Sequence[Member], inputs: Collection[str], outputs: Collection[str]) -> Part:
    """An Int8 operator is several members."""
    causes: dict[OperatorLocation, str] = {}
    for member in members:
        causes[member.instruction.place] = causes.get(member.instruction.place) or member.cause
    operators = [Assignment(place, cause) for place, cause in causes.items()]
    return Part(runs_on, operators, sorted(inputs), sorted(outputs))


class Splitter:
    """Keeps the schedules of some operators, by the types of the values that they start with."""

    def __init__(self, setting: Setting, instructions: Sequence[Instruction], outputs: Collection[str]) -> None:
        self._setting, self._instructions, self._outputs = setting, instructions, outputs
        self.needs = prune(instructions, outputs)[1]
        self.last: Schedule | None = None
        self._schedules: dict[Types, Schedule] = {}

    def schedule(self, types: Types) -> Schedule:
        if (schedule := self._schedules.get(types)) is None:
            with self._setting.compiling:
                if (schedule := self._schedules.get(types)) is None:
                    schedule = self._split(types)
                    self._schedules = dict([*self._schedules.items(), (types, schedule)][-MOST_SCHEDULES:])
        self.last = schedule
        return schedule

    def _known(self, unknown: Collection[str]) -> tuple[PartDraft, dict[str, Term]]:
        """The draft, and its terms for the values that no call gives."""
        g, weights = PartDraft(), self._setting.constants.weights
        arrays = {name: weights[name].value for name in self.needs if name in weights and name not in unknown}
        return g, {name: Term(g, array.dtype, array.shape, array, name) for name, array in arrays.items()}

    def _split(self, types: Types) -> Schedule:
        g, given = self._known(dict(types))
        given.update({name: Term(g, *found, name=name) for name, found in types if found})
        divided = partition(g, self._instructions, given, self._outputs, self._setting.excepted)
        schedule, live = Schedule([]), set(self._outputs)
        if divided.later:
            later = [member.instruction for member in divided.later]
            schedule.rest = Continuation(self._setting, g, later, incoming(divided.later), self._outputs)
            live = set(schedule.rest.needs)
        for kind, members in reversed(divided.parts):
            outputs = live.intersection(name for member in members for name in member.writes)
            part: LocalPart | DelegatedPart | Choice | None
            if kind == Kind.CHOICE:
                part = Choice(self._setting, g, members[0], outputs)
            else:
                part = self._local(members, outputs) if kind == Kind.LOCAL else self._delegated(g, members, outputs)
            if part:
                schedule.parts.append(part)
                live = (live - outputs) | set(part.summary.inputs)
        schedule.parts.reverse()
        return schedule

    def _local(self, members: Sequence[Member], outputs: set[str]) -> LocalPart | None:
        setting = self._setting
        instructions, needs = prune([member.instruction for member in members], outputs)
        if not instructions:
            return None
        places = {instruction.place for instruction in instructions}
        summary = _summary(HERE, [each for each in members if each.instruction.place in places], needs, outputs)
        net = CompiledNet(instructions, sorted(outputs), setting.constants)
        return LocalPart(summary, net, setting.workspace, setting.compiling)

    def _delegated(self, g: PartDraft, members: Sequence[Member], outputs: set[str]) -> DelegatedPart | None:
        if not outputs:
            return None
        delegate, graph = self._setting.delegate, subgraph_of(g, members, sorted(outputs))
        summary = _summary(str(delegate), members, graph.inputs, outputs)
        try:
            session = delegate.open_graph(graph.model, graph.weights)
        except RuntimeError as error:
            raise RuntimeError(f"the part that starts with {members[0].instruction.place}: {error}") from None
        return DelegatedPart(summary, session, graph.inputs, graph.outputs)


class Continuation(Splitter):
    """Operators that are split when a call reaches them: a branch, or those after one with results of unknown type.

    `terms` are the values that they start with.
    """

    def __init__(
        self,
        setting: Setting,
        g: PartDraft,
        instructions: Sequence[Instruction],
        terms: Mapping[str, Term],
        outputs: Collection[str],
    ) -> None:
        super().__init__(setting, instructions, outputs)
        self._draft, self._terms = g, {name: x for name, x in terms.items() if not is_pending(x)}
        self.pending = [name for name, x in terms.items() if is_pending(x) and name in self.needs]
        written = {name for each in walk(instructions) for name in each.writes}
        members = [Member(each, {}) for each in instructions]
        self.summary = _summary(UNDECIDED, members, self.pending, written.intersection(outputs))

    def schedule_after(self, tensors: Mapping[str, Any]) -> Schedule:
        return self.schedule(tuple((name, type_of(tensors.get(name))) for name in self.pending))

    def _known(self, unknown: Collection[str]) -> tuple[PartDraft, dict[str, Term]]:
        return self._draft, dict(self._terms)


class Choice:
    """An If that the delegate cannot take whole. Each of its branches is split by itself."""

    def __init__(self, setting: Setting, g: PartDraft, member: Member, outputs: set[str]) -> None:
        self._instruction, self._weights = member.instruction, setting.constants.weights
        self._branches = [Continuation(setting, g, each, member.reads, outputs) for each in member.instruction.branches]
        self.summary = _summary(HERE, [member], prune([member.instruction], outputs)[1], outputs)

    def run(self, values: Values) -> None:
        (name,) = self._instruction.reads
        is_weight = name in self._weights and name not in values.tensors
        with self._instruction.place.blamed():
            truth = is_true(spec_of(Blob(self._weights[name].tensor if is_weight else values.tensors.get(name)), name))
        self._branches[truth].schedule_after(values.tensors).run(values)

    def summaries(self) -> Iterator[Part]:
        yield self.summary
        for truth in (True, False):
            branch, condition = self._branches[truth], (self._instruction.reads[0], truth)
            schedule = branch.last if branch.pending else branch.schedule(())
            for part in schedule.summaries() if schedule else [branch.summary]:
                yield part._replace(conditions=(condition, *part.conditions))
