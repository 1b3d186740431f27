"""The backward pass: applies each operator's rule, last operator first, and adds up the gradients of shared values."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from caffe_lite.graph.autodiff.tape import Slot, Tape, split_name
from caffe_lite.ops.binding import Place
from caffe_lite.ops.gradients import Backward, Gradient, GradientSlice, Rule, required_rule
from caffe_lite.ops.spec import OperatorError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

Value = tuple[str, int]  # a blob, and how often it has been written
Share: TypeAlias = "Slot | GradientSlice"  # a gradient on the tape; a sparse one holds two slots


@dataclass
class BackwardPass:
    operators: list[caffe2_pb2.OperatorDef]
    gradients: dict[str, str | GradientSlice]  # of each blob's earliest value that has one
    # Copies that the forward net must make, each before the operator at that place, which overwrites its own input.
    copies: list[tuple[int, caffe2_pb2.OperatorDef]] = field(default_factory=list)


def backward_pass(
    operators: Sequence[caffe2_pb2.OperatorDef],
    ys: Mapping[str, Gradient],
    *,
    may_copy: bool = False,
    rule_for: Callable[[str], Rule] = required_rule,
) -> BackwardPass:
    """Differentiates the last values of `ys`, which maps each to its gradient, or to None for one of ones.

    Without `may_copy` it is an error that an operator overwrites an input that its own gradient needs.
    """
    return _Sweep(operators, may_copy, rule_for).run(ys)


def _parts(gradient: Any) -> tuple[Any, ...]:
    return () if gradient is None else gradient if isinstance(gradient, GradientSlice) else (gradient,)


def _mapped(convert: Callable[[Any], Any], gradient: Any) -> Any:
    if isinstance(gradient, GradientSlice):
        return GradientSlice(*map(convert, gradient))
    return None if gradient is None else convert(gradient)


class _Sweep:
    def __init__(
        self, operators: Sequence[caffe2_pb2.OperatorDef], may_copy: bool, rule_for: Callable[[str], Rule]
    ) -> None:
        self.operators, self.may_copy, self.rule_for = operators, may_copy, rule_for
        self.tape = Tape()
        self.shares: defaultdict[Value, list[Share]] = defaultdict(list)
        self.gradients: dict[str, Share] = {}
        self.copies: list[tuple[int, caffe2_pb2.OperatorDef]] = []
        self.versions: dict[str, int] = {}  # after the forward pass
        self.reads: list[list[Value]] = []
        self.writes: list[list[Value]] = []
        self.writer: dict[Value, int] = {}
        self.first_reader: dict[Value, int] = {}
        for index, operator in enumerate(operators):
            self.reads.append([(name, self.versions.setdefault(name, 0)) for name in operator.input])
            self.writes.append([(name, self.versions.get(name, 0) + 1) for name in operator.output])
            self.versions.update(self.writes[-1])
            self.writer.update(dict.fromkeys(self.writes[-1], index))
            for value in self.reads[-1]:
                self.first_reader.setdefault(value, index)

    def run(self, ys: Mapping[str, Gradient]) -> BackwardPass:
        for name, given in ys.items():
            value = (name, self.versions.get(name, 0))
            if given is None:
                source = self.operators[self.writer[value]] if value in self.writer else None
                seed = self._write(
                    source, "ConstantFill", [self.tape.existing(name)], [f"{name}_autogen_grad"], value=1.0
                )
            self.gradients[name] = seed if given is None else _mapped(self.tape.existing, given)
            self.shares[value].append(self.gradients[name])
        for index in reversed(range(len(self.operators))):
            try:
                self._step(index)
            except OperatorError as error:
                raise RuntimeError(f"cannot differentiate {self._place(index)}: {error}") from None
        results = [slot for share in self.gradients.values() for slot in _parts(share)]
        operators = self.tape.finish(results, self.versions)
        named = {name: _mapped(lambda slot: slot.name, share) for name, share in self.gradients.items()}
        return BackwardPass(operators, named, self.copies)

    def _place(self, index: int) -> Place:
        return Place(self.operators[index], "", index)

    def _step(self, index: int) -> None:
        operator = self.operators[index]
        incoming = [self.shares.pop(value, [None])[0] for value in self.writes[index]]
        if any(incoming) or operator.type == "ZeroGradient":
            for name in set(operator.input).intersection(operator.output):
                self.gradients.pop(name, None)
            for value, share in zip(self.reads[index], self._apply_rule(index, incoming)):
                if share is not None:
                    self.shares[value].append(share)
        elif operator.type == "StopGradient":
            self._check_not_orphaned(index)
        for value in dict.fromkeys(self.reads[index]):
            if self.first_reader[value] == index and value in self.shares:
                self.gradients[value[0]] = total = self._total(value, operator)
                self.shares[value] = [total]

    def _check_not_orphaned(self, index: int) -> None:
        """Whoever reads only the input of a StopGradient most likely meant it to work in place."""
        for source, result in zip(self.reads[index], self.writes[index]):
            if source[0] != result[0] and result not in self.first_reader:
                raise ValueError(
                    f"{self._place(index)} has no effect: its output {result[0]!r} is an orphan that nothing reads;"
                    f" to stop the gradient of {source[0]!r}, make that its output too"
                )

    # One operator's rule

    def _apply_rule(self, index: int, incoming: Sequence[Share | None]) -> list[Share | None]:
        """Puts the rule's operators on the tape, and gives the inputs' gradients."""
        operator, reads = self.operators[index], self.reads[index]
        forward = dict(reads) | dict(self.writes[index])
        overwritten = {name: version for name, version in reads if forward[name] != version}
        saved = {name: self._unused(f"{name}_version_{version}") for name, version in overwritten.items()}
        originals = {copy: name for name, copy in saved.items()}
        scope: dict[str, Slot] = {}  # the rule's names for gradients
        reserved = {*forward, *(f"{name}_grad" for name, _ in reads)}

        def introduce(slot: Slot) -> str:
            name = slot.name
            if slot.written < 0 and name in forward:  # a sparse gradient's indices, say
                return name
            while name in reserved or scope.setdefault(name, slot) is not slot:
                name += "_in"
            return name

        def resolve(name: str) -> Slot:
            if name in scope:
                return scope[name]
            if name in originals:
                self._save(index, originals.pop(name), name)
            elif name in forward:
                self._check_intact((name, forward[name]))
            return self.tape.existing(name)

        g = Backward(operator, [_mapped(introduce, share) for share in incoming], saved)
        self.rule_for(operator.type)(g)
        uses = Counter(name for gradient in g.input_gradients for name in _parts(gradient))
        updated = forward.keys() - uses.keys()
        unread: defaultdict[str, list[Slot]] = defaultdict(list)
        for written in g.operators:
            written.is_gradient_op = True
            inputs = [resolve(name) for name in written.input]
            for name in written.input:
                del unread[name][-1:]
            for slot in self.tape.append(written, inputs, updated):
                scope[slot.name] = slot
                unread[slot.name].append(slot)
        # For an input that occurs twice, a rule may write two gradients under one name.
        repeated = {name: iter(slots) for name, slots in unread.items() if len(slots) == uses[name]}
        return [
            _mapped(lambda name: next(repeated[name]) if name in repeated else resolve(name), gradient)
            for gradient in g.input_gradients
        ]

    def _unused(self, name: str) -> str:
        while name in self.versions:
            name += "_"
        return name

    def _save(self, index: int, name: str, copy: str) -> None:
        if not self.may_copy:
            raise OperatorError(
                f"its gradient needs its input {name!r}, which it overwrites; give the output a new name"
            )
        self.copies.append((index, _beside(self.operators[index], make_operator("Copy", [name], [copy]))))

    def _check_intact(self, value: Value) -> None:
        name, version = value
        if self.versions[name] != version:
            culprit = self._place(self.writer[name, version + 1])
            raise OperatorError(f"its gradient needs {name!r}, which {culprit} overwrites; give that output a new name")

    # Shared values

    def _total(self, value: Value, reader: caffe2_pb2.OperatorDef) -> Share:
        """The sum of a value's gradients. It is sparse if they all are."""
        shares, name = self.shares[value], f"{value[0]}_grad"
        if len(shares) == 1:
            return shares[0]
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
        for share in sparse:
            like = self.tape.existing(value[0]) if self.versions[value[0]] == value[1] else dense[0]
            dense.append(self._write(reader, "BatchGatherGradient", [like, *share], [name], axis=0))
        for number, slot in enumerate([slot for slot in dense[1:] if slot.name == name and slot.written >= 0]):
            slot.name = self._unused(split_name(name, number))
        seeded = dense[0].name == f"{value[0]}_autogen_grad"
        return self._write(reader, "Sum", dense, [dense[0].name if seeded else name])

    def _write(
        self,
        source: caffe2_pb2.OperatorDef | None,
        kind: str,
        inputs: Sequence[Slot],
        outputs: Sequence[str],
        **arguments: object,
    ) -> Slot:
        """Adds an operator of the pass's own, and gives its first output."""
        operator = _beside(source, make_operator(kind, [slot.name for slot in inputs], outputs, arguments))
        return self.tape.append(operator, inputs)[0]


def _beside(source: caffe2_pb2.OperatorDef | None, operator: caffe2_pb2.OperatorDef) -> caffe2_pb2.OperatorDef:
    """Puts the operator on the other's device."""
    if source is not None and source.HasField("device_option"):
        operator.device_option.CopyFrom(source.device_option)
    return operator
