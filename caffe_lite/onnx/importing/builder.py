"""The table of import rules, and the net that they add to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from caffe_lite.graph.budget import FoldingBudget
from caffe_lite.graph.constants import fold
from caffe_lite.graph.inference import infer
from caffe_lite.graph.instructions import Instruction
from caffe_lite.graph.partial_inference import infer_partially
from caffe_lite.graph.weights import DequantizedWeight
from caffe_lite.onnx.draft import (
    END,
    Body,
    Draft,
    MisfitError,
    Node,
    Size,
    Term,
    UnknownTypeError,
    UnsupportedError,
    either,
    need,
)
from caffe_lite.onnx.importing.free_shapes import free_shape
from caffe_lite.ops import Operator, OperatorError, Spec
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema import dtypes, registry
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16, DType
from caffe_lite.ops.schema.sizes import is_fixed, key_of
from caffe_lite.proto.arguments import make_operator

# A rule for a wide dtype serves the narrow ones too: it gets widened inputs, and its results are narrowed again.
WIDER = {FLOAT16: FLOAT32, INT8: INT32, UINT8: INT32, INT16: INT32, UINT16: INT32}
FLOAT = (FLOAT32,)
ANY = (*dtypes.NUMBERS, *WIDER, BOOL)
MOST_NODES = 500_000
_LONGEST_SETTING = 1 << 16

# function(net, *inputs, **attributes). An attribute that it has no parameter for is refused.
Function = Callable[..., Term | Sequence[Term]]
F = TypeVar("F", bound=Function)


class Rule(NamedTuple):
    function: Function
    dtypes: tuple[DType, ...]  # of the first input
    attributes: tuple[str, ...] = ()  # those that it takes as **settings

    def takes(self, dtype: DType) -> bool:
        return dtype in self.dtypes or (dtype in WIDER and WIDER[dtype] in self.dtypes)


RULES: dict[str, Rule] = {}


def imports(kind: str, accepted: tuple[DType, ...] = FLOAT, attributes: tuple[str, ...] = ()) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        RULES[kind] = Rule(function, accepted, attributes)
        return function

    return decorate


def table(accepted: tuple[DType, ...], **functions: Function) -> None:
    RULES.update({kind: Rule(function, accepted) for kind, function in functions.items()})


def as_is(kind: str, **arguments: object) -> Function:
    """For a node without attributes that is one operator."""
    return lambda b, *inputs: b.node(kind, inputs, 1, **arguments)


class NotConstantError(UnsupportedError):
    def __init__(self, term: Term, what: str) -> None:
        super().__init__(f"its {what} must be constant")
        self.term = term


def read(value: Any, what: str) -> Any:
    """The values of what is an attribute in some opsets and a constant input in others, as a list or a number."""
    if not isinstance(value, Term):
        return value
    if value.array is None:
        raise UnknownTypeError if value.element is None else NotConstantError(value, what)
    need(value.array.size <= _LONGEST_SETTING, f"its {what} cannot have {value.array.size:,} items")
    return value.array.tolist()


def read_one(value: Any, what: str) -> Any:
    return np.reshape(read(value, what), ()).item()


# Those of an operator's first output, where they aren't its first input's.
_DTYPES = {
    **dict.fromkeys(("EQ", "NE", "LT", "LE", "GT", "GE"), BOOL),
    **dict.fromkeys(("Shape", "Size", "ArgMax", "ArgMin"), INT64),
}


def _operator(node: Node, inputs: Sequence[Term], count: int) -> Operator:
    reads, writes = [term.name for term in inputs], [f"output {at}" for at in range(count)]
    return registry.create(make_operator(node.kind, reads, writes, node.settings))


def _type_of(term: Term) -> object:
    """All that inference may go by, as a key."""
    values = term.array.tobytes() if term.array is not None and term.is_small else None
    return term.dtype, term.shape, values, term.items and tuple(map(key_of, term.items))


def _description(term: Term) -> object:
    return term.shape, term.choices, term.is_optional, term.elements


class NetDraft(Draft):
    """Its nodes are our operators. One whose inputs are all constant runs at once, while the budget lasts.

    A term that a rule makes knows its dtype, and as much of its shape as holds for all of its sources' free sizes.
    """

    # Of the ONNX node in hand: the opset in which its operator last changed, and its outputs as ONNX infers them.
    version = 0
    expected: list[Term | None] = []

    def __init__(self) -> None:
        super().__init__()
        self.budget, self.node_count = FoldingBudget(), 0
        self.misfits: list[str] | None = None  # of the branch in hand
        self.nibbles: set[Term] = set()  # the constants of 4-bit integers, which are held a byte each
        self._inferred: dict[object, list[Spec | None] | None] = {}  # a model's layers repeat each other

    def count_node(self) -> None:
        """Both a node of the model and the operators that it becomes count, each time that a body is added."""
        self.node_count += 1
        if self.node_count > 2 * MOST_NODES:
            raise UnsupportedError(f"the model has more than {MOST_NODES:,} nodes")

    def emit(self, kind: str, inputs: Sequence[Term | None], y: Term, **settings: Any) -> Term:
        """Adds an operator whose output the caller describes, as for values that aren't tensors."""
        self.count_node()
        self.body.nodes.append(Node(kind, list(inputs), [y], settings))
        return y

    def assign(self, targets: Sequence[Term], sources: Sequence[Term]) -> None:
        """Tensors come first, since any other value ends a compiled graph."""
        for y, x in sorted(zip(targets, sources, strict=True), key=lambda pair: not pair[0].is_tensor):
            self.emit("Copy" if y.is_tensor else "Assign", [x], y)

    def copy(self, x: Term) -> Term:
        if x.is_tensor:
            return self.Copy(x)
        return self.emit("Assign", [x], either(self, x, x))

    def outputs_of(self, node: Node, count: int) -> list[Term]:
        self.count_node()
        inputs = [term for term in node.inputs if term]
        if all(term.array is not None for term in inputs) and (folded := self._folded(node, inputs, count)):
            return folded
        has_ranks = all(term.shape is not None for term in inputs)
        if has_ranks and count == 1 and (shape := free_shape(node, inputs)):
            return [Term(self, _DTYPES.get(node.kind, inputs[-1 if node.kind == "Where" else 0].dtype), shape)]
        specs = self._specs(node, inputs, count) if has_ranks else None
        if specs and all(specs):
            return [self._term(spec) for spec in filter(None, specs)]
        data = inputs[1] if node.kind == "Where" else inputs[0]
        dtype = getattr(_operator(node, inputs, count), "dtype", None) or _DTYPES.get(node.kind, data.dtype)
        return [Term(self, INT64 if at and node.kind == "TopK" else dtype) for at in range(count)]

    def _folded(self, node: Node, inputs: list[Term], count: int) -> list[Term] | None:
        operator = _operator(node, inputs, count)
        instruction = Instruction(
            operator, OperatorLocation(operator.definition), tuple(operator.reads), tuple(operator.writes)
        )
        specs = [term.spec() for term in inputs]
        with instruction.place.blamed():
            outputs: Sequence[Spec] = infer(operator, specs)
        if not all(spec.is_constant for spec in outputs):
            outputs = fold(instruction, specs, self.budget) or ()
        if outputs and isinstance(outputs[0], DequantizedWeight):  # it stays narrow
            return None
        return [self.constant(spec.value) for spec in outputs]

    def _specs(self, node: Node, inputs: list[Term], count: int) -> list[Spec | None] | None:
        key = node.kind, count, repr(node.settings), *map(_type_of, inputs)
        if key not in self._inferred:
            specs = [term.spec(with_values=term.is_small) for term in inputs]
            try:
                self._inferred[key] = infer_partially(_operator(node, inputs, count), specs)
            except OperatorError as error:
                raise MisfitError(str(error)) from None
        return self._inferred[key]

    def _term(self, spec: Spec) -> Term:
        if spec.is_constant or (spec.items is not None and is_fixed(*spec.items)):
            return self.constant(spec.value)
        return Term(self, spec.dtype, spec.dims, items=spec.items)

    def choose(
        self, condition: Term, then: Callable[[], list[Term]], otherwise: Callable[[], list[Term]]
    ) -> list[Term]:
        """An If, whose branches the two functions add. One that doesn't suit its inputs fails when it is taken."""
        if condition.array is not None:
            return then() if condition.array.item() else otherwise()
        bodies: dict[str, Body] = {}
        faults: dict[str, list[str]] = {}
        outer = self.misfits
        for side, add in (("else_net", otherwise), ("then_net", then)):
            self.misfits = faults[side] = []
            try:
                with self.branch() as bodies[side]:
                    self.body.results = add()
            finally:
                self.misfits = outer
        sound = [body.results for side, body in bodies.items() if not faults[side]]
        if not sound:
            raise MisfitError(faults["then_net"][0])
        outputs = [either(self, *pair) for pair in zip(sound[0], sound[-1], strict=True)]
        for side, body in bodies.items():
            if faults[side]:
                body.nodes = [Node("Fail", [], outputs, {"message": faults[side][0]})]
            else:
                with self.branch() as ending:
                    self.assign(outputs, body.results)
                body.nodes += ending.nodes
            body.results = outputs
        if condition.element is None:
            raise UnknownTypeError
        self.body.nodes.append(Node("If", [condition], outputs, dict(bodies)))
        return outputs

    def repeat(
        self, initial: Sequence[Term], turn: Callable[[list[Term]], list[Term]]
    ) -> tuple[list[Term], list[Term]]:
        """A While, for as long as the first of its state is true. Gives the last state, and what was collected.

        `turn` adds the body, and gives the next state and then any tensors to collect, each in a sequence. It is called
        again with looser shapes until they hold for every turn.
        """
        state = [either(self, x, x) for x in initial]
        while True:
            with self.branch() as body:
                results = turn(state)
            looser = [either(self, *pair) for pair in zip(state, results)]
            if any(term.element is None for term in (*looser, *results)):
                raise UnknownTypeError
            if list(map(_description, looser)) == list(map(_description, state)):
                break
            state = looser
        need(all(x.is_tensor for x in results[len(state) :]), "it can only collect tensors")
        collected = [Term(self, x.dtype, x.shape, is_sequence=True) for x in results[len(state) :]]
        self.assign(state, initial)
        for sequence in collected:
            self.emit("SequenceConstruct", [], sequence)
        with self.branch() as ending:
            results = [self.copy(x) if x in state else x for x in results]  # before the state is written over
            self.assign(state, results[: len(state)])
            for sequence, x in zip(collected, results[len(state) :]):
                self.emit("SequenceInsert", [sequence, x], sequence)
        body.nodes, body.results = body.nodes + ending.nodes, state + collected
        self.body.nodes.append(Node("While", [state[0]], body.results, {"loop_net": body}))
        return state, collected

    def measure(self, x: Term, axis: int) -> Term:
        return self.Shape(x, axes=[axis])

    def cast(self, x: Term, dtype: DType) -> Term:
        return x if x.dtype == dtype else self.Cast(x, to=dtypes.CODES[dtype])

    def as_levels(self, x: Term) -> Term:
        """X as float32. Bytes are dequantized with a scale of 1, so that the passes for 8-bit models see them."""
        if x.dtype not in (INT8, UINT8):
            return self.cast(x, FLOAT32)
        return self.DequantizeLinear(x, self.constant(1, FLOAT32), self.constant(0, x.dtype))

    def from_levels(self, y: Term, dtype: DType) -> Term:
        """The way back, for whole numbers."""
        if dtype not in (INT8, UINT8):
            return self.cast(y, dtype)
        return self.QuantizeLinear(y, self.constant(1, FLOAT32), self.constant(0, dtype))

    def reshape(self, x: Term, sizes: Sequence[Size]) -> Term:
        if tuple(sizes) == x.shape or (list(sizes) == [-1] and len(x.shape or ()) == 1):
            return x
        if any(isinstance(size, Term) for size in sizes):
            return self.shaped(self.Reshape(x, self.vector(sizes), zeros="zero"), sizes)
        return self.shaped(self.Reshape(x, shape=sizes, zeros="zero" if 0 in sizes else None), sizes)

    def transpose(self, x: Term, axes: Sequence[int]) -> Term:
        if list(axes) == sorted(axes):
            return x
        return self.Transpose(x, axes=axes)

    def swap(self, x: Term, one: int, other: int, rank: int) -> Term:
        axes = list(range(rank))
        axes[one], axes[other] = axes[other], axes[one]
        return self.transpose(x, axes)

    def unsqueeze(self, x: Term, axes: Sequence[int]) -> Term:
        return self.ExpandDims(x, dims=axes) if axes else x

    def cut(self, x: Term, axis: int, start: Size, end: Size = END, step: int = 1) -> Term:
        return self.StridedSlice(x, self.vector([start]), self.vector([end]), [axis], [step])

    def count_along(self, size: Size, axis: int = 0, rank: int = 1) -> Term:
        """0, 1 and so on, shaped to broadcast along an axis."""
        return self.unsqueeze(self.Range(self.vector([size])), range(1, rank - axis))

    def broadcast(self, *values: Any) -> list[Term]:
        """Gives them all one shape. A number takes the dtype of the last term."""
        dtype = [value for value in values if isinstance(value, Term)][-1].dtype
        given = terms = [value if isinstance(value, Term) else self.constant(value, dtype) for value in values]
        for other in given:
            terms = [
                x if own is other or _covers(x, other) else self.Expand(x, self.Shape(other))
                for x, own in zip(terms, given)
            ]
        return terms

    def where(self, condition: Term, if_true: Any, if_false: Any) -> Term:
        return self.Where(*self.broadcast(condition, if_true, if_false))


def _covers(x: Term, other: Term) -> bool:
    """Whether broadcasting against `other` is sure to leave the shape of X as it is."""
    if other.shape == () or x.shape is None or other.shape is None:
        return other.shape == ()
    pairs = zip(x.shape[::-1], other.shape[::-1])
    return other.rank <= x.rank and all(size == 1 or (size is not None and size == own) for own, size in pairs)
