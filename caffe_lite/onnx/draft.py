"""A graph in the making, in either format: what the rules of import and export are written against."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import BOOL, INT64, Array, DType

Dims = tuple[int | None, ...]
END = 2**63 - 1  # as the end of a slice, that of its axis


class UnsupportedError(ValueError):
    """A model uses what the other format cannot express. Raised by a rule, it holds the cause alone."""


class MisfitError(UnsupportedError):
    """A node's inputs don't suit it. In a branch, that matters only if the branch is taken."""


class UnknownSizeError(UnsupportedError):
    """A rule needs a rank or a size that is not known in advance."""


class UnknownTypeError(Exception):
    """A rule asked about the result of an operator that was refused, so it can tell no more."""


# What a rule raises for a node that it cannot express, or whose inputs and settings make no sense together.
MISFITS = (ValueError, RuntimeError, ArithmeticError, LookupError, TypeError)


def need(condition: object, cause: str) -> None:
    if not condition:
        raise UnsupportedError(cause)


@dataclass(eq=False)
class Term:
    """A tensor that is written once. A constant has its `array`; `shape` has None for sizes that vary.

    Without an `element` type it comes from a refused operator. Arithmetic on terms adds nodes to their draft.
    A sequence has the dtype of its tensors, and what their shapes have in common.
    """

    draft: Draft = field(repr=False)
    element: DType | None = None
    shape: Dims | None = None
    array: Array | None = None
    name: str = ""
    items: list[int] | None = None  # of a small tensor of sizes, with markers for those that vary
    choices: dict[int, Dims] = field(default_factory=dict)  # without a `shape`, that for each rank that it may have
    is_sequence: bool = False
    is_optional: bool = False
    elements: list[Term] | None = None  # of a sequence, where they are known
    is_deferred: bool = False  # a constant without an `array`, which the compiler works out if it has to
    transposed: Term | None = None  # the matrix of weights that it is the transpose of

    __array_ufunc__ = None  # NumPy leaves `array * term` to the methods below

    @property
    def dtype(self) -> DType:
        if self.element is None:
            raise UnknownTypeError
        return self.element

    @property
    def dims(self) -> Dims:
        if self.element is None:
            raise UnknownTypeError
        if self.shape is None:
            raise UnknownSizeError("the number of dimensions of its input is not known in advance")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_tensor(self) -> bool:
        return not (self.is_sequence or self.is_optional)

    @property
    def is_fixed(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def is_small(self) -> bool:
        """Whether it is a constant that a shape may depend on."""
        return self.array is not None and self.array.size <= 64

    def spec(self, *, with_values: bool = True) -> Spec:
        if self.array is None or not with_values:
            spec = Spec(self.dims, self.dtype, self.name)
            spec.items = self.items
            return spec
        return Spec.of(Tensor.from_numpy(np.require(self.array, requirements=["C", "A"])), self.name)

    def fixed(self, axis: int) -> int:
        size = self.dims[axis]
        if size is None:
            raise UnknownSizeError(f"these settings need a fixed size for axis {axis} of its input")
        return size

    def axis(self, axis: int, *, past_end: bool = False) -> int:
        need(-self.rank <= axis < self.rank + past_end, f"axis {axis} is out of range for {self.rank} dimensions")
        return axis + self.rank if axis < 0 else axis

    def __add__(self, other: Any) -> Term:
        return self.draft.Add(self, other)

    def __sub__(self, other: Any) -> Term:
        return self.draft.Sub(self, other)

    def __rsub__(self, other: Any) -> Term:
        return self.draft.Sub(other, self)

    def __mul__(self, other: Any) -> Term:
        return self.draft.Mul(self, other)

    def __truediv__(self, other: Any) -> Term:
        return self.draft.Div(self, other)

    def __rtruediv__(self, other: Any) -> Term:
        return self.draft.Div(other, self)

    __radd__, __rmul__ = __add__, __mul__
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__  # for sizes, which are not negative


# A number, or an int64 vector of one item.
Size = int | Term


@dataclass(eq=False)
class Node:
    kind: str
    inputs: list[Term | None]
    outputs: list[Term]
    settings: dict[str, Any]


@dataclass(eq=False)
class Body:
    """Nodes and what they give: a whole graph, or a setting of an If or a While."""

    nodes: list[Node] = field(default_factory=list)
    results: list[Term] = field(default_factory=list)

    def prune(self) -> list[Term]:
        """Drops the nodes that no result depends on, and gives every term that is left."""
        used, kept = dict.fromkeys(self.results), []
        for node in reversed(self.nodes):
            if any(term in used for term in node.outputs):
                inner = [term for body in node.settings.values() if isinstance(body, Body) for term in body.prune()]
                used.update(dict.fromkeys([*node.outputs, *inner, *filter(None, node.inputs)]))
                kept.append(node)
        self.nodes = kept[::-1]
        return list(used)[::-1]


class Draft:
    """`draft.Relu(x)` adds a node and gives its output; `node` is for several outputs.

    Among the inputs an array stands for a constant, a list for int64s, and a number for one of the other inputs' dtype.
    """

    takes_strings = False

    def __init__(self) -> None:
        self.body = Body()
        self._refusals: dict[str, dict[str, None]] = defaultdict(dict)  # the outputs for each cause

    def __getattr__(self, kind: str) -> Callable[..., Term]:
        if not kind[0].isupper():
            raise AttributeError(kind)
        return lambda *inputs, **settings: self.node(kind, inputs, 1, **settings)[0]

    def constant(self, value: Any, dtype: DType | None = None) -> Term:
        array = np.asarray(value, INT64 if dtype is None and isinstance(value, list | tuple | range) else dtype)
        return Term(self, array.dtype, array.shape, array)

    def node(self, kind: str, inputs: Sequence[Any], count: int, /, **settings: Any) -> list[Term]:
        """Settings that are None are left out, as are inputs at the end."""
        dtypes = [term.element for term in inputs if isinstance(term, Term)]
        if any(dtype is None for dtype in dtypes):
            return [Term(self) for _ in range(count)]
        like = next((dtype for dtype in dtypes if dtype != BOOL), None)
        terms = [
            x if x is None or isinstance(x, Term) else self.constant(x, like if type(x) in (int, float) else None)
            for x in inputs
        ]
        while terms and terms[-1] is None:
            terms.pop()
        node = Node(kind, terms, [], {name: value for name, value in settings.items() if value is not None})
        node.outputs = self.outputs_of(node, count)
        if node.outputs[0].array is None:  # otherwise it has been computed already
            self.body.nodes.append(node)
        return node.outputs

    def outputs_of(self, node: Node, count: int) -> list[Term]:
        raise NotImplementedError

    def measure(self, x: Term, axis: int) -> Term:
        """A size that varies."""
        raise NotImplementedError

    def size(self, x: Term, axis: int) -> Size:
        size = x.dims[axis := x.axis(axis)]
        return self.measure(x, axis) if size is None else size

    def sizes(self, x: Term) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def product(self, sizes: Iterable[Size]) -> Size:
        total: Size = 1
        for size in sizes:
            total = size if total == 1 else total * size
        return total

    def vector(self, sizes: Sequence[Size]) -> Term:
        if not any(isinstance(size, Term) for size in sizes):
            return self.constant(list(sizes))
        return self.Concat(*(size if isinstance(size, Term) else [size] for size in sizes), axis=0)

    def shaped(self, x: Term, sizes: Sequence[Size]) -> Term:
        """Notes that a new term has these sizes, of which -1 is not known."""
        if not x.is_fixed:
            given = [None if isinstance(size, Term) or size < 0 else size for size in sizes]
            inferred = x.shape if x.shape is not None and len(x.shape) == len(given) else given
            x.shape = tuple(other if size is None else size for size, other in zip(given, inferred))
        return x

    def pieces(self, parts: list[Term], x: Term, axis: int) -> list[Term]:
        """Notes that new terms without a shape have that of X, except along an axis."""
        for part in parts:
            if part.shape is None and x.shape is not None:
                part.shape = tuple(None if at == x.axis(axis) else size for at, size in enumerate(x.shape))
        return parts

    @contextmanager
    def branch(self) -> Iterator[Body]:
        """The nodes that are added meanwhile go into a body of their own."""
        outer, self.body = self.body, Body()
        try:
            yield self.body
        finally:
            self.body = outer

    def refuse(self, kind: str, cause: object, output: str) -> None:
        cause = cause if isinstance(cause, str | ValueError | RuntimeError) else f"it is malformed ({cause})"
        self._refusals[f"{kind}: {cause}"][output] = None

    def raise_refusals(self, heading: str) -> None:
        lines = []
        for line, (first, *others) in self._refusals.items():
            more = f", and {len(others)} more" if others else ""
            lines.append(f"{line} (writing {first!r}{more})")
        if lines:
            raise UnsupportedError(f"{heading}: {'; '.join(lines)}")


def either(draft: Draft, one: Term, other: Term) -> Term:
    """A new term for a value that may be either of these, as after an If or in a loop."""
    if one.element is None or other.element is None:
        return Term(draft)
    need(one.dtype == other.dtype, "a value has different dtypes on different paths")
    need(one.is_sequence == other.is_sequence, "a value is a sequence on only one path")
    y = Term(draft, one.dtype, is_sequence=one.is_sequence, is_optional=one.is_optional or other.is_optional)
    shaped = [term for term in (one, other) if term.elements != []]  # an empty sequence suits any shape
    if not shaped:
        y.elements = []
    elif all(term.shape is not None or term.choices for term in shaped):
        with_shapes(y, [shape for term in shaped for shape in term.choices.values() or [term.dims]])
        y.choices = y.choices if y.is_tensor else {}
    return y


def with_shapes(term: Term, shapes: Iterable[Dims]) -> Term:
    """Notes that a new term has one of these shapes."""
    by_rank: dict[int, Dims] = {}
    for shape in shapes:
        by_rank[len(shape)] = tuple(a if a == b else None for a, b in zip(shape, by_rank.get(len(shape), shape)))
    term.shape, term.choices = (by_rank.popitem()[1], {}) if len(by_rank) == 1 else (None, by_rank)
    return term


def name_all(terms: Iterable[Term], interface: Sequence[Term]) -> None:
    """Makes the terms' names differ. Those in the interface come first, so theirs stay if they can."""
    taken: set[str] = set()
    counts: dict[str, int] = defaultdict(int)
    for term in dict.fromkeys([*interface, *terms]):
        stem = term.name = term.name or "t"
        while term.name in taken:
            counts[stem] += 1
            term.name = f"{stem}_{counts[stem]}"
        taken.add(term.name)
