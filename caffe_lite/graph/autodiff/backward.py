"""The backward pass: applies each operator's rule, last operator first, and adds up the gradients of shared values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, MutableSequence, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

from caffe_lite.graph.autodiff.control import CONTROL_RULES, Control, InnerPass, beside
from caffe_lite.graph.autodiff.history import History, Names, Value
from caffe_lite.graph.autodiff.tape import Slot, Tape
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema.gradients import Backward, Gradient, GradientSlice, Rule, map_gradient, required_rule
from caffe_lite.ops.schema.spec import OperatorError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

Share: TypeAlias = "Slot | GradientSlice"  # a gradient on the tape; a sparse one holds two slots


@dataclass
class Edits:
    """The changes that make the forward operators keep what the backward pass needs, by the operators' places."""

    replaced: dict[int, caffe2_pb2.OperatorDef] = field(default_factory=dict)
    inserted: list[tuple[int, caffe2_pb2.OperatorDef]] = field(default_factory=list)

    def apply(self, operators: MutableSequence[caffe2_pb2.OperatorDef], first: int = 0) -> None:
        for index, operator in self.replaced.items():
            operators[first + index].CopyFrom(operator)
        for index, operator in sorted(self.inserted, key=lambda insertion: -insertion[0]):
            operators.insert(first + index, operator)


@dataclass
class BackwardPass:
    operators: list[caffe2_pb2.OperatorDef]
    gradients: dict[str, str | GradientSlice]  # of each blob's earliest value that has one
    edits: Edits


def backward_pass(
    operators: Sequence[caffe2_pb2.OperatorDef],
    ys: Mapping[str, Gradient],
    *,
    may_edit: bool = False,
    rule_for: Callable[[str], Rule] = required_rule,
) -> BackwardPass:
    """Differentiates the last values of `ys`, which maps each to its gradient, or to None for one of ones.

    It is an error that a later operator overwrites a value that a gradient needs. With `may_edit`, the caller applies
    the result's edits, which save the values that an operator itself, or any in an If, Do or While, overwrites.
    """
    try:
        sweep = _Sweep(operators, _Settings(may_edit, rule_for, Names(operators)))
        sweep.run(ys)
        sweep.separate_results()
    except OperatorError as error:
        raise RuntimeError(f"cannot differentiate {error}") from None
    results = [slot for share in sweep.gradients.values() for slot in _parts(share)]
    written = sweep.tape.finish(results, sweep.names)
    name_of = attrgetter("name")
    named = {name: map_gradient(name_of, share) for name, share in sweep.gradients.items()}
    return BackwardPass(written, named, sweep.edits)


def _parts(gradient: Any) -> tuple[Any, ...]:
    return () if gradient is None else gradient if isinstance(gradient, GradientSlice) else (gradient,)


@dataclass
class _Settings:
    may_edit: bool
    rule_for: Callable[[str], Rule]
    names: Names


class _Sweep:
    """The pass over one net. `defined` is given for an operator's net: the blobs that have values when it starts.

    `volatile` are the blobs that will have been overwritten from outside by the time that the gradient operators run.
    """

    def __init__(
        self,
        operators: Sequence[caffe2_pb2.OperatorDef],
        settings: _Settings,
        defined: Collection[str] | None = None,
        volatile: Collection[str] = (),
    ) -> None:
        self.operators, self.settings, self.names = operators, settings, settings.names
        self.nested, self.volatile = defined is not None, volatile
        self.history, self.tape, self.edits = History(operators, defined or ()), Tape(), Edits()
        self.shares: defaultdict[Value, list[Share]] = defaultdict(list)
        self.gradients: dict[str, Share] = {}
        self.copies: dict[Value, str] = {}

    def run(self, ys: Mapping[str, Gradient]) -> None:
        for name, given in ys.items():
            self._check_undisturbed(self.history.last(name), len(self.operators))
            self.gradients[name] = self._ones(name) if given is None else map_gradient(self.tape.existing, given)
            self.shares[self.history.last(name)].append(self.gradients[name])
        for index in reversed(range(len(self.operators))):
            try:
                self._step(index)
            except OperatorError as error:
                raise OperatorError(f"{self._place(index)}: {error}") from None

    def separate_results(self) -> None:
        """Gives each blob that the net only reads its own gradient, since an optimizer may update that in place."""
        seen: set[Slot] = set()
        for name, share in self.gradients.items():
            if self.history.versions.get(name) == 0 and (name, 0) in self.history.first_reader:
                values = _parts(share)[-1]
                if values in seen:
                    copy = self._write(self.history.first_reader[name, 0], "Copy", [values], [f"{name}_grad"])
                    self.gradients[name] = copy if share is values else GradientSlice(_parts(share)[0], copy)
                seen.add(values)

    def _ones(self, name: str) -> Slot:
        writer = self.history.writer.get(self.history.last(name))
        return self._write(writer, "ConstantFill", [self.tape.existing(name)], [f"{name}_autogen_grad"], value=1.0)

    def _place(self, index: int) -> OperatorLocation:
        return OperatorLocation(self.operators[index], "", index)

    def _step(self, index: int) -> None:
        kind, reads, writes = self.operators[index].type, self.history.reads[index], self.history.writes[index]
        shares, history = self.shares, self.history
        incoming = [shares.pop(value)[0] if value in shares else None for value in writes]
        if any(incoming) or kind == "ZeroGradient":
            read = dict(reads)
            for name, _ in writes:
                if name in read:
                    self.gradients.pop(name, None)
            for value, share in zip(reads, self._apply_rule(index, incoming)):
                if share is not None:
                    if history.disturbed:
                        self._check_undisturbed(value, index + (kind in CONTROL_RULES))
                    shares[value].append(share)
        elif kind == "StopGradient" and not self.nested:
            self._check_not_orphaned(index)
        for value in dict.fromkeys(reads):
            if value in shares and history.first_reader[value] == index:
                if len(shares[value]) > 1:
                    shares[value] = [self._total(value, index)]
                self.gradients[value[0]] = shares[value][0]

    def _check_not_orphaned(self, index: int) -> None:
        """Whoever reads only the input of a StopGradient most likely meant it to work in place."""
        for source, result in zip(self.history.reads[index], self.history.writes[index]):
            if source[0] != result[0] and result not in self.history.first_reader:
                raise ValueError(
                    f"{self._place(index)} has no effect: its output {result[0]!r} is an orphan that nothing reads;"
                    f" to stop the gradient of {source[0]!r}, make that its output too"
                )

    # One operator's rule

    def _apply_rule(self, index: int, incoming: Sequence[Share | None]) -> list[Share | None]:
        """Puts the rule's operators on the tape, and gives the inputs' gradients."""
        reads = self.history.reads[index]
        forward = {value[0]: value for value in reads + self.history.writes[index]}  # by the rule's names for them
        reserved, saved = set(forward), {}
        for value in reads:
            name = value[0]
            reserved.add(f"{name}_grad")
            if forward[name] != value:
                saved[name] = before = f"{name}_before_writing"
                forward[before] = value
                reserved.add(before)
        scope: dict[str, Slot] = {}  # the rule's names for gradients

        def introduce(slot: Slot) -> str:
            name = slot.name
            while name in reserved or scope.setdefault(name, slot) is not slot:
                name += "_in"
            return name

        def resolve(name: str) -> Slot:
            if name in scope:
                return scope[name]
            return self._forward(forward[name], index) if name in forward else self.tape.existing(name)

        g = self._differentiate(index, [map_gradient(introduce, share) for share in incoming], saved)
        results = [name for gradient in g.input_gradients if gradient is not None for name in _parts(gradient)]
        updated = forward.keys() - results
        unread: dict[str, list[Slot]] = {}
        for written in g.operators:
            # A user's operators are handed back as they were written. In a net, the mark would change what a Do does.
            if not g.is_users or (self.settings.may_edit and written.type != "Do"):
                written.is_gradient_op = True
            names = written.input[:]
            inputs = list(map(resolve, names))
            for name in names if unread else ():
                del unread.get(name, [])[-1:]
            for name, slot in zip(written.output[:], self.tape.append(written, inputs, updated)):
                scope[name] = slot
                unread.setdefault(name, []).append(slot)
        if len(set(results)) == len(results):
            scope.update({name: slots[0] for name, slots in unread.items() if len(slots) == 1})
            return [map_gradient(resolve, gradient) for gradient in g.input_gradients]
        # For an input that occurs twice, a rule may write two gradients under one name.
        uses = Counter(results)
        repeated = {name: iter(slots) for name, slots in unread.items() if len(slots) == uses[name]}
        return [
            map_gradient(lambda name: next(repeated[name]) if name in repeated else resolve(name), gradient)
            for gradient in g.input_gradients
        ]

    def _differentiate(self, index: int, gradients: Sequence[Gradient], saved: Mapping[str, str]) -> Backward:
        operator = self.operators[index]
        if operator.type not in CONTROL_RULES:
            g = Backward(operator, gradients, saved)
            g.follow(self.settings.rule_for(operator.type))
            return g
        reads, writes = (dict(values[index]) for values in (self.history.reads, self.history.writes))
        g = Backward(beside(operator, make_operator(operator.type, reads, writes)), gradients, saved)
        overwritten = [name for name, version in writes.items() if self.history.versions[name] != version]
        volatile = {*self.volatile, *overwritten}
        control = Control(deepcopy(operator), self._inner_pass, self.names, volatile, self.settings.may_edit)
        CONTROL_RULES[operator.type](g, control)
        self.edits.replaced[index] = control.operator
        self.edits.inserted += [(index, before) for before in control.preparations]
        return g

    def _inner_pass(
        self,
        net: caffe2_pb2.NetDef,
        ys: Mapping[str, str],
        defined: Collection[str],
        protected: Collection[str],
        volatile: Collection[str],
    ) -> InnerPass:
        sweep = _Sweep(net.op, self.settings, defined, volatile)
        sweep.run(ys)
        totals = {name: sweep._dense((name, 0)) for name in defined if (name, 0) in sweep.shares}
        kept = map(sweep.tape.existing, [*protected, *ys.values(), *sweep.history.versions])
        operators = sweep.tape.finish([*totals.values(), *kept], self.names)
        sweep.edits.apply(net.op)
        return InnerPass(operators, {name: slot.name for name, slot in totals.items()})

    # Forward values

    def _forward(self, value: Value, index: int) -> Slot:
        """A value that the operator at `index` reads or writes, from a copy if its blob will no longer hold it."""
        name, version = value
        if self.history.disturbed:
            self._check_undisturbed(value, len(self.operators))
        if name in self.names.scopes or (self.history.versions[name] == version and name not in self.volatile):
            return self.tape.existing(name)
        if value not in self.copies:
            culprit = self.history.writer.get((name, version + 1))
            if not (self.settings.may_edit and (self.nested or culprit == index)):
                raise OperatorError(f"its gradient needs {name!r}, {self._how_lost(culprit, index)}")
            copy = self.copies[value] = self.names.unused(f"{name}_version_{version}")
            place = index + (self.history.writer.get(value) == index)
            self.edits.inserted.append((place, beside(self.operators[index], make_operator("Copy", [name], [copy]))))
        return self.tape.existing(self.copies[value])

    def _check_undisturbed(self, value: Value, end: int) -> None:
        """Whether a write before `end` shows through an Alias depends on shapes, so no one gradient is right."""
        culprit, written = self.history.disturbed.get(value, (end, ""))
        if culprit < end:
            raise OperatorError(
                f"{value[0]!r} shares its memory with {written!r}, which {self._place(culprit)} overwrites;"
                " use Copy instead of Alias, or give that output a new name"
            )

    def _how_lost(self, culprit: int | None, index: int) -> str:
        if culprit is None:
            return "which is overwritten later; Net.AddGradientOperators would save it"
        writer = "it" if culprit == index else self._place(culprit)
        return f"but {writer} overwrites that version of it; give that output a new name"

    # Shared values

    def _total(self, value: Value, reader: int) -> Share:
        """The sum of a value's several gradients. It is sparse if they all are."""
        shares, name = self.shares[value], f"{value[0]}_grad"
        dense = [share for share in shares if isinstance(share, Slot)]
        sparse = [share for share in shares if isinstance(share, GradientSlice)]
        if not dense:
            joined = [f"{name}_{part}_concat" for part in GradientSlice._fields]
            return GradientSlice(
                *(
                    self._write(reader, "Concat", slots, [result, f"{result}_split"], axis=0)
                    for result, slots in zip(joined, zip(*sparse))
                )
            )
        dense += [self._write(reader, "BatchGatherGradient", [dense[0], *share], [name], axis=0) for share in sparse]
        for number, slot in enumerate([slot for slot in dense[1:] if slot.name == name and slot.written >= 0]):
            slot.name = f"_{name}_autosplit_{number}"
        seeded = dense[0].name == f"{value[0]}_autogen_grad"
        return self._write(reader, "Sum", dense, [dense[0].name if seeded else name])

    def _dense(self, value: Value) -> Slot:
        (total,) = self.shares[value]
        if isinstance(total, Slot):
            return total
        reader = self.history.first_reader[value]
        inputs = [self._forward(value, reader), *total]
        return self._write(reader, "BatchGatherGradient", inputs, [f"{value[0]}_grad"], axis=0)

    def _write(
        self, source: int | None, kind: str, inputs: Sequence[Slot], outputs: Sequence[str], **arguments: object
    ) -> Slot:
        """Adds an operator of the pass's own, on the device of the forward one at `source`. Gives its first output."""
        operator = make_operator(kind, [slot.name for slot in inputs], outputs, arguments)
        operator.name = ""  # as in Backward.add
        return self.tape.append(operator if source is None else beside(self.operators[source], operator), inputs)[0]
