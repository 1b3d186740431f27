"""The table of import rules, and the net that they add to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from caffe_lite.graph.allowance import Allowance
from caffe_lite.graph.passes.constants import Constants
from caffe_lite.graph.segments import Instruction
from caffe_lite.onnx.draft import END, Draft, Node, Size, Term, UnknownTypeError, UnsupportedError, need
from caffe_lite.ops import dtypes, registry
from caffe_lite.ops.binding import Place
from caffe_lite.ops.dtypes import BOOL, FLOAT16, FLOAT32, INT8, INT16, INT32, INT64, UINT8, UINT16, DType
from caffe_lite.ops.spec import ValueNotKnownError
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


class Net(Draft):
    """Its nodes are our operators. One whose inputs are all constant runs at once, while the allowance lasts.

    A term that a rule makes knows its dtype, but its shape only if all of its sources' sizes are fixed.
    """

    # Of the ONNX node in hand: the opset in which its operator last changed, and its outputs as ONNX infers them.
    version = 0
    expected: list[Term | None] = []

    def __init__(self) -> None:
        super().__init__()
        self.allowance, self.node_count = Allowance(), 0

    def count_node(self, foreseen: int = 0) -> None:
        """Unrolled loops make many of one. Both a node of the model and the operators that it becomes count."""
        self.node_count += 1
        need(self.node_count + foreseen <= 2 * MOST_NODES, f"unrolled, the model has more than {MOST_NODES:,} nodes")

    def outputs_of(self, node: Node, count: int) -> list[Term]:
        self.count_node()
        inputs = [term for term in node.inputs if term]
        reads, writes = tuple(term.name for term in inputs), tuple(f"output {at}" for at in range(count))
        operator = registry.create(make_operator(node.kind, reads, writes, node.settings))
        if all(term.array is not None for term in inputs):
            instruction = Instruction(operator, Place(operator.definition), reads, writes)
            if folded := Constants({}, self.allowance).fold(instruction, [term.spec() for term in inputs]):
                return [self.constant(spec.value) for spec in folded]
        if all(term.is_fixed for term in inputs):
            with suppress(ValueNotKnownError):
                specs = operator.infer_all([term.spec(with_values=term.is_small) for term in inputs])
                return [Term(self, spec.dtype, spec.dims) for spec in specs]
        data = inputs[1] if node.kind == "Where" else inputs[0]
        dtype = getattr(operator, "dtype", None) or _DTYPES.get(node.kind, data.dtype)
        shape = inputs[0].shape if operator.is_elementwise and len(inputs) == 1 else None
        return [Term(self, INT64 if at and node.kind == "TopK" else dtype, shape) for at in range(count)]

    def measure(self, x: Term, axis: int) -> Term:
        return self.shaped(self.Shape(x, axes=[axis]), [1])

    def shape(self, x: Term) -> Term:
        return self.constant(x.dims) if x.is_fixed else self.Shape(x)

    def cast(self, x: Term, dtype: DType) -> Term:
        return x if x.dtype == dtype else self.Cast(x, to=dtypes.CODES[dtype])

    def reshape(self, x: Term, sizes: Sequence[Size]) -> Term:
        if tuple(sizes) == x.shape or (list(sizes) == [-1] and len(x.shape or ()) == 1):
            return x
        if any(isinstance(size, Term) for size in sizes):
            return self.shaped(self.Reshape(x, self.vector(sizes)), sizes)
        return self.shaped(self.Reshape(x, shape=sizes), sizes)

    def transpose(self, x: Term, axes: Sequence[int]) -> Term:
        if list(axes) == sorted(axes):
            return x
        y = self.Transpose(x, axes=axes)
        y.shape = x.shape and tuple(x.shape[axis] for axis in axes)
        return y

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
                x if own is other or _covers(x, other) else self.Expand(x, self.shape(other))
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
