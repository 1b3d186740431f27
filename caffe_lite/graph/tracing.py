"""Turns operators into a typed Graph with symbolic sizes, for as far as its inputs' sizes decide all others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caffe_lite._ext.blob import Blob
from caffe_lite.graph import inference
from caffe_lite.graph.constants import Constants
from caffe_lite.graph.control_flow import Block
from caffe_lite.graph.instructions import Instruction
from caffe_lite.graph.ir import Graph, OperatorNode, Value
from caffe_lite.graph.size_arithmetic import holds_sizes
from caffe_lite.graph.weights import Weight
from caffe_lite.ops import Spec
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.schema.dtypes import INDICES
from caffe_lite.ops.schema.reading import is_true
from caffe_lite.ops.schema.shape_env import ShapeEnv, Source
from caffe_lite.ops.schema.sizes import MOST_ITEMS, is_fixed
from caffe_lite.ops.schema.spec import ItemsNotKnownError, ValueNotKnownError

# The sizes that algorithms are chosen for: of an input's first axis, of a count that data gave, and of other axes.
TYPICAL_BATCH, TYPICAL_COUNT, TYPICAL_SIDE = 1, 32, 224


class Fact(NamedTuple):
    """What is certain of a blob before a graph is traced."""

    dims: tuple[int | None, ...] | None = None  # None where a size is free
    constant: Weight | None = None
    holds_sizes: bool = False
    counted: bool = False  # data decided its first size


@dataclass(eq=False)
class Start:
    """Where a graph begins."""

    block: Block
    index: int = 0
    facts: Mapping[str, Fact] = field(default_factory=dict)


class _BoundaryError(Exception):
    """An operator needs what only running the graph so far will tell."""


class Tracer:
    """`tensors` holds the values of this call, which answer the comparisons of sizes. `env` must be active."""

    def __init__(
        self, start: Start, tensors: Mapping[str, Any], constants: Constants, env: ShapeEnv, *, symbolic: bool = True
    ) -> None:
        self._start, self._tensors, self._constants, self._env = start, tensors, constants, env
        self._symbolic = symbolic
        self.graph = Graph({}, [], {})
        self.weights_read: set[str] = set()
        self._values: dict[str, Value] = {}
        self._written: set[str] = set()
        self._measured: set[Spec] = set()  # the constants that come from sizes, and so hold for this graph alone

    def trace(self) -> Start:
        """Fills `graph`, and gives where the net goes on."""
        block, index = self._start.block, self._start.index
        while True:
            if index < len(block.instructions):
                if not self._add(block.instructions[index]):
                    break
                index += 1
            elif (target := self._target(block)) is not None:
                block, index = target, 0
            else:
                break
        for value in self._values.values():
            self._simplify(value.spec)
        live = [name for name in self._values if name in self._written and block.is_live(name, index)]
        self.graph.outputs = {name: self._values[name] for name in live}
        for value in self.graph.values():
            self._simplify(value.spec)
        facts = {name: fact for name, fact in self._start.facts.items() if block.is_live(name, index)}
        facts.update({name: self._fact(value.spec) for name, value in self.graph.outputs.items()})
        return Start(block, index, facts)

    def _target(self, block: Block) -> Block | None:
        """The next block, if sizes and weights decide it. A loop is not unrolled."""
        if block.choice is None:
            return block.targets[0] if block.targets and not block.targets[0].is_loop_head else None
        (name,) = block.choice.reads
        fact = self._start.facts.get(name, Fact())
        is_data = name not in self._values and name in self._tensors and not (fact.constant or fact.holds_sizes)
        if block.choice.loop or is_data:
            return None
        with block.choice.place.blamed():
            condition = self._read(name).spec
            return block.targets[is_true(condition)] if condition.is_constant or condition.items is not None else None

    def _fact(self, spec: Spec) -> Fact:
        if isinstance(spec, Weight) and spec not in self._measured:
            return Fact(constant=spec)
        dims = tuple(size if is_fixed(size) else None for size in spec.dims)
        return Fact(dims, holds_sizes=spec.items is not None or spec.is_constant, counted=not spec.known)

    def _simplify(self, spec: Spec) -> None:
        if spec.items or not is_fixed(*spec.shape):
            spec.dims = spec.shape = tuple(map(self._env.simplify, spec.shape))
            spec.items = spec.items and list(map(self._env.simplify, spec.items))

    def _present(self, spec: Spec) -> Spec:
        """With this call's sizes, and no guards on them."""
        made = spec if spec.is_constant else Spec(map(self._env.value, spec.dims), spec.dtype, spec.name)
        made.items = spec.items and list(map(self._env.value, spec.items))
        return made

    def _read(self, name: str) -> Value:
        if name not in self._values:
            fact = self._start.facts.get(name, Fact())
            if fact.constant:
                self._values[name] = Value(fact.constant)
            elif name in self._constants.weights and name not in self._tensors:
                self._values[name] = Value(self._constants.weights[name])
                self.weights_read.add(name)
            else:
                self._values[name] = self._input(name, fact)
        self._simplify(self._values[name].spec)
        return self._values[name]

    def _input(self, name: str, fact: Fact) -> Value:
        given, number = spec_of(Blob(self._tensors.get(name)), name), len(self.graph.inputs)
        fixed = fact.dims if fact.dims and len(fact.dims) == given.rank else (None,) * given.rank
        shape = []
        for axis, size in enumerate(given.shape):
            typical = TYPICAL_SIDE if axis else TYPICAL_COUNT if fact.counted else TYPICAL_BATCH
            symbol = self._env.new_symbol(f"{name}.{axis}", size, Source("axis", number, axis), typical)
            shape.append(int(symbol) if not self._symbolic or (fixed[axis] and symbol == fixed[axis]) else symbol)
        self.graph.inputs[name] = value = Value(Spec(shape, given.dtype, name))
        if fact.holds_sizes and holds_sizes(value.spec):
            self._take_items(name)
        return value

    def _take_items(self, name: str) -> bool:
        """Makes a symbol of each item of an input, if it can."""
        spec, tensor = self.graph.inputs[name].spec, self._tensors[name]
        if not self._symbolic or tensor.device != "cpu" or tensor.size > MOST_ITEMS:
            return False
        spec.dims = spec.shape = tuple(map(int, spec.shape))
        number = list(self.graph.inputs).index(name)
        items = enumerate(map(int, tensor.numpy(writable=False).flat))
        spec.items = [self._env.new_symbol(f"{name}[{at}]", item, Source("item", number, at)) for at, item in items]
        return True

    def _add(self, instruction: Instruction) -> bool:
        """False if the graph has to end before it."""
        if instruction.is_on_blobs:
            return False
        if not all(self._values[name].spec.known for name in instruction.reads if name in self._values):
            return False
        with instruction.place.blamed():
            sources = list(map(self._read, instruction.reads))
            try:
                specs = self._infer(instruction, sources)
            except _BoundaryError:
                return False
        results = list(map(Value, self._folded(instruction, [value.spec for value in sources], specs)))
        if not results or not all(value.is_constant or value.spec.items is not None for value in results):
            self.graph.nodes.append(OperatorNode(sources, results, instruction.place, instruction.operator))
        self._values.update(zip(instruction.writes, results))
        self._written.update(instruction.writes)
        return True

    def _folded(self, instruction: Instruction, inputs: list[Spec], outputs: Sequence[Spec]) -> Sequence[Spec]:
        if all(x.is_constant for x in inputs):
            if self._measured.isdisjoint(inputs):
                return self._constants.fold(instruction, inputs) or outputs
            outputs = inference.fold_small(instruction, inputs, outputs)
        self._measured.update(y for y in outputs if y.is_constant)
        return outputs

    def _infer(self, instruction: Instruction, sources: list[Value]) -> list[Spec]:
        """An operator that cannot keep the sizes symbolic is bound for each of them, and its outputs' are not known."""
        inputs = [value.spec for value in sources]
        try:
            with self._env.keeping_symbolic():
                return inference.infer(instruction.operator, inputs)
        except ItemsNotKnownError as error:
            wanted = next(x for x in sources if x.spec.name == error.args[0] and not x.is_constant)
            if wanted.spec.dtype in INDICES and self.graph.inputs.get(wanted.spec.name) is not wanted:
                raise _BoundaryError from None
            if wanted.spec.dtype in INDICES and self._take_items(wanted.spec.name):
                return self._infer(instruction, sources)
        except ValueNotKnownError:
            pass
        except Exception:
            with suppress(ValueNotKnownError):  # a fault of the inputs comes up again
                instruction.operator.infer_all(list(map(self._present, inputs)))
        return [Spec([None], name=name) for name in instruction.writes]
